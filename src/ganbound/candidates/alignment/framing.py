"""Outputs that have another field of view or resolution than their inputs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from ganbound.candidates.alignment.descriptors import (
    THUMBNAIL_SIZE,
    Descriptor,
    compute_edge_field,
    is_clearly_better,
    resize_plane,
)

# The number of pairs, those with the lowest similarity, that are searched for a crop.
_SEARCH_COUNT = 6
_MIN_CROPPED_COUNT = 3
# The sides of a crop relative to the largest one of its shape. 256 of 286 is CycleGAN's default.
_CROP_SCALES = (1, 256 / 286, 0.8, 0.7, 0.6, 0.5)
_MIN_TEMPLATE_SIZE = 8
# A search over positions and scales finds higher similarities by chance. Less suffices where the
# aspect ratios differ, which is evidence too.
_MIN_CROP_SIMILARITY = 0.4
_MIN_ZOOM_SIMILARITY = 0.65
_MIN_GAIN_OVER_BASELINE = 0.15
_MAX_SEARCHED_SIMILARITY = 0.7
_MAX_LOW_RESOLUTION_FRACTION = 0.9
_ASPECT_TOLERANCE = 0.05


class DescribedPair(NamedTuple):
    name: str
    input: Descriptor
    # In the input's orientation.
    output: Descriptor
    similarity: float


def describe_framing_error(pairs: Sequence[DescribedPair]) -> str:
    """Return why the outputs cannot be stretched onto their inputs, or "" if they can."""
    worst = sorted(pairs, key=lambda pair: pair.similarity)[:_SEARCH_COUNT]
    searched = [pair for pair in worst if pair.similarity < _MAX_SEARCHED_SIMILARITY]
    min_count = min(_MIN_CROPPED_COUNT, len(pairs))
    cropped = [pair for pair in searched if _is_crop(pair.output, pair.input, pair.similarity)]
    if cropped and len(cropped) >= min_count:
        return (
            f"Its outputs show only a part of their inputs: {_describe_shapes(cropped[0])}. "
            "Translate the whole images, or pass inputs that are cropped in the same way."
        )
    padded = [pair for pair in searched if _is_crop(pair.input, pair.output, pair.similarity)]
    if padded and len(padded) >= min_count:
        return (
            f"Its outputs are padded, or contain several panels: {_describe_shapes(padded[0])}. "
            f"Crop each output to the area of its input. {_describe_tile_syntax(padded[0])}"
        )
    return ""


def describe_resizing(pairs: Sequence[DescribedPair]) -> str:
    """Return a note if most outputs are smaller than their inputs or stretched, or else ""."""
    small = [
        pair
        for pair in pairs
        if math.prod(pair.output.shape) < _MAX_LOW_RESOLUTION_FRACTION * math.prod(pair.input.shape)
    ]
    if 2 * len(small) > len(pairs):
        return f"Its outputs are smaller than their inputs: {_describe_shapes(small[0])}."
    stretched = [pair for pair in pairs if not _has_same_aspect(pair.input, pair.output)]
    if 2 * len(stretched) > len(pairs):
        return f"Its outputs are stretched onto their inputs: {_describe_shapes(stretched[0])}."
    return ""


def _has_same_aspect(first: Descriptor, second: Descriptor) -> bool:
    aspects = (height / width for height, width in (first.shape, second.shape))
    return math.isclose(*aspects, rel_tol=_ASPECT_TOLERANCE)


def _is_crop(part: Descriptor, whole: Descriptor, stretched_similarity: float) -> bool:
    """Return whether `part` fits a window of `whole` clearly better than all of it."""
    height_ratio, width_ratio = (a / b for a, b in zip(part.shape, whole.shape, strict=True))
    largest_ratio = max(height_ratio, width_ratio)
    # The last is a crop that was not resized.
    scales = [*_CROP_SCALES, min(1, largest_ratio)]
    shapes = {
        (round(side * height_ratio), round(side * width_ratio))
        for side in (THUMBNAIL_SIZE * scale / largest_ratio for scale in scales)
    }
    shapes = {shape for shape in shapes if _MIN_TEMPLATE_SIZE <= min(shape) < THUMBNAIL_SIZE}
    field = compute_edge_field(whole.thumbnail)

    def search_windows(image: Descriptor) -> float:
        templates = (compute_edge_field(resize_plane(image.thumbnail, *shape)) for shape in shapes)
        maps = (cv2.matchTemplate(field, template, cv2.TM_CCORR_NORMED) for template in templates)
        return max((float(correlations.max()) for correlations in maps), default=0.0)

    has_same_aspect = _has_same_aspect(part, whole)
    similarity = search_windows(part)
    return (
        similarity >= (_MIN_ZOOM_SIMILARITY if has_same_aspect else _MIN_CROP_SIMILARITY)
        and is_clearly_better(similarity, stretched_similarity)
        # The same search for the image upside down shows what it finds by chance.
        and similarity - search_windows(part.apply_orientation(3)) >= _MIN_GAIN_OVER_BASELINE
    )


def _describe_tile_syntax(pair: DescribedPair) -> str:
    """Name the layout that the aspect ratios suggest. Only the user knows the output's panel."""
    (height, width), (input_height, input_width) = pair.output.shape, pair.input.shape
    ratio = width / height * input_height / input_width
    if (count := round(max(ratio, 1 / ratio))) <= 2 and ratio >= 1:
        return "PATH:right reads the second of two panels."
    count = max(count, 2)
    return f"PATH:2of{count if ratio > 1 else f'1x{count}'} reads the second of {count} panels."


def _describe_shapes(pair: DescribedPair) -> str:
    output, source = (f"{image.shape[1]}x{image.shape[0]}" for image in (pair.output, pair.input))
    return f"{pair.name} is {source} px, and its output {output} px"

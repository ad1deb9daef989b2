"""Outputs that are rotated or mirrored relative to their inputs."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from ganbound.candidates.alignment.descriptors import ORIENTATIONS, FloatArray, is_clearly_better
from ganbound.formats.pixels import UnreadableImageError, convert_decoder_errors
from ganbound.images.sources import ImageSource

# The state of an output that each orientation corrects.
DESCRIPTION_BY_ORIENTATION = {
    2: "mirrored left to right",
    3: "rotated by 180 degrees",
    4: "mirrored top to bottom",
    5: "transposed",
    6: "rotated by 90 degrees",
    7: "transposed",
    8: "rotated by 90 degrees",
}

# A generator can learn these, and they are then its error.
_REFLECTIONS = (2, 4)
_MAX_UPRIGHT_FRACTION = 0.1
# Suffices where other evidence predicts the orientation.
_MIN_GAIN = 0.03
_MIN_SIMILARITY = 0.22
# A pair is related if it is about as similar as this quantile of the output's other pairings.
_RELATED_QUANTILE = 0.9
_RELATED_TOLERANCE = 0.05
_MIN_RELATED_FRACTION = 2 / 3


class Orientations(NamedTuple):
    # By pair index, the orientation that aligns the output, unless it is aligned already.
    corrections: dict[int, int]
    # A reflection that all outputs have and that nothing explains. It is not corrected.
    uniform_reflection: int | None = None


def choose_orientations(
    similarities: FloatArray, get_expected_orientation: Callable[[int], int]
) -> Orientations:
    """Find the outputs that are rotated or mirrored.

    Args:
        similarities: (N, N, 8), with the pairs on the diagonal.
        get_expected_orientation: Returns the orientation that evidence other than the output
            predicts for a pair index, or 1. It is called only for doubtful pairs.
    """
    indices = np.arange(len(similarities))
    own = similarities[indices, indices]
    best = own.argmax(1)
    gains = own.max(1) - own[:, 0]
    corrections = {}
    for index in np.flatnonzero(gains > 0).tolist():
        expected = get_expected_orientation(index)
        if own[index, expected - 1] > own[index, 0]:
            corrections[index] = expected
    # The best of 8 orientations of an unrelated image can fit well by chance.
    others = np.quantile(similarities[:, indices, best], _RELATED_QUANTILE, axis=0)
    is_related = own.max(1) >= others - _RELATED_TOLERANCE
    # So can that of a displaced output, but then most pairs align in no orientation.
    if is_related.mean() < _MIN_RELATED_FRACTION or np.median(own.max(1)) < _MIN_SIMILARITY:
        return Orientations(corrections)
    clear = {
        index: orientation
        for index in np.flatnonzero(is_related).tolist()
        if index not in corrections and (orientation := find_clear_orientation(own[index])) != 1
    }
    counts = Counter(clear.values())
    if not corrections and len(counts) == 1 and (reflection := next(iter(counts))) in _REFLECTIONS:
        upright_count = np.sum(own[:, 0] - own[:, reflection - 1] > _MIN_GAIN)
        if upright_count <= _MAX_UPRIGHT_FRACTION * counts[reflection]:
            return Orientations({}, reflection)
    # Nearly symmetric images have a small gain, so they follow the orientations that recur.
    recurring = [orientation for orientation, count in counts.items() if count > 1]
    likely = {index: _find_likely_orientation(own[index], recurring) for index in indices.tolist()}
    return Orientations({i: o for i, o in (likely | clear | corrections).items() if o != 1})


def find_clear_orientation(similarities: FloatArray) -> int:
    """Return the orientation that clearly aligns one pair with `similarities` (8,), or 1."""
    is_clear = is_clearly_better(float(similarities.max()), float(similarities[0]))
    return ORIENTATIONS[similarities.argmax()] if is_clear else 1


def read_exif_orientation(images: ImageSource, name: str) -> int:
    """Return the EXIF orientation of the file `name`, or 1 if it has none."""
    if images.path is None:
        return 1
    path = images.path / name if images.path.is_dir() else images.path
    with suppress(UnreadableImageError), convert_decoder_errors(), Image.open(path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(orientation) if orientation in ORIENTATIONS else 1
    return 1


def _find_likely_orientation(similarities: FloatArray, orientations: Collection[int]) -> int:
    best = max(orientations, key=lambda orientation: similarities[orientation - 1], default=1)
    is_likely = similarities[best - 1] >= max(_MIN_SIMILARITY, similarities[0] + _MIN_GAIN)
    return best if is_likely else 1

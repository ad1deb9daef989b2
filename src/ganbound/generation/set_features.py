"""Reads the two image sets of `compare`, and extracts their features."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ganbound.candidates.input_sample import choose_names, compute_max_image_count
from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.images.batches import collate_rows
from ganbound.images.conversion import to_tensor
from ganbound.images.domain import Domain
from ganbound.images.file_counts import FileCounts
from ganbound.images.image_set import MIN_IMAGE_COUNT, ImageSet
from ganbound.images.normalization import is_out_of_range, read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import ImageSource
from ganbound.metrics.comparison import FeatureSet
from ganbound.metrics.pixel_features import extract_pixel_features
from ganbound.nets.pretrained import INPUT_SIZE, PretrainedEncoder
from ganbound.progress import Progress
from ganbound.schemas.command_settings import CompareSettings
from ganbound.schemas.comparison_results import PIXEL_FEATURES
from ganbound.training.devices import resolve_device

_DEFAULT_SIZE = 128
_MIN_SIZE = 16
# The real set's range is inferred from this many images.
_DOMAIN_SAMPLE_SIZE = 64
# A fraction of the real range. 12-bit values in a 16-bit range span a sixteenth.
_MIN_RANGE_FRACTION = 0.1


@dataclass(frozen=True)
class SetFeatures:
    label: str
    file_counts: FileCounts
    # (N, C, S, S) in 0..1: a subset of the images, for the discrepancy and the report.
    images: Tensor
    # By the name of the feature space.
    features: dict[str, FeatureSet]
    # The median of width over height, before resizing.
    aspect_ratio: float


@dataclass(frozen=True)
class SetFeatureExtractor:
    """Reads both sets in the real set's range, and grayscale images as color."""

    domain: Domain
    # The side of the squares that pixel features are extracted from.
    size: int
    max_image_count: int
    # By the name of the feature space.
    encoders: Mapping[str, PretrainedEncoder]

    @classmethod
    def from_real_set(cls, real: ImageSource, settings: CompareSettings) -> Self:
        domain, median_side = _infer_domain(real, settings)
        size = settings.size or max(_MIN_SIZE, min(_DEFAULT_SIZE, median_side))
        encoders: dict[str, PretrainedEncoder] = {}
        if (name := settings.features) != PIXEL_FEATURES:
            if domain.channels != 3:
                raise InputError(
                    f"features={name!r} requires 1 or 3 channels, and the images in {real.label} "
                    f"have {domain.channels}. Use --features pixels."
                )
            encoders[name] = PretrainedEncoder(name, resolve_device(settings.device))
        return cls(domain, size, settings.sample, encoders)

    def extract_features(self, source: ImageSource, progress: Progress) -> SetFeatures:
        """Stream a subset of `source`, and retain only features and a few images."""
        subset = source.select_images(choose_names(source.names, self.max_image_count))
        retained_names = set(choose_names(subset.names, compute_max_image_count(self.size)))
        sides = [self.size, *[INPUT_SIZE] * len(self.encoders)]
        aspect_ratios: list[float] = []

        def read_views(index: int) -> list[Tensor]:
            image = read_normalized_image(self.domain, subset, index, is_output=True)
            aspect_ratios.append(image.shape[1] / image.shape[0])
            return [to_tensor(resize_pixels(image, side, side)) for side in sides]

        reader = ImageReader(subset, progress)
        rows = reader.map_images(f"Reading {source.label}", read_views)
        names: list[str] = []
        retained_images: list[Tensor] = []
        # By feature space: each batch's features, and its logits if there are any.
        batches: dict[str, list[tuple[Tensor, Tensor | None]]] = {
            space: [] for space in (PIXEL_FEATURES, *self.encoders)
        }
        for batch_names, columns in collate_rows((name, *views) for name, views in rows):
            images, *encoder_inputs = columns
            names += batch_names
            retained_images += [*images[[name in retained_names for name in batch_names]]]
            batches[PIXEL_FEATURES].append((extract_pixel_features(images), None))
            for (space, encoder), inputs in zip(self.encoders.items(), encoder_inputs, strict=True):
                batches[space].append(encoder(inputs))
        reader.check_any_used("read")
        check_image_count(source.label, min(len(names), len(retained_images)))
        return SetFeatures(
            source.label,
            reader.file_counts.model_copy(update={"found": len(source.names)}),
            torch.stack(retained_images),
            {space: _concatenate_batches(names, parts) for space, parts in batches.items()},
            statistics.median_low(aspect_ratios),
        )

    def check_value_range(self, generated: SetFeatures) -> None:
        """Refuse values on another scale, which would be reported as a defect of the model.

        Only 8-bit values have a fixed scale.
        """
        domain = self.domain
        low, high = map(float, generated.images.aminmax())
        is_narrow = 0 < high - low < _MIN_RANGE_FRACTION
        if domain.dtype != "uint8" and (is_out_of_range(generated.images.numpy()) or is_narrow):
            low, high = (domain.low + end * (domain.high - domain.low) for end in (low, high))
            raise InputError(
                f"The values in {generated.label} range from {low:.4g} to {high:.4g}, and the "
                f"real ones from {domain.low:.4g} to {domain.high:.4g}. Convert both sets to one "
                "scale."
            )


def check_image_count(label: str, image_count: int) -> None:
    if image_count < MIN_IMAGE_COUNT:
        raise InputError(
            f"Too few images in {label}: {image_count}, and a comparison needs {MIN_IMAGE_COUNT}. "
            "Add images; several hundred are recommended."
        )


def _infer_domain(real: ImageSource, settings: CompareSettings) -> tuple[Domain, int]:
    """Return the domain of `real`, with 3 channels in place of 1, and its median shorter side."""
    subset = real.select_images(choose_names(real.names, _DOMAIN_SAMPLE_SIZE))
    sides: list[int] = []

    def load_and_record_side(index: int) -> Pixels:
        pixels = subset.load_pixels(index)
        sides.append(min(pixels.shape[:2]))
        return pixels

    source = replace(subset, load_pixels=load_and_record_side)
    image_settings = ImageSettings(size=_MIN_SIZE, mri=settings.mri)
    with ImageSet(source, image_settings, Progress(), "target") as images:
        channels = 3 if images.domain.channels == 1 else images.domain.channels
        domain = images.domain.model_copy(update={"channels": channels})
    return domain, sorted(sides)[len(sides) // 2]


def _concatenate_batches(
    names: list[str], batches: list[tuple[Tensor, Tensor | None]]
) -> FeatureSet:
    logits = [batch_logits for _, batch_logits in batches if batch_logits is not None]
    features = torch.cat([batch_features for batch_features, _ in batches])
    return FeatureSet(names, features, torch.cat(logits) if logits else None)

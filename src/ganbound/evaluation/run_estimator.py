"""A run's `Estimator`, with all that it takes to apply it to image files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, Self

import torch
from pydantic import BaseModel
from torch import Tensor

from ganbound.candidates.input_sample import InputSample, choose_names
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.errors import InputError
from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.estimate.config import ESTIMATOR_VERSION
from ganbound.estimate.defects import InspectedOutput, find_defects
from ganbound.estimate.estimator import Estimator, Predictions
from ganbound.estimate.image_errors import ImageEvidence, estimate_image_errors
from ganbound.estimate.novelty import NoveltyDetector
from ganbound.estimate.references import REFERENCE_TYPES
from ganbound.estimate.sampling import (
    ImageSample,
    choose_pixel_count,
    resample_channels,
    sample_image,
    stack_samples,
    subsample_channels,
)
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.encoder_loading import LoadedEncoder
from ganbound.formats.pixels import Pixels
from ganbound.images.batches import Domains
from ganbound.images.channels import get_removed_color
from ganbound.images.conversion import to_tensor
from ganbound.images.domain import Domain
from ganbound.images.normalization import read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.images.sources import ImageSource
from ganbound.metrics.discrepancy import Discrepancy, compute_signature
from ganbound.metrics.distances import Loss
from ganbound.progress import Progress
from ganbound.schemas.codes import Defect
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.run_settings import RunSettings
from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.tensor_dicts import add_prefix, extract_prefixed, get_tensor_fields

_MAX_FIT_IMAGES = 128
# Larger images are scaled down to this area, since each reference's output is one more copy.
_MAX_EVALUATED_PIXELS = 2**23
# Sets whose median sizes differ by less than this factor have the same resolution.
_SAME_RESOLUTION_FACTOR = 1.25


class FitData(NamedTuple):
    """What a `RunEstimator` is fitted to."""

    # Each set without its unreadable files, with the domain that normalises its pixels.
    source: tuple[ImageSource, Domain]
    target: tuple[ImageSource, Domain]
    # (N, C, S, S), at the working size.
    source_crops: Tensor
    admissibility: AdmissibilityCheck
    novelty_detector: NoveltyDetector

    @classmethod
    def from_domains(cls, domains: Domains, crops: DomainSample, sample: InputSample) -> "FitData":
        """`sample` is drawn from the source set."""
        source, target = domains.source, domains.target
        return cls(
            (source.source.select_images(source.names), source.domain),
            (target.source.select_images(target.names), target.domain),
            crops.source_crops,
            crops.admissibility,
            NoveltyDetector.fit(sample.names, sample.novelty_features),
        )


class _Metadata(BaseModel):
    version: int
    encoder_fingerprint: str
    loss: Loss
    resolution_factor: float
    target_diversity: float
    target_contrast: float
    threshold: float


@dataclass(frozen=True)
class RunEstimator:
    preprocessor: Preprocessor
    estimator: Estimator
    encoder_fingerprint: str
    # From an input's size to the size at which its output is evaluated.
    resolution_factor: float
    admissibility: AdmissibilityCheck
    # The discrepancy's signature of the source images, after histogram matching.
    source_signature: Tensor
    novelty_detector: NoveltyDetector

    @classmethod
    def fit(
        cls,
        data: FitData,
        preprocessor: Preprocessor,
        settings: RunSettings,
        encoder: LoadedEncoder,
        progress: Progress,
    ) -> Self:
        size = encoder.encoder.size
        target, target_side = _sample_set(*data.target, size, 1, progress)
        source, source_side = _sample_set(*data.source, size, 1, progress)
        # A true output is a target image, so its resolution is the target set's.
        factor = target_side / source_side
        if settings.fit == "crop" or max(factor, 1 / factor) < _SAME_RESOLUTION_FACTOR:
            factor = 1
        else:
            source, _ = _sample_set(*data.source, size, factor, progress)
        progress.update("Fitting the references", 0)
        has_inverted_tones = settings.tones == "inverted"
        estimator = Estimator.fit(
            source, target, encoder.encoder, settings.loss, has_inverted_tones
        )
        return cls(
            preprocessor,
            estimator,
            encoder.fingerprint,
            factor,
            data.admissibility,
            _compute_matched_signature(estimator, preprocessor.target, data.source_crops),
            data.novelty_detector,
        )

    @classmethod
    def from_file(cls, path: Path, preprocessor: Preprocessor, encoder: LoadedEncoder) -> Self:
        return cls.from_state(*load_tensors(path), preprocessor, encoder, path)

    @classmethod
    def from_state(
        cls,
        tensors: Mapping[str, Tensor],
        stored_metadata: Mapping[str, Any],
        preprocessor: Preprocessor,
        encoder: LoadedEncoder,
        origin: Path | str,
    ) -> Self:
        """Invert `get_state`. `origin` names the state in error messages."""
        metadata = _Metadata(**stored_metadata)
        if metadata.version != ESTIMATOR_VERSION:
            raise InputError(
                f"{origin} has estimator version {metadata.version}; expected {ESTIMATOR_VERSION}. "
                "Upgrade ganbound, or repeat the run with another --out."
            )
        if metadata.encoder_fingerprint != encoder.fingerprint:
            raise InputError(
                f"The weights of encoder={encoder.name!r} have changed since {origin} was "
                "created. Restore them, or repeat the run with another --out."
            )
        state = extract_prefixed("estimator", tensors)
        return cls(
            preprocessor,
            Estimator.from_state_dict(state, encoder.encoder, metadata.loss),
            encoder.fingerprint,
            metadata.resolution_factor,
            AdmissibilityCheck(
                Discrepancy(**extract_prefixed("discrepancy", tensors)),
                metadata.target_diversity,
                metadata.target_contrast,
                metadata.threshold,
            ),
            tensors["source_signature"],
            NoveltyDetector(**extract_prefixed("novelty", tensors)),
        )

    def write_file(self, path: Path) -> None:
        save_tensors(path, *self.get_state())

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the JSON metadata of all but the preprocessor and the encoder."""
        tensors = add_prefix("estimator", self.estimator.state_dict())
        tensors |= add_prefix("discrepancy", get_tensor_fields(self.admissibility.discrepancy))
        tensors |= add_prefix("novelty", get_tensor_fields(self.novelty_detector))
        tensors["source_signature"] = self.source_signature
        metadata = _Metadata(
            version=ESTIMATOR_VERSION,
            encoder_fingerprint=self.encoder_fingerprint,
            loss=self.estimator.loss,
            resolution_factor=self.resolution_factor,
            target_diversity=self.admissibility.target_diversity,
            target_contrast=self.admissibility.target_contrast,
            threshold=self.admissibility.threshold,
        )
        return tensors, metadata.model_dump()

    def compute_evaluated_shape(self, height: int, width: int) -> tuple[int, int]:
        """Return the height and width at which an input, and its output, are evaluated."""
        return _compute_scaled_shape(height, width, self.resolution_factor)

    def compute_retained_shape(self, height: int, width: int) -> tuple[int, int]:
        """Return the shape at which scoring can hold an input of any size in bounded memory."""
        # With fit="crop", the working size is the image's own.
        if height * width <= _MAX_EVALUATED_PIXELS or self.preprocessor.settings.fit == "crop":
            return height, width
        return self.compute_evaluated_shape(height, width)

    def scale_input(self, image: Pixels) -> Tensor:
        """Return the input `image` (H, W, C) as (C, H, W), at the size of the evaluation."""
        return _scale_image(image, self.resolution_factor)

    def predict_outputs(self, inputs: Sequence[Tensor]) -> Predictions:
        """Apply the references to results of `scale_input`. Outputs have all target channels."""
        predictions = self.estimator.predict_outputs(inputs)
        outputs = {
            name: [resample_channels(image, self.preprocessor.target.channels) for image in images]
            for name, images in predictions.outputs.items()
        }
        return predictions._replace(outputs=outputs)

    def estimate_image_errors(
        self, scale: ImageScale, evidence: ImageEvidence
    ) -> tuple[Tensor, Tensor]:
        """Return the estimates and bounds (N,)."""
        diversity = self.admissibility.target_diversity
        return estimate_image_errors(scale, evidence, diversity, self.estimator.exponent)

    def find_defects(
        self, image: Pixels, output: Pixels, pixels: Tensor, reference_pixels: Mapping[str, Tensor]
    ) -> dict[Defect, float]:
        """`image` is the input of `output`, both (H, W, C) at any resolution.

        The other arguments are those of `Estimator.measure_error_terms`.
        """
        shape = _compute_scaled_shape(output.shape[0], output.shape[1], 1)
        scaled_input, scaled_output = (
            subsample_channels(to_tensor(resize_pixels(x, *shape))) for x in (image, output)
        )
        inspected = InspectedOutput(
            scaled_input.numpy(),
            scaled_output.numpy(),
            pixels.float(),
            {name: reference_pixels[name] for name in REFERENCE_TYPES},
            get_removed_color(output),
            self.estimator.target.colors,
        )
        return find_defects(inspected)

    def adapt_admissibility(self, input_crops: Tensor) -> AdmissibilityCheck:
        """Return the check for inputs whose crops (N, C, S, S) differ from the source set's.

        Their true outputs differ alike if the task keeps the input's detail, and need not if it
        redraws the image. So outputs may fit either the shifted target set or the plain one.
        """
        signature = _compute_matched_signature(
            self.estimator, self.preprocessor.target, input_crops
        )
        discrepancy = self.admissibility.discrepancy
        shifted = discrepancy.reference + signature - self.source_signature
        alternatives = torch.stack([discrepancy.reference, shifted])
        return replace(self.admissibility, discrepancy=replace(discrepancy, reference=alternatives))


def _compute_scaled_shape(height: int, width: int, factor: float) -> tuple[int, int]:
    factor = min(factor, math.sqrt(_MAX_EVALUATED_PIXELS / (height * width)))
    return max(1, round(height * factor)), max(1, round(width * factor))


def _scale_image(image: Pixels, factor: float) -> Tensor:
    height, width = image.shape[:2]
    return to_tensor(resize_pixels(image, *_compute_scaled_shape(height, width, factor)))


def _sample_set(
    images: ImageSource, domain: Domain, thumbnail_size: int, factor: float, progress: Progress
) -> tuple[ImageSample, float]:
    """Return samples of a random subset scaled by `factor`, and its median shorter side."""
    subset = images.select_images(choose_names(images.names, _MAX_FIT_IMAGES))
    area = math.prod(subset.read_image(0).shape[:2])
    pixel_count = choose_pixel_count(len(subset.names), round(area * factor**2))

    def read_sample(index: int) -> tuple[ImageSample, int]:
        image = read_normalized_image(domain, subset, index)
        sample = sample_image(_scale_image(image, factor), pixel_count, thumbnail_size)
        return sample, min(image.shape[:2])

    reader = ImageReader(subset, progress)
    rows = [row for _, row in reader.map_images(f"Reading {images.label}", read_sample)]
    reader.check_any_used("read")
    return stack_samples(sample for sample, _ in rows), median(side for _, side in rows)


def _compute_matched_signature(estimator: Estimator, target: Domain, crops: Tensor) -> Tensor:
    matched = estimator.target.match_tones(subsample_channels(crops).movedim(1, 3))
    return compute_signature(resample_channels(matched.movedim(3, 1), target.channels))

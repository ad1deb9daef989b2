"""Each image's estimate, anomaly, defects and heat map. Every command scores an image here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ganbound.candidates.network import BatchMapping, map_images
from ganbound.candidates.streaming import TranslatedImage, translate_images
from ganbound.candidates.translations import Translation
from ganbound.estimate.anomalies.detection import find_anomaly
from ganbound.estimate.consistency import CcaConsistencyModel
from ganbound.estimate.image_errors import compute_map_weights
from ganbound.estimate.planes import to_planes
from ganbound.evaluation.heat_maps import MAX_RELATIVE_ERROR, add_anomaly, compute_error_map
from ganbound.evaluation.image_evidence import KnownInputs
from ganbound.evaluation.image_rows import build_image_results, set_anomaly
from ganbound.evaluation.input_batch import InputBatch, OutputBatch
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.masks import MaskSet
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.rows import CandidateResult, ImageResult, MaskedErrors


@dataclass(frozen=True)
class ScoredCandidate:
    """What it takes to score one candidate's outputs, image by image."""

    name: str
    translation: Translation
    consistency_model: CcaConsistencyModel
    # The error that is white in its heat maps.
    heat_limit: float


def compute_heat_limit(result: CandidateResult) -> float:
    """Return `ScoredCandidate.heat_limit` for a measured candidate."""
    return MAX_RELATIVE_ERROR * (result.mean_image_estimate or result.distance or 1)


@dataclass(frozen=True)
class ScoredImage:
    result: ImageResult
    # (H, W, C) in 0..1: the input as it was read, and the output as the candidate gave it.
    # Both may be downscaled: see `ImageScorer.downscales_large_images`.
    input: Pixels
    output: Pixels
    # These are (C, H, W) at the working size.
    working_input: Tensor
    working_output: Tensor
    # By the name of a reference or witness.
    reference_outputs: Mapping[str, Tensor]
    # (H, W) in 0..1, at the size of the evaluation.
    heat: Tensor
    # The estimate for each of the scorer's `other_candidates`.
    other_estimates: list[float]
    # At the input's size. None unless `result.in_mask` is set.
    mask: Pixels | None = None
    # The height and width of the input as it was read. By default, those of `input`.
    original_shape: tuple[int, int] | None = None
    # A row of `ImageEvidence.terms`.
    error_terms: Sequence[float] = ()

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.original_shape or self.input.shape[:2]

    def render_heat_map(self) -> Pixels:
        """Return (H, W, 1) in 8 bits, at the input's size."""
        heat = resize_pixels(255 * self.heat[..., None].numpy(), *self.input_shape)
        return heat.clip(0, 255, out=heat).round(out=heat).astype(np.uint8)


@dataclass(frozen=True)
class ImageScorer:
    run_estimator: RunEstimator
    scale: ImageScale
    candidate: ScoredCandidate
    known_inputs: KnownInputs | None = None
    # Further checkpoints, for each image's curve.
    other_candidates: Sequence[ScoredCandidate] = ()
    # By name. Their outputs are shown beside the references', and affect no score.
    witnesses: Mapping[str, BatchMapping] = field(default_factory=dict)
    masks: MaskSet | None = None
    # Bounds the memory, for a caller that needs no image at its full size.
    downscales_large_images: bool = False
    # If false, no anomaly or defect is sought.
    inspects_outputs: bool = True

    def score_images(self, reader: ImageReader) -> Iterator[ScoredImage]:
        """`reader` counts those of its images that could not be scored. None is flagged yet."""

        def read_mask(name: str, image: Pixels) -> Pixels | None:
            return self.masks.read_mask(name, image.shape) if self.masks else None

        translation, source = self.candidate.translation, self.run_estimator.preprocessor.source
        compute_shape = (
            self.run_estimator.compute_retained_shape if self.downscales_large_images else None
        )
        return translate_images(
            translation, source, reader, "Scoring", self._score_batch, read_mask, compute_shape
        )

    def _score_batch(self, images: list[TranslatedImage]) -> Iterator[ScoredImage]:
        run_estimator, candidate = self.run_estimator, self.candidate
        batch = InputBatch(run_estimator, images, self.known_inputs)
        outputs = batch.measure_outputs(candidate.consistency_model, [i.output for i in images])
        rows = build_image_results(
            run_estimator, self.scale, candidate.name, batch.names, outputs.evidence
        )
        curves = [self._estimate_errors(other, batch, images) for other in self.other_candidates]
        size = run_estimator.preprocessor.settings.size
        references = batch.resize_references() | {
            name: map_images(witness, batch.working, size)
            for name, witness in self.witnesses.items()
        }
        for index, (image, row) in enumerate(zip(images, rows, strict=True)):
            errors = self._locate_errors(batch, outputs, index, image, row)
            yield ScoredImage(
                row,
                image.input,
                image.output,
                batch.working[index],
                outputs.working[index],
                {name: stacked[index] for name, stacked in references.items()},
                errors.div_(candidate.heat_limit).clamp_(max=1),
                [curve[index] for curve in curves],
                image.companion,
                image.original_shape,
                outputs.evidence.terms[index].tolist(),
            )

    def _locate_errors(
        self,
        batch: InputBatch,
        outputs: OutputBatch,
        index: int,
        image: TranslatedImage,
        row: ImageResult,
    ) -> Tensor:
        """Complete `row` with all that has a position. Return the estimated errors (H, W)."""
        estimator, output = self.run_estimator.estimator, outputs.native[index]
        errors = compute_error_map(
            estimator.iterate_error_terms(output, batch.references[index]),
            compute_map_weights(self.scale, outputs.evidence.terms[index]),
            outputs.peer_differences[index],
            row.estimate or 0,
            estimator.exponent,
        )
        if (mask := image.companion) is not None:
            weights = resize_pixels(mask, *errors.shape)[..., 0].clip(0, 1)
            estimate = min(1, float((errors * weights).sum() / (weights.sum() + 1e-9)))
            bound = self.scale.bound_factor and min(1, estimate * self.scale.bound_factor)
            pixel_count = int(np.count_nonzero(mask))
            row.in_mask = MaskedErrors(pixels=pixel_count, estimate=estimate, bound=bound)
        if self.inspects_outputs:
            anomaly = find_anomaly(to_planes(batch.inputs[index]), to_planes(output))
            add_anomaly(errors, anomaly, estimator.exponent)
            set_anomaly(row, anomaly.scale_coordinates(errors.shape, image.original_shape))
            samples = outputs.pixels[index], batch.reference_pixels[index]
            row.defects = [*self.run_estimator.find_defects(image.input, image.output, *samples)]
        return torch.from_numpy(errors)

    def _estimate_errors(
        self, candidate: ScoredCandidate, batch: InputBatch, images: list[TranslatedImage]
    ) -> list[float]:
        """Return NaN for a batch in which an output is not finite."""

        def translate_image(image: TranslatedImage) -> Pixels:
            return candidate.translation(image.name, lambda: image.input)

        try:
            outputs = [translate_image(image) for image in images]
        except UnreadableImageError:
            return [torch.nan] * len(images)
        evidence = batch.measure_outputs(candidate.consistency_model, outputs).evidence
        return self.run_estimator.estimate_image_errors(self.scale, evidence)[0].tolist()

"""A batch of inputs with their references, and the measurement of outputs for it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ganbound.candidates.preprocessor import ImageViews
from ganbound.candidates.streaming import TranslatedImage
from ganbound.estimate.consistency import CcaConsistencyModel
from ganbound.estimate.error_terms import add_detail_map
from ganbound.estimate.estimator import (
    compute_input_checksum,
    sample_reference_pixels,
    sample_scored_pixels,
)
from ganbound.estimate.image_errors import ImageEvidence
from ganbound.estimate.novelty import extract_novelty_features
from ganbound.estimate.references import REFERENCE_TYPES
from ganbound.estimate.sampling import sample_pixels, subsample_channels
from ganbound.evaluation.image_evidence import KnownInputs
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_tensor
from ganbound.images.resizing import resize_batch, resize_pixels
from ganbound.metrics.grid_features import extract_grid_features


class OutputBatch(NamedTuple):
    # Each (C, H, W), at the size of the evaluation.
    native: list[Tensor]
    # Their results of `sample_scored_pixels`.
    pixels: list[Tensor]
    # (N, C, H, W), at the working size.
    working: Tensor
    evidence: ImageEvidence
    # Each (P,), or None for an input that the run's peers have no output for.
    peer_differences: list[Tensor | None]


class InputBatch:
    """Inputs of one shape, with all that does not depend on a candidate."""

    def __init__(
        self,
        run_estimator: RunEstimator,
        images: Sequence[TranslatedImage],
        known: KnownInputs | None,
    ) -> None:
        self._run_estimator, preprocessor = run_estimator, run_estimator.preprocessor
        self._known, self.names = known, [image.name for image in images]
        self.working, thumbnails = _stack_views(preprocessor.create_views(i.input) for i in images)
        self._grid_features = extract_grid_features(thumbnails, preprocessor.source.spread)
        self._novelty = run_estimator.novelty_detector.compute_novelty(
            extract_novelty_features(thumbnails)
        )
        self._shape = run_estimator.compute_evaluated_shape(*images[0].original_shape)
        # These three have an item for each image, at the size of the evaluation.
        self.inputs = self._resize_images(image.input for image in images)
        predictions = run_estimator.estimator.predict_outputs(self.inputs)
        self.references = [add_detail_map(each) for each in predictions.iterate_images()]
        self.reference_pixels = [sample_reference_pixels(each) for each in self.references]

    def resize_references(self) -> dict[str, Tensor]:
        """Return, by name, the references' outputs (N, C, H, W) at the working size."""
        return {
            name: torch.cat(
                [
                    resize_batch(each[name][None], *self.working.shape[2:])
                    for each in self.references
                ]
            )
            for name in REFERENCE_TYPES
        }

    def measure_outputs(self, model: CcaConsistencyModel, outputs: list[Pixels]) -> OutputBatch:
        estimator, native = self._run_estimator.estimator, self._resize_images(outputs)
        working, thumbnails = _stack_views(
            ImageViews.from_image(output, self.working.shape[2:]) for output in outputs
        )
        spread = self._run_estimator.preprocessor.target.spread
        features = extract_grid_features(thumbnails, spread)
        mismatch = model.compute_mismatch(self.names, self._grid_features, features)
        pixels = [sample_scored_pixels(output) for output in native]
        terms = [*map(estimator.measure_error_terms, pixels, self.reference_pixels)]
        differences = [self._compare_peers(*pair) for pair in zip(self.inputs, native, strict=True)]
        distances = torch.tensor([torch.nan if x is None else x.mean() for x in differences])
        evidence = ImageEvidence(
            torch.stack(terms), mismatch, self._novelty, distances ** (1 / estimator.exponent)
        )
        return OutputBatch(native, pixels, working, evidence, differences)

    def _compare_peers(self, image: Tensor, output: Tensor) -> Tensor | None:
        known = self._known
        if not known or (row := known.row_by_checksum.get(compute_input_checksum(image))) is None:
            return None
        pixels = sample_pixels(output, known.peers.pixels[0].shape[1])
        return known.peers.compute_differences(row, pixels, self._run_estimator.estimator.exponent)

    def _resize_images(self, images: Iterable[Pixels]) -> list[Tensor]:
        return [subsample_channels(to_tensor(resize_pixels(x, *self._shape))) for x in images]


def _stack_views(views: Iterable[ImageViews]) -> Iterator[Tensor]:
    return map(torch.stack, zip(*views, strict=True))

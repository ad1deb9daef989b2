"""Thumbnails of true pairs, for the checks that need many pairs in memory at once."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ganbound.candidates.preprocessor import Preprocessor
from ganbound.candidates.translations import Translation
from ganbound.estimate.consistency import CcaConsistencyModel
from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_pixels, to_tensor
from ganbound.images.resizing import resize_pixels
from ganbound.metrics.distances import Loss, compute_image_distances
from ganbound.metrics.grid_features import THUMBNAIL_SIZE, extract_grid_features
from ganbound.schemas.codes import MAX_RELATED_MISMATCH

# With fewer pairs, a consistency model is uninformative.
_MIN_PAIRS_FOR_CHECK = 8
# With fewer pairs, the constant image overfits the pairs that it is evaluated on.
_MIN_PAIRS_FOR_BASELINE = 20
# Outputs match their own true outputs if their error is below this fraction of the error against
# the true outputs of other inputs.
_MAX_MATCHING_ERROR_RATIO = 0.95


@dataclass
class PairThumbnails:
    """Inputs, true outputs and one candidate's outputs, each (C, S, S)."""

    names: list[str] = field(default_factory=list)
    _inputs: list[Tensor] = field(default_factory=list)
    _true_outputs: list[Tensor] = field(default_factory=list)
    _outputs: list[Tensor] = field(default_factory=list)

    def add_pair(self, name: str, image: Pixels, truth: Pixels, output: Pixels) -> None:
        """The input `image`, `truth` and `output` are (H, W, C) in 0..1, at any resolution."""
        self.names.append(name)
        self._inputs.append(_create_thumbnail(image))
        self._true_outputs.append(_create_thumbnail(truth))
        self._outputs.append(_create_thumbnail(output))

    def is_truth_unrelated(self, preprocessor: Preprocessor) -> bool:
        """Whether two independent tests both find that the true outputs belong to other inputs."""
        if len(self.names) < _MIN_PAIRS_FOR_CHECK:
            return False
        true_outputs, outputs = torch.stack(self._true_outputs), torch.stack(self._outputs)
        paired_error = compute_image_distances(outputs, true_outputs).mean()
        shuffled_error = compute_image_distances(outputs, true_outputs.roll(1, 0)).mean()
        if paired_error < _MAX_MATCHING_ERROR_RATIO * shuffled_error:
            return False
        _, mismatch = CcaConsistencyModel.fit(
            self.names,
            extract_grid_features(torch.stack(self._inputs), preprocessor.source.spread),
            extract_grid_features(true_outputs, preprocessor.target.spread),
        )
        return float(mismatch.mean()) > MAX_RELATED_MISMATCH

    def fit_constant_baseline(self, loss: Loss) -> Translation | None:
        """Return the constant translation that minimizes `loss`, or None for too few pairs."""
        if len(self.names) < _MIN_PAIRS_FOR_BASELINE:
            return None
        true_outputs = torch.stack(self._true_outputs)
        image = to_pixels(true_outputs.median(0).values if loss == "l1" else true_outputs.mean(0))
        return lambda name, read_input: image


def _create_thumbnail(image: Pixels) -> Tensor:
    return to_tensor(resize_pixels(image, THUMBNAIL_SIZE, THUMBNAIL_SIZE))

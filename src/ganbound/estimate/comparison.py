"""A list of candidates on common inputs: all that a score is computed from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import torch
from torch import Tensor

from ganbound.estimate.defects import DEFECT_CHECKS, PERIODIC_DEFECTS
from ganbound.estimate.statistics import (
    FeatureStatistics,
    InputStatistics,
    OutputStatistics,
    PixelStatistics,
    TargetStatistics,
)
from ganbound.metrics.distances import LOSS_EXPONENT, Loss

_MIN_ENCODED_IMAGES = 4
# Values per candidate in the matrix of distances, whose cost is quadratic in the candidates.
_MAX_PAIRWISE_VALUES = 2**15


@dataclass(frozen=True)
class Comparison:
    """Distances are in pixel units: mean absolute or, with `loss="l2"`, root mean square."""

    target: TargetStatistics
    inputs: InputStatistics
    candidates: Sequence[OutputStatistics]
    loss: Loss
    # By the index of a witness that has one: the mean of its `Translator.estimate_errors`.
    expected_errors: Mapping[int, float] = field(default_factory=dict)

    @cached_property
    def indices(self) -> Tensor:
        """The inputs that every candidate has an output for."""
        return _intersect_indices([candidate.images.indices for candidate in self.candidates])

    @cached_property
    def images(self) -> list[PixelStatistics]:
        return [candidate.images.select_rows(self.indices) for candidate in self.candidates]

    @cached_property
    def features(self) -> list[FeatureStatistics]:
        """On common inputs, unless too few of those were encoded for every candidate."""
        features = [candidate.features for candidate in self.candidates]
        indices = _intersect_indices([self.indices, *(each.indices for each in features)])
        if len(indices) < _MIN_ENCODED_IMAGES:
            return features
        return [each.select_rows(indices) for each in features]

    @cached_property
    def mean_mismatch(self) -> Tensor:
        return torch.stack([each.mismatch.mean() for each in self.images])

    @cached_property
    def pattern_amplitudes(self) -> Tensor:
        """Of the periodic defects that most of each candidate's outputs have."""
        is_periodic = torch.tensor([name in PERIODIC_DEFECTS for name in DEFECT_CHECKS])
        return torch.stack([each.defect_amplitudes[is_periodic].sum() for each in self.candidates])

    @cached_property
    def reference_distances(self) -> Mapping[str, Tensor]:
        """By reference name, one distance per candidate."""
        return {
            name: self.compute_distances(pixels[self.indices])
            for name, pixels in self.inputs.reference_pixels.items()
        }

    @cached_property
    def pairwise_distances(self) -> Tensor:
        """(candidates, candidates), from a subsample of the pixels."""
        stride = 1 + self.images[0].pixels.numel() // _MAX_PAIRWISE_VALUES
        rows = torch.stack([each.pixels.flatten(0, 1)[::stride].flatten() for each in self.images])
        rows, power = rows.float(), LOSS_EXPONENT[self.loss]
        distances = torch.cdist(rows, rows, power, "donot_use_mm_for_euclid_dist")
        return distances / rows.shape[1] ** (1 / power)

    def compute_distances(self, pixels: Tensor) -> Tensor:
        """Return each candidate's distance to `pixels` (common inputs, P, C)."""
        power = LOSS_EXPONENT[self.loss]
        means = [(each.pixels - pixels).abs_().pow_(power).mean() for each in self.images]
        return torch.stack(means) ** (1 / power)


def _intersect_indices(index_sets: Sequence[Tensor]) -> Tensor:
    return reduce(lambda first, second: first[torch.isin(first, second)], index_sets)

"""Whether a mapping's outputs, as a set, can be translations at all. Needs no reference."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from torch import Tensor

from ganbound.metrics.discrepancy import Discrepancy
from ganbound.metrics.distances import compute_mean_pairwise_distance, compute_peak_contrast
from ganbound.schemas.codes import Flaw

# Outputs are constant below this fraction of the diversity that true outputs would have.
_MIN_DIVERSITY_FRACTION = 0.05
_LOST_CONTRAST_WEIGHT, _DISCREPANCY_WEIGHT = 1.2, 0.5


class Admissibility(NamedTuple):
    """Has the fields of `MappingResult`, but for the name."""

    discrepancy: float
    admissible: bool
    flaw: Flaw | None

    @property
    def is_usable(self) -> bool:
        return self.admissible and self.flaw is None


@dataclass(frozen=True)
class AdmissibilityCheck:
    """Works on crops (N, C, S, S) in 0..1, at the size at which networks are trained."""

    discrepancy: Discrepancy
    # The mean distance between two target images.
    target_diversity: float
    # The target images' peak contrast.
    target_contrast: float
    threshold: float
    # That of the inputs, in the target's contrast. Similar inputs have similar true outputs.
    input_diversity: float = math.inf

    @classmethod
    def fit(cls, target_crops: Tensor, threshold: float) -> Self:
        return cls(
            Discrepancy.from_target(target_crops),
            compute_mean_pairwise_distance(target_crops),
            compute_peak_contrast(target_crops),
            threshold,
        )

    def check_outputs(self, crops: Tensor, diversity: float | None = None) -> Admissibility:
        """`diversity` is the mean distance between two outputs; by default, between two `crops`."""
        discrepancy = self.discrepancy(crops)
        diversity = compute_mean_pairwise_distance(crops) if diversity is None else diversity
        flaw: Flaw | None = None
        if not crops.sum().isfinite():
            flaw = "not finite"
        # One real image, repeated, has real patches: the discrepancy alone would accept it.
        elif diversity < _MIN_DIVERSITY_FRACTION * min(self.target_diversity, self.input_diversity):
            flaw = "constant"
        return Admissibility(discrepancy, discrepancy <= self.threshold, flaw)

    def compute_blandness(self, crops: Tensor, discrepancy: float) -> float:
        """Return 1 for outputs with the target's contrast and fit, and more for fainter ones."""
        lost_contrast = max(0, 1 - compute_peak_contrast(crops) / max(self.target_contrast, 1e-9))
        return math.exp(
            _LOST_CONTRAST_WEIGHT * lost_contrast + _DISCREPANCY_WEIGHT * min(discrepancy, 1)
        )

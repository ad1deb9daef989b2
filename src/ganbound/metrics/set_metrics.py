"""The records of a comparison of two image sets. Importing them does not import PyTorch."""

from typing import Literal

from pydantic import BaseModel

Defect = Literal["blurry or noisy", "drops modes"]

# Precision or recall is low below this fraction of the baseline's, minus two standard errors.
_MIN_BASELINE_RATIO = 0.85
_SIGNIFICANCE_LEVEL = 0.01


class SetMetrics(BaseModel):
    frechet_distance: float
    kid: float
    mmd: float
    inception_style_score: float
    classifier_accuracy: float
    classifier_p_value: float
    precision: float
    recall: float

    @property
    def is_distinguishable(self) -> bool:
        """Whether the two-sample test rejects that both sets have the same distribution."""
        return self.classifier_p_value < _SIGNIFICANCE_LEVEL


class SetComparison(SetMetrics):
    # The baseline for identical distributions: the metrics between two halves of the real set.
    real_halves: SetMetrics
    # The same with the real set split by subdirectory; None if a half would be too small.
    real_folders: SetMetrics | None


def detect_defects(metrics: SetMetrics, baseline: SetMetrics, image_count: int) -> list[Defect]:
    """Return the defects that low precision or low recall indicates.

    Args:
        metrics: The metrics of the generated set.
        baseline: The metrics between two subsets of the real set.
        image_count: The size of the smaller set, which determines the standard error.
    """
    values_by_defect: dict[Defect, tuple[float, float]] = {
        "blurry or noisy": (metrics.precision, baseline.precision),
        "drops modes": (metrics.recall, baseline.recall),
    }
    margin = 2 * (0.25 / image_count) ** 0.5
    return [
        defect
        for defect, (value, baseline_value) in values_by_defect.items()
        if value < _MIN_BASELINE_RATIO * baseline_value - margin
    ]

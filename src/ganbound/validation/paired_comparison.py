"""Which candidate the true pairs show to be better, by paired t intervals."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from ganbound.metrics.agreement import FloatArray
from ganbound.metrics.conformal import to_group_indices
from ganbound.schemas.validation_results import ErrorExcess, PairedComparison, Statistic

# With two groups, a chance agreement of both differences gives a narrow interval.
_MIN_GROUP_COUNT = 3
# Keeps the ratio to a true error of 0 finite.
_MIN_ERROR = 1e-6


def compare_candidates(
    errors: Mapping[str, FloatArray], groups: Sequence[str]
) -> PairedComparison | None:
    """Compare every candidate with the one of lowest mean error. Return None for a single one.

    Args:
        errors: By candidate name, the true errors (N,). Of equal ones, the first is the lowest.
        groups: A label for each of the N images. Images with different labels are independent.
    """
    if len(errors) < 2:
        return None
    lowest, *others = sorted(errors, key=lambda name: errors[name].mean())
    scale, group_indices = max(errors[lowest].mean(), _MIN_ERROR), to_group_indices(groups)
    excesses = [
        ErrorExcess(
            name=name,
            excess=_estimate_mean((errors[name] - errors[lowest]) / scale, group_indices),
            worse_pairs=int((errors[name] > errors[lowest]).sum()),
        )
        for name in others
    ]
    return PairedComparison(
        lowest=lowest, pairs=len(groups), groups=len(set(groups)), others=excesses
    )


def _estimate_mean(values: FloatArray, group_indices: np.ndarray) -> Statistic:
    """The interval uses the cluster-robust standard error. A bootstrap's is too narrow here."""
    mean = float(values.mean())
    residual_sums = np.bincount(group_indices, values - mean)
    if (count := len(residual_sums)) < _MIN_GROUP_COUNT:
        return Statistic(value=mean)
    standard_error = np.sqrt(count / (count - 1) * np.square(residual_sums).sum()) / len(values)
    margin = float(stats.t.ppf(0.975, count - 1) * standard_error)
    return Statistic(value=mean, low=mean - margin, high=mean + margin)

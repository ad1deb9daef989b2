"""Agreement between predicted and true errors. Statistics reduce the last axis."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

type FloatArray = NDArray[np.float64]

# The smallest sample for which a correlation is reported.
MIN_POINT_COUNT = 3
BOOTSTRAP_SAMPLE_COUNT = 1000


def compute_pearson(predicted: FloatArray, true: FloatArray) -> FloatArray:
    """Return Pearson's r. It is NaN where either argument is constant or has under 2 points."""
    predicted, true = np.broadcast_arrays(predicted, true)
    if true.shape[-1] < 2:
        return np.full(true.shape[:-1], np.nan)[()]
    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        return stats.pearsonr(predicted, true, axis=-1).statistic


def compute_spearman(predicted: FloatArray, true: FloatArray) -> FloatArray:
    """Return Spearman's rank correlation, with average ranks for ties."""
    return compute_pearson(stats.rankdata(predicted, axis=-1), stats.rankdata(true, axis=-1))


def compute_p_value(correlation: float, independent_point_count: int) -> float:
    """Return the two-sided p-value of `correlation`, for independent normal variables.

    Unlike `stats.pearsonr`, it takes the effective sample size, such as a number of patients.
    """
    beta_shape = independent_point_count / 2 - 1
    return float(2 * stats.beta.sf(abs(correlation), beta_shape, beta_shape, loc=-1, scale=2))


def compute_regret(true: FloatArray, selected_index: int) -> FloatArray:
    """Return the true error at `selected_index` divided by the lowest true error, minus 1."""
    min_error = true.min(-1)
    excess_error = true[..., selected_index] - min_error
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(excess_error == 0, 0.0, excess_error / min_error)


def compute_coverage(bounds: FloatArray, true: FloatArray) -> FloatArray:
    """Return the fraction of true errors that do not exceed their bounds."""
    return (true <= bounds).mean(-1)


def compute_tightness(bounds: FloatArray, true: FloatArray) -> FloatArray:
    """Return the median ratio of bound to true error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.median(bounds / true, -1)


def draw_bootstrap_indices(
    groups: Sequence[object], sample_count: int = BOOTSTRAP_SAMPLE_COUNT
) -> Iterator[NDArray[np.int64]]:
    """Yield the row indices of each cluster bootstrap sample, with a fixed seed.

    Args:
        groups: One label per row. Rows with equal labels are drawn together.
        sample_count: The number of samples to yield.
    """
    indices_by_group: dict[object, list[int]] = {}
    for index, group in enumerate(groups):
        indices_by_group.setdefault(group, []).append(index)
    clusters = list(indices_by_group.values())
    rng = np.random.default_rng(0)
    for _ in range(sample_count):
        cluster_indices = rng.integers(len(clusters), size=len(clusters))
        if len(clusters) == len(groups):
            yield cluster_indices
        else:
            yield np.concatenate([clusters[index] for index in cluster_indices])


def compute_percentile_interval(samples: Sequence[float] | FloatArray) -> tuple[float, float]:
    """Return the central 95% interval of the non-NaN `samples`, or NaNs if over half are NaN."""
    valid_samples = np.asarray(samples)[~np.isnan(samples)]
    if len(valid_samples) < len(samples) / 2:
        return np.nan, np.nan
    lower, upper = np.quantile(valid_samples, [0.025, 0.975], method="nearest")
    return float(lower), float(upper)

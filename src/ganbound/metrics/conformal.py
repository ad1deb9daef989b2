"""Split conformal prediction: a threshold that covers a given fraction of new scores."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type GroupIndices = NDArray[np.intp]

SPLIT_COUNT = 200

_FOLD_COUNT = 10
_ROUNDING_TOLERANCE = 1e-9


def compute_conformal_quantile(scores: FloatArray, groups: GroupIndices, coverage: float) -> float:
    """Return the threshold that a score from a new group stays within with probability `coverage`.

    Args:
        scores: The calibration scores (N,).
        groups: The group index (N,) of each score, such as its patient.
        coverage: The required probability, 0..1.

    Returns:
        One of `scores`, or infinity if there are too few scores or groups for `coverage`.
    """
    if np.bincount(groups).max() == 1:
        rank = math.ceil((len(scores) + 1) * coverage - _ROUNDING_TOLERANCE)
        return float(np.sort(scores)[rank - 1]) if rank <= len(scores) else math.inf
    return _compute_grouped_quantile(scores, groups, coverage)


def _compute_grouped_quantile(scores: FloatArray, groups: GroupIndices, coverage: float) -> float:
    """Choose the tail weight at which the other groups cover a left-out group.

    One patient's images are not exchangeable with another's, so each group has weight 1. If
    groups are similar, the result is near the plain quantile; if each group repeats one score,
    it is the conformal quantile of the groups.
    """
    weights = 1 / np.bincount(groups)[groups]
    tail_weights = _compute_tail_weights(scores, weights)
    leave_out_tail_weights = tail_weights.copy()
    for group in np.unique(groups):
        in_group = groups == group
        leave_out_tail_weights[in_group] -= _compute_tail_weights(
            scores[in_group], weights[in_group]
        )
    min_tail_weight = -_compute_weighted_quantile(-leave_out_tail_weights, weights, coverage)
    if min_tail_weight <= _ROUNDING_TOLERANCE:
        return math.inf
    return float(scores[tail_weights >= min_tail_weight - _ROUNDING_TOLERANCE].max())


def _compute_tail_weights(scores: FloatArray, weights: FloatArray) -> FloatArray:
    """Return, for each score, the total weight of the scores greater than or equal to it."""
    order = np.argsort(scores)
    return weights[order][::-1].cumsum()[::-1][np.searchsorted(scores[order], scores)]


def _compute_weighted_quantile(values: FloatArray, weights: FloatArray, level: float) -> float:
    order = np.argsort(values)
    cumulative_weights = weights[order].cumsum() / weights.sum()
    return float(values[order][np.searchsorted(cumulative_weights, level - _ROUNDING_TOLERANCE)])


def cross_validate_coverage(
    scores: FloatArray, groups: GroupIndices, coverage: float
) -> tuple[float, int]:
    """Evaluate `compute_conformal_quantile`, with the same arguments, on held-out groups.

    Returns:
        The mean empirical coverage, with groups weighted equally, and the number of splits.
    """
    split_coverages = []
    for test_mask in _generate_test_masks(groups):
        calibration_scores, test_groups = scores[~test_mask], groups[test_mask]
        quantile = compute_conformal_quantile(calibration_scores, groups[~test_mask], coverage)
        # An infinite threshold would trivially cover every score.
        threshold = min(quantile, calibration_scores.max())
        weights = 1 / np.bincount(test_groups)[test_groups]
        split_coverages.append(np.average(scores[test_mask] <= threshold, weights=weights))
    return float(np.mean(split_coverages)), len(split_coverages)


def to_group_indices(labels: Sequence[str]) -> GroupIndices:
    """Encode `labels` as integers from 0, in sorted order."""
    return np.unique(labels, return_inverse=True)[1]


def _generate_test_masks(groups: GroupIndices) -> Iterator[NDArray[np.bool_]]:
    """Yield the test mask (N,) of each split of a repeated group k-fold."""
    unique_groups, rng = np.unique(groups), np.random.default_rng(0)
    # With one group per fold, a repetition would yield the same splits.
    repeat_count = SPLIT_COUNT // _FOLD_COUNT if len(unique_groups) > _FOLD_COUNT else 1
    fold_count = min(_FOLD_COUNT, len(unique_groups))
    for _ in range(repeat_count):
        for test_groups in np.array_split(rng.permutation(unique_groups), fold_count):
            yield np.isin(groups, test_groups)

"""The true error that remains when the images with the highest estimates are discarded."""

from collections.abc import Sequence

import numpy as np

from ganbound.metrics.agreement import FloatArray
from ganbound.schemas.rows import ImageResult
from ganbound.schemas.validation_results import RejectionCurve
from ganbound.validation.agreement import build_statistic, resample_groups

# Discarding a fifth requires that many.
_MIN_IMAGE_COUNT = 5
_MAX_POINT_COUNT = 100
# True errors that differ by less have no order.
_MIN_ERROR_RANGE = 1e-7


def compute_rejection_curve(
    images: Sequence[ImageResult], groups: Sequence[str]
) -> RejectionCurve | None:
    """Return None if `images`, which have true errors, are too few or all have the same one.

    `groups` has a label for each image. Images with the same label are resampled together.
    """
    estimates, errors = np.array([(row.estimate, row.true_error) for row in images], float).T
    if len(images) < _MIN_IMAGE_COUNT or np.ptp(errors) < _MIN_ERROR_RANGE:
        return None
    kept, oracle = _compute_kept_errors(estimates, errors), _compute_kept_errors(errors, errors)
    gains = [_compute_gain(estimates[rows], errors[rows]) for rows in resample_groups(groups)]
    counts = np.arange(0, len(images), -(-len(images) // _MAX_POINT_COUNT))
    fifth, mean_error = round(len(images) / 5), errors.mean()
    return RejectionCurve(
        discarded_fractions=(counts / len(images)).tolist(),
        kept_errors=kept[counts].tolist(),
        oracle_errors=oracle[counts].tolist(),
        random_error=mean_error,
        gain=build_statistic(_compute_gain(estimates, errors), gains),
        worst_fifth_gain=(mean_error - kept[fifth]) / (mean_error - oracle[fifth]),
    )


def _compute_kept_errors(scores: FloatArray, errors: FloatArray) -> FloatArray:
    """Return the mean of `errors` (N,) without the 0 to N - 1 images of highest `scores`."""
    _, levels, counts = np.unique(scores, return_inverse=True, return_counts=True)
    # Equal scores give no order, so each of their images counts with their mean error.
    ordered = np.repeat(np.bincount(levels, errors) / counts, counts)
    return (ordered.cumsum() / np.arange(1, len(errors) + 1))[::-1]


def _compute_gain(estimates: FloatArray, errors: FloatArray) -> float:
    if np.ptp(errors) < _MIN_ERROR_RANGE:
        return np.nan
    kept, oracle = (_compute_kept_errors(scores, errors).mean() for scores in (estimates, errors))
    return float((errors.mean() - kept) / (errors.mean() - oracle))

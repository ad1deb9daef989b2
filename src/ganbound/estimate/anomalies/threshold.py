"""The anomaly score above which an output is flagged."""

import math
from collections.abc import Sequence

import numpy as np

# What the threshold is set to stay below. `python -m benchmarks accuracy anomalies` measures it.
FALSE_ALARM_RATE = 0.05

# Of one model's unmodified outputs. It counts as `_PRIOR_COUNT` further scores.
_TYPICAL_DEVIATION, _PRIOR_COUNT = 0.6, 8
# A score this many typical deviations above the lower quartile is taken for a fault.
_OUTLIER_DEVIATIONS = 4.5
# More than a normal distribution would need, since a maximum has a long upper tail.
_THRESHOLD_DEVIATIONS = 2.7
# Fewer outputs say too little about their model.
_MIN_SCORE_COUNT = 8
# For a model of which nothing is known, and for one whose outputs may all be faulty.
_DEFAULT_THRESHOLD, _MAX_THRESHOLD = 1.5, 3.0


def fit_anomaly_threshold(scores: Sequence[float]) -> float:
    """Return a prediction limit for new outputs of the model that has these `scores`.

    Up to half of them may be faulty, so no quantile of all of them would serve.
    """
    if len(scores) < _MIN_SCORE_COUNT:
        return _DEFAULT_THRESHOLD
    values = np.array(scores)
    inliers = values[values <= np.quantile(values, 0.25) + _OUTLIER_DEVIATIONS * _TYPICAL_DEVIATION]
    squares = len(inliers) * inliers.var() + _PRIOR_COUNT * _TYPICAL_DEVIATION**2
    variance = squares / (len(inliers) - 1 + _PRIOR_COUNT) * (1 + 1 / len(inliers))
    return min(float(inliers.mean() + _THRESHOLD_DEVIATIONS * math.sqrt(variance)), _MAX_THRESHOLD)


def adapt_anomaly_threshold(threshold: float | None, scores: Sequence[float]) -> float:
    """Return the threshold for the `scores` of a model that `threshold` may not be fitted to.

    It is never lowered, so it keeps its false-alarm rate if the model is the same after all.
    """
    fitted = fit_anomaly_threshold(scores)
    if threshold is None:
        return fitted
    return threshold if len(scores) < _MIN_SCORE_COUNT else max(threshold, fitted)

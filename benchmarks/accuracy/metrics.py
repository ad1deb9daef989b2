"""Agreement between scores and true errors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def compute_spearman(scores: ArrayLike, true_errors: ArrayLike) -> float:
    """Return the rank correlation, or 0 if `scores` give no order."""
    return (
        0.0 if len(np.unique(scores)) < 2 else float(stats.spearmanr(scores, true_errors).statistic)
    )


def compute_regret(scores: np.ndarray, true_errors: np.ndarray) -> float:
    """Return the selected candidate's true error over the best one's, minus 1."""
    selected, best = true_errors[np.argmin(scores)], true_errors.min()
    return float(selected / best - 1) if best > 0 else float(selected > 0)


def compute_auroc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the probability that a positive scores above a negative. Ties count half."""
    positives, negatives = scores[is_positive].astype(float), scores[~is_positive].astype(float)
    statistic = stats.mannwhitneyu(positives, negatives, method="asymptotic").statistic
    return float(statistic / len(positives) / len(negatives))


def format_mean(values: Sequence[float], template: str) -> str:
    """Format the mean, with its 95% bootstrap interval over the values."""
    text = template.format(np.mean(values))
    if len(values) < 2:
        return text
    means = np.random.default_rng(0).choice(values, (10_000, len(values))).mean(1)
    return "{} ({} to {})".format(text, *map(template.format, np.quantile(means, [0.025, 0.975])))

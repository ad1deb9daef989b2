import math

import numpy as np
import pytest
from scipy import stats

from ganbound.metrics.conformal import compute_conformal_quantile, cross_validate_coverage


def sample_grouped_scores(rng, group_count, group_size, intraclass_correlation):
    """Return standard normal scores and their group indices."""
    groups = np.repeat(np.arange(group_count), group_size)
    residuals = rng.normal(size=len(groups)) * math.sqrt(1 - intraclass_correlation)
    group_effects = rng.normal(size=group_count) * math.sqrt(intraclass_correlation)
    return residuals + group_effects[groups], groups


@pytest.mark.parametrize(
    ("group_count", "group_size", "correlation"),
    [(20, 1, 0), (28, 1, 0), (150, 1, 0), (5, 10, 0.1), (10, 10, 0.95), (12, 2, 0.5), (30, 5, 0.8)],
)
def test_conformal_quantile_achieves_nominal_coverage(group_count, group_size, correlation):
    rng = np.random.default_rng(0)
    samples = (sample_grouped_scores(rng, group_count, group_size, correlation) for _ in range(200))
    quantiles = [compute_conformal_quantile(scores, groups, 0.9) for scores, groups in samples]
    assert np.isfinite(quantiles).all()
    assert 0.88 <= stats.norm.cdf(quantiles).mean() <= 0.95


def test_conformal_quantile_is_infinite_for_too_few_scores_or_groups():
    assert compute_conformal_quantile(np.arange(8.0), np.arange(8), 0.9) == math.inf
    assert compute_conformal_quantile(np.arange(40.0), np.arange(4).repeat(10), 0.9) == math.inf


def test_cross_validate_coverage_replaces_infinite_quantile_with_max_score():
    assert cross_validate_coverage(np.arange(40.0), np.arange(4).repeat(10), 0.9) == (0.75, 4)

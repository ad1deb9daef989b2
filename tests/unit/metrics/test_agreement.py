import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ganbound.metrics import agreement


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(3, 40), st.integers(0, 1000))
def test_correlations_and_p_value_match_reference_implementations(point_count, seed):
    rng = np.random.default_rng(seed)
    true = rng.random(point_count)
    # Rounding creates ties.
    predicted = np.append((true + rng.random(point_count)).round(1)[1:], 5)
    pearson = agreement.compute_pearson(predicted, true)
    spearman = agreement.compute_spearman(predicted, true)
    p_value = agreement.compute_p_value(pearson, point_count)
    assert pearson == pytest.approx(np.corrcoef(predicted, true)[0, 1])
    assert spearman == pytest.approx(stats.spearmanr(predicted, true).statistic)
    assert p_value == pytest.approx(stats.pearsonr(predicted, true).pvalue)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("point_count", [1, 2, 7])
def test_pearson_is_nan_for_constant_input(point_count):
    true = np.arange(point_count, dtype=float)
    assert np.isnan(agreement.compute_pearson(np.full(point_count, 0.1), true))


def test_pearson_broadcasts_over_leading_axes():
    true = np.array([[1.0, 2, 3], [3, 2, 1], [1, 1, 1]])
    np.testing.assert_allclose(agreement.compute_pearson(np.arange(3.0), true), [1, -1, np.nan])


def test_regret_is_relative_to_lowest_error():
    assert agreement.compute_regret(np.array([0.2, 0.1, 0.4]), 0) == pytest.approx(1)
    assert agreement.compute_regret(np.array([0.0, 0.1]), 0) == 0


def test_coverage_and_tightness_compare_bounds_with_true_errors():
    true, bounds = np.array([0.2, 0.1, 0.4]), np.array([0.3, 0.3, 0.2])
    assert agreement.compute_coverage(bounds, true) == pytest.approx(2 / 3)
    assert agreement.compute_tightness(bounds, true) == pytest.approx(1.5)


def test_draw_bootstrap_indices_samples_whole_groups():
    for indices in agreement.draw_bootstrap_indices([*"aaabbc"], 20):
        counts = np.bincount(indices, minlength=6)
        assert counts[0] == counts[1] == counts[2]
        assert counts[3] == counts[4]
        assert counts[[0, 3, 5]].sum() == 3

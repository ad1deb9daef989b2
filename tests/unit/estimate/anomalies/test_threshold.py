import numpy as np
import pytest

from ganbound.estimate.anomalies.threshold import (
    FALSE_ALARM_RATE,
    adapt_anomaly_threshold,
    fit_anomaly_threshold,
)


def draw_scores(count, location, seed):
    """The maximum over an image's cells has a Gumbel distribution."""
    return np.random.default_rng(seed).gumbel(location, 0.5, count)


@pytest.mark.parametrize("count", [8, 30, 1000])
@pytest.mark.parametrize("location", [-3, 0.5])
def test_threshold_keeps_false_alarm_rate_on_new_scores(count, location):
    thresholds = [fit_anomaly_threshold(draw_scores(count, location, seed)) for seed in range(50)]
    rate = np.mean(draw_scores(2000, location, 99)[:, None] > thresholds)
    assert FALSE_ALARM_RATE / 10 < rate <= FALSE_ALARM_RATE


@pytest.mark.parametrize("fault_count", [1, 16, 32, 200])
def test_faulty_scores_do_not_hide_each_other(fault_count):
    faulty = draw_scores(fault_count, 4.5, 1)
    assert fit_anomaly_threshold([*draw_scores(32, -1.5, 0), *faulty]) < faulty.min()


def test_adapted_threshold_rises_for_another_model_and_never_falls():
    assert adapt_anomaly_threshold(0.0, draw_scores(30, -4, 0)) == 0
    assert adapt_anomaly_threshold(0.0, draw_scores(30, 0.5, 0)) > 1.5
    assert adapt_anomaly_threshold(0.0, [5.0]) == 0

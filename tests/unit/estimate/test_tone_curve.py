from helpers.tensors import QUICK_SEEDED, SEEDS, draw_uniform
from hypothesis import given
from hypothesis import strategies as st

from ganbound.estimate.tone_curve import apply_tone_curve, compute_tone_quantiles, fit_tone_curve


@QUICK_SEEDED
@given(SEEDS, st.floats(0.5, 2))
def test_fit_tone_curve_recovers_gamma(seed, gamma):
    pixels = draw_uniform(seed, 5000, 2)
    curve = fit_tone_curve(compute_tone_quantiles(pixels), compute_tone_quantiles(pixels**gamma))
    assert (apply_tone_curve(curve, pixels) - pixels**gamma).abs().mean() < 0.002

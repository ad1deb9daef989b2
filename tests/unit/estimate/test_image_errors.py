import pytest
import torch
from helpers.tensors import QUICK_SEEDED
from hypothesis import given
from hypothesis import strategies as st

from ganbound.estimate.config import IMAGE_ERROR_CONFIG
from ganbound.estimate.error_terms import TERM_NAMES
from ganbound.estimate.image_errors import (
    ImageEvidence,
    blend_term_weights,
    estimate_image_errors,
    fit_image_scale,
)
from ganbound.schemas.image_scale import ImageScale

# Too close together for one to be an outlier among three.
DISTANCES = st.lists(st.floats(0.01, 0.3), min_size=1, max_size=3).map(torch.tensor)
# A candidate's estimate over its mean distance. No image's estimate then reaches the limit of 1.
ESTIMATE_FACTORS = st.floats(0.05, 1.5)
BOUND_FACTORS = st.floats(1, 5)
RANDOM_ERROR = 0.4
TERM_WEIGHTS = {"nearest_patch": 1.0}


def create_evidence(distances, novelty=0.0, mismatch=0.0, peer_distances=None):
    """Every term equals `distances`."""
    return ImageEvidence(
        distances[:, None].expand(-1, len(TERM_NAMES)),
        torch.full_like(distances, mismatch),
        torch.full_like(distances, novelty),
        torch.full_like(distances, torch.nan) if peer_distances is None else peer_distances,
    )


def fit_scale(evidence, estimate, bound=None, exponent=1):
    return fit_image_scale(evidence, TERM_WEIGHTS, estimate, bound, RANDOM_ERROR, exponent)


def create_scale(distances, estimate_factor, bound_factor):
    estimate = estimate_factor * float(distances.mean())
    return fit_scale(create_evidence(distances), estimate, bound_factor * estimate)


SCALES = st.builds(create_scale, DISTANCES, ESTIMATE_FACTORS, BOUND_FACTORS)


def estimate_errors(scale, evidence, exponent=1):
    return estimate_image_errors(scale, evidence, RANDOM_ERROR, exponent)


@QUICK_SEEDED
@given(DISTANCES, ESTIMATE_FACTORS, st.sampled_from([1, 2]))
def test_image_estimates_average_to_estimate_with_and_without_peers(distances, factor, exponent):
    estimate = (factor * float(distances.mean())) ** exponent
    with_peers = create_evidence(distances, peer_distances=distances.flip(0))
    scale = fit_scale(with_peers, estimate, exponent=exponent)
    for evidence in (with_peers, create_evidence(distances)):
        estimates, _ = estimate_errors(scale, evidence, exponent)
        assert float(estimates.mean()) == pytest.approx(estimate, rel=1e-4)


def test_peers_raise_estimate_of_image_that_they_dispute():
    evidence = create_evidence(torch.tensor([0.1, 0.1]), peer_distances=torch.tensor([0.0, 0.1]))
    estimates, _ = estimate_errors(fit_scale(evidence, 0.03), evidence)
    assert estimates.tolist() == pytest.approx([0.02, 0.04])


def test_fit_image_scale_makes_image_bounds_average_to_bound():
    evidence = create_evidence(torch.tensor([0.1, 0.3]))
    _, bounds = estimate_errors(fit_scale(evidence, 0.1, 0.4), evidence)
    assert bounds.tolist() == pytest.approx([0.2, 0.6])


@pytest.mark.parametrize(("distance", "estimate"), [(0.2, None), (0.2, 0.0), (0.0, 0.1)])
def test_fit_image_scale_is_identity_without_estimate_or_distance(distance, estimate):
    assert fit_scale(create_evidence(torch.tensor([distance])), estimate, 0.5) == ImageScale()


@QUICK_SEEDED
@given(SCALES, DISTANCES, st.floats(0, 5), st.sampled_from([1, 2]))
def test_estimates_are_monotonic_and_below_bounds(scale, distances, novelty, exponent):
    evidence = create_evidence(3 * distances.sort().values, novelty)
    estimates, bounds = estimate_errors(scale, evidence, exponent)
    assert (estimates.diff() >= 0).all()
    assert ((estimates > 0) & (estimates <= bounds) & (bounds <= 1)).all()


@QUICK_SEEDED
@given(SCALES, DISTANCES)
def test_estimate_is_independent_of_other_images(scale, distances):
    batch_estimates, _ = estimate_errors(scale, create_evidence(distances))
    assert estimate_errors(scale, create_evidence(distances[:1]))[0] == batch_estimates[0]


def test_small_factor_does_not_hide_large_distance_even_of_fitted_image():
    evidence = create_evidence(torch.tensor([0.04, 0.05, 0.05, 0.06, 0.6]))
    estimates, bounds = estimate_errors(fit_scale(evidence, 0.005), evidence)
    assert estimates[-1] > 0.5 > 0.005 > estimates[0]
    assert bounds.isnan().all()


@pytest.mark.parametrize(
    ("novelty", "mismatch", "exponent", "expected"),
    [
        (2, 0.3, 1, 0.01),
        (3, 0, 1, RANDOM_ERROR / 2),
        (9, 0, 1, RANDOM_ERROR),
        (9, 0, 2, RANDOM_ERROR**2),
        (0, 1, 1, RANDOM_ERROR),
    ],
)
def test_novelty_and_mismatch_raise_estimate_up_to_error_of_random_image(
    novelty, mismatch, exponent, expected
):
    evidence = create_evidence(torch.tensor([0.01]), novelty, mismatch)
    assert float(estimate_errors(ImageScale(), evidence, exponent)[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("correlation", "detail_change", "field"),
    [(-0.2, 1, "redrawing_weights"), (1, 0.02, "tone_weights"), (1, 1, "detail_weights")],
)
def test_blend_term_weights_follows_kind_of_task(correlation, detail_change, field):
    expected = dict.fromkeys(TERM_NAMES, 0) | getattr(IMAGE_ERROR_CONFIG, field)
    assert blend_term_weights(correlation, detail_change) == pytest.approx(expected, abs=0.03)

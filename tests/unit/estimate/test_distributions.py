from helpers.tensors import draw_uniform

from ganbound.estimate.distributions import SlicedDistribution, draw_directions


def draw_vectors(seed, offset=0):
    return draw_uniform(seed, 64, 50, 4) + draw_uniform(seed + 1, 64, 1, 1) + offset


def test_compute_distance_discounts_input_shift_only_if_outputs_follow_inputs():
    distribution = SlicedDistribution.fit(draw_directions(4, 16), draw_vectors(0), draw_vectors(2))
    shifted, unrelated = (distribution.project_vectors(draw_vectors(seed, 1)) for seed in (4, 6))
    uncorrected_distance = distribution.compute_distance(shifted)
    assert distribution.compute_distance(shifted, shifted) < 0.1 * uncorrected_distance
    assert distribution.compute_distance(shifted, unrelated) > 0.7 * uncorrected_distance

import math

import numpy as np
import pytest
from helpers.faults import SPOT_RADIUS, add_spot
from helpers.models import INPUTS, TRUE_OUTPUTS, add_noise, darken_images
from helpers.tensors import QUICK_SEEDED
from hypothesis import given
from hypothesis import strategies as st

from ganbound.estimate.anomalies.detection import Anomaly, find_anomaly

SIDES, CHANNEL_COUNTS = st.integers(1, 60), st.sampled_from([1, 2, 3, 6])


def find_pixel_anomaly(image, output):
    return find_anomaly(*(np.ascontiguousarray(x.transpose(2, 0, 1)) for x in (image, output)))


@pytest.fixture(scope="module")
def max_sound_score():
    return max(anomaly.score for anomaly in map(find_pixel_anomaly, INPUTS, TRUE_OUTPUTS))


@pytest.mark.parametrize("is_erased", [False, True], ids=["invented", "erased"])
@pytest.mark.parametrize(("index", "x", "y"), [(0, 14, 30), (1, 33, 12), (2, 24, 24)])
def test_find_anomaly_locates_spot(index, x, y, is_erased, max_sound_score):
    plain, marked = TRUE_OUTPUTS[index], add_spot(TRUE_OUTPUTS[index], x, y)
    scene, output = (marked, plain) if is_erased else (plain, marked)
    anomaly = find_pixel_anomaly(darken_images(scene), output)
    left, top, right, bottom = anomaly.box
    assert anomaly.score > max_sound_score
    assert math.dist((anomaly.x, anomaly.y), (x, y)) <= SPOT_RADIUS
    assert left <= x < right <= left + 8 * SPOT_RADIUS
    assert top <= y < bottom <= top + 8 * SPOT_RADIUS


def test_find_anomaly_accepts_spot_that_input_shows(max_sound_score):
    marked = add_spot(TRUE_OUTPUTS[0], 14, 30)
    assert find_pixel_anomaly(darken_images(marked), marked).score <= max_sound_score


def test_find_anomaly_accepts_inverted_tones_and_padding_frame(max_sound_score):
    output = add_noise(1 - TRUE_OUTPUTS[0] ** 2, 0.005, seed=0)
    output[:2] = output[:, -2:] = 0
    assert find_pixel_anomaly(INPUTS[0], output).score <= max_sound_score


@QUICK_SEEDED
@given(SIDES, SIDES, CHANNEL_COUNTS, CHANNEL_COUNTS, st.sampled_from([0, 1]))
def test_find_anomaly_is_finite_and_within_image(height, width, input_count, output_count, gain):
    rng = np.random.default_rng(0)
    image, output = (
        rng.random((n, height, width), np.float32) for n in (input_count, output_count)
    )
    score, x, y, (left, top, right, bottom), _ = find_anomaly(image, gain * output)
    assert math.isfinite(score)
    assert 0 <= left <= x < right <= width
    assert 0 <= top <= y < bottom <= height


def test_scale_coordinates_scales_each_axis():
    anomaly = Anomaly(1, 10, 4, (8, 2, 14, 7), 0.1).scale_coordinates((10, 20), (40, 40))
    assert (anomaly.x, anomaly.y, anomaly.box) == (21, 18, (16, 8, 28, 28))

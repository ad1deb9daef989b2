import numpy as np
import pytest
from helpers.models import add_noise, blur_images, darken_images, draw_photos

from ganbound.validation.output_signature import compute_signature, find_model_difference

TRUTH = draw_photos(40, seed=1)
INPUTS, OUTPUTS = darken_images(TRUTH), add_noise(TRUTH, 0.01, seed=2)
CALIBRATED, NEW = range(20), range(20, 40)


def compute_signatures(outputs, indices, inputs=INPUTS, group=None):
    return [compute_signature(str(i), group or str(i), inputs[i], outputs[i]) for i in indices]


def find_difference(outputs, indices, **options):
    calibrated = compute_signatures(OUTPUTS, CALIBRATED)
    return find_model_difference(calibrated, compute_signatures(outputs, indices, **options))


@pytest.mark.parametrize("indices", [CALIBRATED, NEW, [20], [0, 20], []])
def test_find_model_difference_accepts_same_model_after_rounding(indices):
    assert find_difference((OUTPUTS * 255).round() / 255, indices) is None


@pytest.mark.parametrize(
    "outputs",
    [OUTPUTS * 0.8, blur_images(OUTPUTS, 1), add_noise(OUTPUTS, 0.03, seed=3)],
    ids=["dim", "blurred", "noisy"],
)
def test_find_model_difference_detects_other_model(outputs):
    assert find_difference(outputs, NEW) == "statistics"
    assert find_difference(outputs, [0]) == "common_inputs"


def test_find_model_difference_does_not_accept_on_common_blank_images():
    blank = compute_signatures(0 * OUTPUTS, range(6), inputs=0 * INPUTS, group="blank")
    calibrated = compute_signatures(OUTPUTS, CALIBRATED) + blank
    scored = compute_signatures(add_noise(OUTPUTS, 0.1, seed=3), NEW) + blank
    assert find_model_difference(calibrated, scored) == "statistics"


def test_find_model_difference_counts_group_as_one_sample():
    brightest = [20 + TRUTH[20:].mean((1, 2, 3)).argmax()] * 30
    assert find_difference(OUTPUTS, brightest, group="patient") is None


@pytest.mark.parametrize(
    ("input_shape", "output_shape"),
    [((1, 1, 1), (1, 1, 1)), ((9, 700, 6), (20, 1400, 2)), ((3, 3, 1), (2000, 16, 3))],
)
def test_compute_signature_is_finite_for_any_shapes(input_shape, output_shape):
    rng = np.random.default_rng(0)
    signature = compute_signature(
        "a", "a", *(rng.random(s, "f") for s in (input_shape, output_shape))
    )
    assert np.isfinite([signature.input_statistics, signature.output_statistics]).all()

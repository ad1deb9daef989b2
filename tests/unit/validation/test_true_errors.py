import numpy as np
import pytest

from ganbound.formats.pixels import UnreadableImageError
from ganbound.validation.true_errors import (
    ImagePair,
    compute_masked_true_error,
    compute_true_error,
    measure_translations,
)


def create_image(value, side=8):
    return np.full((side, side, 1), value, np.float32)


@pytest.mark.parametrize(("loss", "expected"), [("l1", 0.5), ("l2", 0.25)])
def test_compute_true_error_resizes_and_clamps_output(loss, expected):
    error = compute_true_error(create_image(1.5, side=4), create_image(0.5), loss)
    assert error == pytest.approx(expected)


@pytest.mark.parametrize(("loss", "expected"), [("l1", 0.5), ("l2", 0.25)])
def test_compute_masked_true_error_averages_within_mask(loss, expected):
    mask, output = create_image(0), create_image(1)
    mask[:2], output[:2] = 1, 0.5
    assert compute_masked_true_error(mask, output, create_image(0), loss) == pytest.approx(expected)


def test_measure_translations_returns_nan_for_missing_output():
    def translate_first_only(name, read_input):
        if name != "first":
            raise UnreadableImageError("it has no output")
        return read_input()

    pairs = [ImagePair(name, create_image(0.25), create_image(1)) for name in ("first", "second")]
    metrics = measure_translations(pairs, {"model": translate_first_only}, "l1")
    expected = [[0.75, -20 * np.log10(0.75), np.nan], [np.nan] * 3]
    np.testing.assert_allclose(metrics[0], expected, rtol=1e-5)

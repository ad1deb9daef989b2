import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from ganbound.images.conversion import to_tensor
from ganbound.images.resizing import resize_pixels

SHAPES = st.tuples(st.integers(2, 90), st.integers(2, 90))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SHAPES, SHAPES, st.sampled_from([1, 3, 6]))
def test_resize_pixels_matches_pytorch(input_shape, output_shape, channel_count):
    pixels = np.random.default_rng(0).random((*input_shape, channel_count), np.float32)
    mode = "bilinear" if output_shape[0] < input_shape[0] else "bicubic"
    expected = interpolate(to_tensor(pixels)[None], output_shape, mode=mode, antialias=True)[0]
    actual = to_tensor(resize_pixels(pixels, *output_shape))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_resize_pixels_gives_same_result_in_bands(monkeypatch):
    pixels = np.random.default_rng(0).random((90, 70, 3), np.float32)
    expected = resize_pixels(pixels, 41, 33)
    monkeypatch.setattr("ganbound.images.resizing._MAX_BAND_VALUE_COUNT", 1000)
    np.testing.assert_array_equal(resize_pixels(pixels, 41, 33), expected)

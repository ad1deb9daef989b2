import numpy as np
import pytest

from ganbound.formats.pixels import UnreadableImageError, check_size_limits, to_channels_last


@pytest.mark.parametrize(
    ("dimensions", "message"),
    [
        ((0, 8), "no pixels"),
        ((13_000, 13_000), "pixel count 169,000,000 exceeds the limit of 150,000,000"),
        ((8, 8, 513), "channel count 513"),
        ((8, 8, 1, 100_001), "slice count 100,001"),
        ((2000, 2000, 1, 2000), "value count 8,000,000,000"),
        ((1, 1001), "aspect ratio 1,001"),
    ],
)
def test_check_size_limits_names_exceeded_limit(dimensions, message):
    with pytest.raises(UnreadableImageError, match=message):
        check_size_limits(*dimensions)


@pytest.mark.parametrize(
    ("shape", "expected_shape"),
    [
        ((6, 8), (6, 8, 1)),
        ((6, 8, 3), (6, 8, 3)),
        ((3, 6, 8), (6, 8, 3)),
        ((4, 4, 30), (4, 4, 30)),
    ],
)
def test_to_channels_last_infers_channel_axis(shape, expected_shape):
    assert to_channels_last(np.zeros(shape)).shape == expected_shape

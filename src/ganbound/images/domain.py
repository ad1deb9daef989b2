"""The value range and channel count of an image set, which scale all its images identically."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from ganbound.formats.pixels import Pixels
from ganbound.formats.stack import Units
from ganbound.images.channels import convert_pixel_channels

_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)


class Domain(BaseModel, frozen=True):
    """The pixel format and statistics of an image set. Runs store these fields.

    Attributes:
        channels: The channel count.
        dtype: The name of the NumPy type of the files' values.
        low: The value, in the files' units, that is normalized to 0.
        high: The value, in the files' units, that is normalized to 1.
        mean: The mean of each channel, after normalization.
        spread: The root of the mean variance of the channels, after normalization.
        units: The units of the files' values, where known.
        stored_channels: The most common channel count of the files, in which grayscale that is
            stored as RGB counts as 3. None if it was not recorded.
    """

    channels: int
    dtype: str
    low: float
    high: float
    mean: tuple[float, ...]
    spread: float
    units: Units = ""
    stored_channels: int | None = None

    def to_unit_range(self, pixels: Pixels) -> Pixels:
        """Map `pixels` (..., C) from low..high to float32 (..., channels) in 0..1, unclipped."""
        normalized = pixels.astype(np.float32)
        normalized -= self.low
        normalized /= self.high - self.low
        return convert_pixel_channels(normalized, self.channels)

    def from_unit_range(self, normalized: Pixels) -> Pixels:
        """Clip `normalized` to 0..1, and map it to low..high in `dtype`."""
        pixels = normalized.clip(0, 1)
        pixels *= self.high - self.low
        pixels += self.low
        return (pixels if self.dtype == "float32" else pixels.round(out=pixels)).astype(self.dtype)

    def convert_to_domain(self, normalized: Pixels, other: Self) -> Pixels:
        """Convert `normalized` (..., C) from this domain's 0..1 scale to that of `other`.

        The value in the files' units is preserved if both domains have comparable units.
        Otherwise only the channel count is converted.
        """
        is_comparable = self.dtype == other.dtype or self.units == other.units == "HU"
        if (self.low, self.high) == (other.low, other.high) or not is_comparable:
            return convert_pixel_channels(normalized, other.channels)
        return other.to_unit_range(normalized * (self.high - self.low) + self.low)


def infer_value_range(dtype: str, min_value: float, max_value: float) -> tuple[float, float]:
    """Return a domain's (low, high), from the `dtype` and the extreme values of the entire set."""
    if dtype in ("uint8", "uint16"):
        return 0, next(2**bits - 1 for bits in _SENSOR_BIT_DEPTHS if max_value < 2**bits)
    if min_value >= 0 and max_value <= 1:
        return 0, 1
    return min_value, max_value

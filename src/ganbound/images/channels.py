"""Convert between grayscale and color."""

import numpy as np

from ganbound.formats.pixels import Pixels, UnreadableImageError

# ITU-R BT.601.
_LUMA_WEIGHTS = np.array([[0.299], [0.587], [0.114]], np.float32)


class _ConvertedPixels(np.ndarray):
    """A result of `convert_color_to_error`. Arrays derived from it do not keep the attribute."""

    removed_color = 0.0


def convert_pixel_channels(pixels: Pixels, channel_count: int) -> Pixels:
    """Return `pixels` (..., C) with `channel_count` channels.

    A single channel is repeated, and RGB is reduced to luma. Any other conversion raises
    `UnreadableImageError`.
    """
    actual_count = pixels.shape[-1]
    if actual_count == channel_count:
        return pixels
    if actual_count == 1:
        return pixels.repeat(channel_count, -1)
    if (actual_count, channel_count) == (3, 1):
        return pixels @ _LUMA_WEIGHTS
    raise UnreadableImageError(f"the image has {actual_count} channels; expected {channel_count}")


def convert_color_to_error(rgb: Pixels) -> Pixels:
    """Return the luma of `rgb` (H, W, 3), displaced by the channels' mean distance from it.

    Where the target is gray, any color is an error, which the luma alone would hide. The faint
    tint that an RGB network leaves changes little.
    """
    luma = convert_pixel_channels(rgb, 1)
    color = abs(rgb - luma).mean(2, keepdims=True)
    converted = (luma + np.copysign(color, 0.5 - luma)).view(_ConvertedPixels)
    converted.removed_color = float(color.mean())
    return converted


def get_removed_color(pixels: Pixels) -> float:
    """Return the mean displacement if `pixels` come from `convert_color_to_error`, else 0."""
    return getattr(pixels, "removed_color", 0.0)

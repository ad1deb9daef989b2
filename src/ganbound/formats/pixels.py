"""Pixel arrays (H, W, C): size limits, layout conversions and decoding errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ganbound.errors import InputError

type Pixels = NDArray[Any]

MAX_PIXELS = 150_000_000
MAX_CHANNELS = 512
# Per file, over all slices and channels.
MAX_VALUES = 1_500_000_000
MAX_SLICES = 100_000
# Scaling the shorter side up to the network's input size enlarges the longer side too.
MAX_ASPECT_RATIO = 1000

CORRUPT_FILE_REASON = "the file is truncated, corrupt or not an image"
MISSING_DATA_REASON = "the data is stored in another file of its OME-TIFF set, which is missing"
# EXIF orientation -> (counterclockwise quarter turns, whether to mirror first).
_ORIENTATION_TRANSFORMS = {
    2: (0, True),
    3: (2, False),
    4: (2, True),
    5: (1, True),
    6: (3, False),
    7: (3, True),
    8: (1, False),
}


class UnreadableImageError(Exception):
    """One image is unusable and can be skipped.

    The message is a lower-case clause, which the caller appends to the image's name.
    """


class NonFiniteImageError(UnreadableImageError):
    def __init__(self) -> None:
        super().__init__("the image has non-finite values")


@contextmanager
def convert_decoder_errors() -> Iterator[None]:
    """Re-raise as `UnreadableImageError` whatever a decoder raises for a corrupt file."""
    try:
        yield
    except (UnreadableImageError, InputError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or CORRUPT_FILE_REASON
        raise UnreadableImageError(reason) from error


def check_size_limits(
    height: int, width: int, channel_count: int = 1, slice_count: int = 1
) -> None:
    """Raise `UnreadableImageError` if the dimensions are empty or exceed a `MAX_` limit.

    Call it with the dimensions in a file's header, before allocating memory.
    """
    if min(height, width, channel_count, slice_count) < 1:
        raise UnreadableImageError("the image has no pixels")
    for quantity, value, limit in (
        ("pixel count", height * width, MAX_PIXELS),
        ("channel count", channel_count, MAX_CHANNELS),
        ("slice count", slice_count, MAX_SLICES),
        ("value count", height * width * channel_count * slice_count, MAX_VALUES),
        ("aspect ratio", max(height, width) // min(height, width), MAX_ASPECT_RATIO),
    ):
        if value > limit:
            raise UnreadableImageError(f"{quantity} {value:,} exceeds the limit of {limit:,}")


def is_image_array(array: Pixels) -> bool:
    """Return whether `array` has 2 or 3 axes and a boolean, integer or floating-point dtype."""
    return array.ndim in (2, 3) and array.dtype.kind in "buif"


def is_channels_first(shape: tuple[int, ...]) -> bool:
    """The shorter outer axis of three is the channel axis, unless the first two make a square."""
    return len(shape) == 3 and shape[1] != shape[0] < shape[2]


def to_channels_last(array: Pixels) -> Pixels:
    """Return a view (H, W, C) of an `array` of shape (H, W), (H, W, C) or (C, H, W)."""
    return np.moveaxis(array, 0, 2) if is_channels_first(array.shape) else np.atleast_3d(array)


def composite_alpha(pixels: Pixels, black_background: bool, premultiplied: bool = False) -> Pixels:
    """Composite integer `pixels` (..., C + 1), whose last channel is alpha, to (..., C).

    Alpha cannot be dropped: line art is often all black, with the lines in the alpha channel.

    Args:
        pixels: Color and alpha values that span the range of their dtype.
        black_background: Whether the background is black. Otherwise it is white, as in a viewer.
        premultiplied: Whether the colors are already multiplied by alpha.
    """
    max_value = np.iinfo(pixels.dtype).max
    colors, alpha = pixels[..., :-1], pixels[..., -1:] / np.float32(max_value)
    foreground = colors if premultiplied else colors * alpha
    background = 0 if black_background else max_value
    return (foreground + background * (1 - alpha)).round().clip(0, max_value).astype(pixels.dtype)


def apply_orientation(pixels: Pixels, orientation: int) -> Pixels:
    """Rotate and mirror `pixels` (..., H, W, C) as the EXIF or TIFF `orientation` tag specifies."""
    if orientation not in _ORIENTATION_TRANSFORMS:
        return pixels
    quarter_turns, is_mirrored = _ORIENTATION_TRANSFORMS[orientation]
    return np.rot90(pixels[..., ::-1, :] if is_mirrored else pixels, quarter_turns, (-3, -2))

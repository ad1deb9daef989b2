"""NumPy files with one image each. Their channel axis is inferred once for a set."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from ganbound.formats.pixels import (
    Pixels,
    UnreadableImageError,
    check_size_limits,
    convert_decoder_errors,
    is_channels_first,
    is_image_array,
    to_channels_last,
)

SUFFIX = ".npy"


class ArrayAxes(NamedTuple):
    # Of arrays with three axes: 0 or 2. None if the files have no common layout.
    channel_axis: int | None = None
    # For the user, unless the arrays have two axes.
    description: str = ""


def infer_array_axes(paths: Iterable[Path]) -> ArrayAxes:
    """Read the headers of `paths`. Sides may vary within a set, and the channel count cannot."""
    shapes, stored_shapes = [], []
    for path in paths:
        with suppress(UnreadableImageError), convert_decoder_errors():
            array = np.lib.format.open_memmap(path, "r")
            if (image := _remove_batch_axes(array)).ndim == 3:
                shapes.append(image.shape)
                stored_shapes.append(array.shape)
    constant_axes = [axis for axis in (0, 2) if len({shape[axis] for shape in shapes}) == 1]
    if not constant_axes:
        return ArrayAxes()
    axis = mode(0 if is_channels_first(shape) else 2 for shape in shapes)
    axis = axis if axis in constant_axes else constant_axes[0]
    names = ["batch"] * (len(stored_shapes[0]) - 3) + ["height", "width"]
    names.insert(len(names) - 2 + axis, "channels")
    return ArrayAxes(axis, f"Arrays of shape {stored_shapes[0]} are read as ({', '.join(names)}).")


def decode_array(path: Path, channel_axis: int | None = None) -> Pixels:
    """Return the image (H, W, C). Without `channel_axis`, the array's own shape determines it."""
    with convert_decoder_errors():
        # A memory map reads no data before the shape is checked, and never unpickles.
        array = _remove_batch_axes(np.lib.format.open_memmap(path, "r"))
        if not is_image_array(array):
            raise UnreadableImageError(
                f"the array is not an image (dtype={array.dtype}, shape={array.shape}); expected "
                "one numeric image in each file"
            )
        if array.ndim == 2 or channel_axis is None:
            pixels = to_channels_last(array)
        else:
            pixels = np.moveaxis(array, channel_axis, 2)
        check_size_limits(*pixels.shape)
        return np.array(pixels, order="C")


def _remove_batch_axes(array: Pixels) -> Pixels:
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    return array

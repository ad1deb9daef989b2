"""Antialiased resizing in floating point, without rounding to 8 bits.

The filters equal Pillow's and PyTorch's. As sparse matrices they take a third of PyTorch's time.
"""

import math
from functools import lru_cache

import cv2
import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_pixels, to_tensor

_MAX_OPENCV_CHANNELS = 4
# An image is downscaled in bands of rows with this many values, to bound the temporary arrays.
_MAX_BAND_VALUE_COUNT = 2**23


def resize_pixels(pixels: Pixels, height: int, width: int) -> Pixels:
    """Resize `pixels` (H, W, C) to float32 (height, width, C), or return it if it has that shape.

    If the height decreases, the filter is bilinear, which stays within the range of the values.
    Otherwise it is bicubic, which keeps edges sharper but can overshoot.
    """
    if pixels.shape[:2] == (height, width):
        return pixels
    # Resizing the width transposes the image, so it is applied to the image with fewer rows.
    if height < len(pixels):
        return _downscale_pixels(pixels, height, width)
    return _resize_height(_resize_width(pixels, width, is_cubic=True), height, is_cubic=True)


def resize_batch(images: Tensor, height: int, width: int) -> Tensor:
    """Apply `resize_pixels` to each image of the CPU tensor `images` (N, C, H, W)."""
    if images.shape[2:] == (height, width):
        return images
    return to_tensor(np.stack([resize_pixels(image, height, width) for image in to_pixels(images)]))


def _downscale_pixels(pixels: Pixels, height: int, width: int) -> Pixels:
    band_height = max(1, _MAX_BAND_VALUE_COUNT // pixels[0].size)
    if height <= band_height:
        return _resize_width(_resize_height(pixels, height, is_cubic=False), width, is_cubic=False)
    rows = np.ascontiguousarray(pixels, np.float32).reshape(len(pixels), -1)
    matrix = _build_resampling_matrix(len(pixels), height, False)
    resized = np.empty((height, width, pixels.shape[2]), np.float32)
    for top in range(0, height, band_height):
        band = (matrix[top : top + band_height] @ rows).reshape(-1, *pixels.shape[1:])
        resized[top : top + band_height] = _resize_width(band, width, is_cubic=False)
    return resized


def _resize_height(pixels: Pixels, height: int, is_cubic: bool) -> Pixels:
    rows = np.ascontiguousarray(pixels, np.float32).reshape(len(pixels), -1)
    matrix = _build_resampling_matrix(len(pixels), height, is_cubic)
    return (matrix @ rows).reshape(height, *pixels.shape[1:])


def _resize_width(pixels: Pixels, width: int, is_cubic: bool) -> Pixels:
    return _transpose_image(_resize_height(_transpose_image(pixels), width, is_cubic))


def _transpose_image(pixels: Pixels) -> Pixels:
    # NumPy is slower than OpenCV only for few channels.
    if pixels.shape[2] > _MAX_OPENCV_CHANNELS:
        return pixels.swapaxes(0, 1).copy()
    return np.atleast_3d(cv2.transpose(np.ascontiguousarray(pixels, np.float32)))


@lru_cache(maxsize=64)
def _build_resampling_matrix(input_size: int, output_size: int, is_cubic: bool) -> csr_array:
    """Return the weight (output_size, input_size) of each input row in each output row."""
    support = 2 if is_cubic else 1
    filter_scale = max(input_size / output_size, 1)
    radius = support * filter_scale
    centers = (np.arange(output_size)[:, None] + 0.5) * input_size / output_size
    taps = np.floor(centers - radius + 0.5).astype(int) + np.arange(math.ceil(2 * radius))
    x = abs(taps + 0.5 - centers) / filter_scale
    # Keys' cubic convolution kernel, with a = -0.5.
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - x / 2) * x - 4) * x + 2)
    weights = (cubic if is_cubic else 1 - x) * ((x < support) & (taps >= 0) & (taps < input_size))
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    column_indices = taps.clip(0, input_size - 1).ravel()
    row_offsets = np.arange(output_size + 1) * taps.shape[1]
    return csr_array((weights.ravel(), column_indices, row_offsets), (output_size, input_size))

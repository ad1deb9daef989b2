"""Fixed-size samples of an image at its native resolution, so that cost is independent of size."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

PATCH_SIZE = 5
# Patch covariances grow with the square of the channels, so further ones are subsampled.
MAX_CHANNELS = 16

# Sampled pixels per image set. The limits apply per image.
_TOTAL_PIXEL_COUNT = 2**17
_MIN_PIXEL_COUNT, _MAX_PIXEL_COUNT = 2**9, 2**12


class ImageSample(NamedTuple):
    """Of one image or, with a further leading dimension, of a set."""

    # (pixel count, PATCH_SIZE², C), at the native resolution.
    patches: Tensor
    # (C, S, S): the whole image, for the encoder.
    thumbnail: Tensor


def sample_image(image: Tensor, pixel_count: int, thumbnail_size: int) -> ImageSample:
    """Sample `image` (C, H, W) in 0..1."""
    return ImageSample(sample_patches(image, pixel_count), make_thumbnail(image, thumbnail_size))


def make_thumbnail(image: Tensor, size: int) -> Tensor:
    return resize_image(subsample_channels(image), (size, size))


def stack_samples(samples: Iterable[ImageSample]) -> ImageSample:
    return ImageSample(*map(torch.stack, zip(*samples, strict=True)))


def choose_pixel_count(image_count: int, area: int) -> int:
    """Return how many pixels to sample from each of `image_count` images of about `area` pixels."""
    return max(min(_TOTAL_PIXEL_COUNT // image_count, _MAX_PIXEL_COUNT, area), _MIN_PIXEL_COUNT)


def sample_pixels(image: Tensor, count: int) -> Tensor:
    """Return `count` pixels (count, C) of `image` (C, H, W). Positions depend on H and W only."""
    return _gather_pixels(image, get_sampled_indices(image.shape[1], image.shape[2], count))


def get_sampled_indices(height: int, width: int, count: int) -> Tensor:
    """Return the positions (count,) of `sample_pixels` in the flattened image."""
    return _choose_patch_indices(height, width, count)[:, PATCH_SIZE**2 // 2]


def sample_patches(image: Tensor, count: int) -> Tensor:
    """Return the patches (count, PATCH_SIZE², C) centred on the pixels of `sample_pixels`."""
    return _gather_pixels(image, _choose_patch_indices(*image.shape[1:], count))


def get_patch_centres(patches: Tensor) -> Tensor:
    return patches[..., PATCH_SIZE**2 // 2, :]


def resize_image(image: Tensor, shape: tuple[int, ...], mode: str = "bicubic") -> Tensor:
    """Resize `image` (C, H, W) to `shape` (H, W), with antialiasing."""
    if image.shape[1:] == shape:
        return image
    return functional.interpolate(image[None], shape, mode=mode, antialias=True)[0].clamp_(0, 1)


def subsample_channels(images: Tensor) -> Tensor:
    """Keep at most MAX_CHANNELS evenly spaced channels of `images` (..., C, H, W)."""
    return resample_channels(images, min(images.shape[-3], MAX_CHANNELS))


def resample_channels(images: Tensor, channel_count: int) -> Tensor:
    """Give `images` (..., C, H, W) `channel_count` channels, each a copy of the nearest one."""
    if images.shape[-3] == channel_count:
        return images
    indices = torch.linspace(0, images.shape[-3] - 1, channel_count).round().long()
    return images.index_select(-3, indices)


def convert_channels(images: Tensor, channel_count: int, dim: int = -3) -> Tensor:
    """Return `images` unchanged if `dim` has `channel_count` entries, else their repeated mean."""
    if images.shape[dim] == channel_count:
        return images
    return images.mean(dim, keepdim=True).repeat_interleave(channel_count, dim)


def compute_quantiles(values: Tensor, count: int) -> Tensor:
    """Return `count` evenly spaced quantiles along the last dimension."""
    # NumPy sorts several times faster than PyTorch.
    ordered = np.sort(values.contiguous().numpy())
    indices = ((np.arange(count) + 0.5) / count * ordered.shape[-1]).astype(int)
    return torch.from_numpy(np.take(ordered, indices, -1))


def _gather_pixels(image: Tensor, indices: Tensor) -> Tensor:
    pixels = subsample_channels(image).movedim(0, 2).flatten(0, 1)
    return pixels.index_select(0, indices.flatten()).unflatten(0, indices.shape)


@lru_cache(maxsize=16)
def _choose_patch_indices(height: int, width: int, count: int) -> Tensor:
    """Stratified sampling. The jitter prevents aliasing with periodic artefacts."""
    jitter = np.random.default_rng(0).random(count)
    centres = ((np.arange(count) + jitter) * (height * width / count)).astype(int)
    offsets = np.arange(PATCH_SIZE) - PATCH_SIZE // 2
    rows = (centres[:, None] // width + offsets).clip(0, height - 1)
    columns = (centres[:, None] % width + offsets).clip(0, width - 1)
    return torch.from_numpy(rows[:, :, None] * width + columns[:, None, :]).flatten(1)

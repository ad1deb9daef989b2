"""Local intensity and edge features on a coarse grid, for comparing an output with its input."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

# Whole images are first resized to this square, so that grid cells correspond across images.
THUMBNAIL_SIZE = 128
GRID_SIZE = 32

# These keep noise from being amplified: fractions of the domain's variance and of the image's
# mean edge strength.
_VARIANCE_FLOOR = 0.003
_EDGE_STRENGTH_FLOOR = 0.3
# Chunks that stay in the processor's cache are several times faster.
_CHUNK_VALUE_COUNT = 2**17


def extract_grid_features(thumbnails: Tensor, domain_std: float) -> Tensor:
    """Return each cell's intensities, and its edge strength and direction at three scales.

    The features are high-pass filtered. Coarse shapes are similar in many images of a set, and
    would let an output match another input.

    Args:
        thumbnails: (N, C, THUMBNAIL_SIZE, THUMBNAIL_SIZE) in 0..1, on the CPU.
        domain_std: The standard deviation of the domain's pixel values.

    Returns:
        (N, 3 C + 15, GRID_SIZE, GRID_SIZE).
    """
    thumbnails = thumbnails.contiguous()
    half_size_images = downsample_by_two(thumbnails)
    cells = downsample_by_two(half_size_images)
    variance = cells.var((2, 3), keepdim=True).mean(1, keepdim=True)
    gain = (variance + _VARIANCE_FLOOR * domain_std**2).rsqrt()
    intensities = cells * gain
    local_contrast = intensities - apply_gaussian_blur(intensities, 1.5)
    feature_maps = [cells / domain_std, intensities, local_contrast]
    for images in (thumbnails, half_size_images, cells):
        directional_strengths = compute_edge_strengths(images, GRID_SIZE) * gain
        strengths = directional_strengths.mean(1, keepdim=True)
        mean_strength = strengths.mean((2, 3), keepdim=True) + 0.01
        feature_maps += [
            (strengths / mean_strength + 0.01).sqrt(),
            directional_strengths / (strengths + _EDGE_STRENGTH_FLOOR * mean_strength),
        ]
    features = torch.cat(feature_maps, 1)
    return features - apply_gaussian_blur(features, 1.0)


def compute_edge_strengths(images: Tensor, grid_size: int) -> Tensor:
    """Return each cell's mean absolute difference between adjacent pixels, in four directions.

    Args:
        images: (N, C, S, S), where S is a multiple of `grid_size`.
        grid_size: The number of cells along each side.

    Returns:
        (N, 4, grid_size, grid_size): horizontal, vertical, diagonal and antidiagonal.
    """
    channel_count, size = images.shape[1:3]
    chunks = images.split(max(1, _CHUNK_VALUE_COUNT // (channel_count * size**2)))
    row_sums = torch.cat([_sum_edge_rows(chunk, grid_size) for chunk in chunks])
    return row_sums @ _build_pooling_matrix(size, grid_size).T * (grid_size / size / channel_count)


def downsample_by_two(images: Tensor) -> Tensor:
    """Average 2x2 blocks. This is several times faster than `avg_pool2d` on few channels."""
    row_sums = images[..., ::2, :] + images[..., 1::2, :]
    return (row_sums[..., ::2] + row_sums[..., 1::2]).mul_(0.25)


def apply_gaussian_blur(maps: Tensor, sigma: float) -> Tensor:
    """Blur square `maps` (..., S, S) with a standard deviation of `sigma` pixels."""
    # At this size, two matrix products are faster than a convolution.
    blur_matrix = _build_blur_matrix(maps.shape[-1], sigma)
    return blur_matrix @ (maps @ blur_matrix.T)


def _sum_edge_rows(images: Tensor, grid_size: int) -> Tensor:
    """Return absolute differences (N, 4, grid_size, S), summed over channels and a cell's rows."""
    padded = functional.pad(images, (0, 1, 0, 1), "replicate")
    right, lower, lower_right = padded[..., :-1, 1:], padded[..., 1:, :-1], padded[..., 1:, 1:]
    pairs = ((images, right), (images, lower), (images, lower_right), (right, lower))
    differences = ((first - second).abs_() for first, second in pairs)
    return torch.stack([d.unflatten(2, (grid_size, -1)).sum(3).sum(1) for d in differences], 1)


@cache
def _build_blur_matrix(size: int, sigma: float) -> Tensor:
    coordinates = torch.arange(size, dtype=torch.float32)
    distances = (coordinates[:, None] - coordinates).abs() / sigma
    # Truncate the tail, whose denormal values would be slow.
    weights = (-0.5 * distances.square()).exp() * (distances < 5)
    return weights / weights.sum(1, keepdim=True)


@cache
def _build_pooling_matrix(size: int, grid_size: int) -> Tensor:
    return torch.eye(grid_size).repeat_interleave(size // grid_size, 1) * grid_size / size

"""Hand-crafted features of an image's layout, color and texture, which require no download.

Raw pixels are unsuitable: a blurred image is closer to real images than they are to each other.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

_LAYOUT_SIZE = 4
_SCALE_COUNT = 4
_TEXTURE_FEATURE_COUNT = 3 * _SCALE_COUNT
# About a quarter of an 8-bit quantization step.
_EPSILON = 1e-3
# Added in quadrature to the standard deviation of each texture feature.
_MIN_TEXTURE_STD = 0.05


def extract_pixel_features(images: Tensor) -> Tensor:
    """Return features (N, 16 C + 12): a 4x4 thumbnail, then texture statistics at four scales.

    Args:
        images: (N, C, H, W) in 0..1, with H and W of at least 16.
    """
    scaled_images, log_energies, log_ratios = images.contiguous(), [], []
    for _ in range(_SCALE_COUNT):
        x_gradient, y_gradient = scaled_images.diff(dim=3), scaled_images.diff(dim=2)
        statistics = (
            _compute_image_means(x_gradient.abs()) + _compute_image_means(y_gradient.abs()),
            (
                _compute_image_means(x_gradient.square())
                + _compute_image_means(y_gradient.square())
            ).sqrt(),
            _compute_image_means(x_gradient.diff(dim=2).square()).sqrt(),
        )
        log_variation, log_energy, log_corner_energy = (
            (statistic + _EPSILON).log() for statistic in statistics
        )
        log_energies.append(log_energy)
        log_ratios += [log_energy - log_variation, log_corner_energy - log_energy]
        scaled_images = functional.avg_pool2d(scaled_images, 2)
    # Ratios vary little between real images, so they are sensitive to blur and noise.
    energy_slopes = [fine - coarse for fine, coarse in pairwise(log_energies)]
    texture_features = torch.stack([*energy_slopes, log_energies[-1], *log_ratios], 1)
    layout_features = functional.adaptive_avg_pool2d(images, _LAYOUT_SIZE).flatten(1)
    return torch.cat([layout_features, texture_features], 1)


def get_layout_features(features: Tensor) -> Tensor:
    """Return the thumbnail columns of `features`, which blur and noise hardly change."""
    return features[:, :-_TEXTURE_FEATURE_COUNT]


@dataclass(frozen=True)
class PixelFeatureScaler:
    """Scales features so that layout and texture have similar total variance in the real set."""

    mean: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, real_features: Tensor) -> Self:
        layout_variances = get_layout_features(real_features).var(0)
        texture_variances = real_features[:, -_TEXTURE_FEATURE_COUNT:].var(0)
        pooled_variance = layout_variances.sum() / _TEXTURE_FEATURE_COUNT + _EPSILON**2
        variances = torch.cat(
            [pooled_variance.expand_as(layout_variances), texture_variances + _MIN_TEXTURE_STD**2]
        )
        return cls(real_features.mean(0), variances.sqrt())

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale


def _compute_image_means(maps: Tensor) -> Tensor:
    return maps.mean((1, 2, 3))

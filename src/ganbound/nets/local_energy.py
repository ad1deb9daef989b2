"""Oriented local energy: where an image has an edge or a line, whatever its sign and colour.

A quadrature pair of filters peaks both on a step and on a line. The energy of a photo's contour
therefore resembles that of the contour's drawing, or of the same border in another modality.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

ORIENTATION_COUNT = 4

_RADIUS = 4
# Of the Gabor filters, in pixels.
_SIGMA, _WAVELENGTH = 1.3, 5.0
_NORMALIZATION_WINDOW = 7
# In units of an image's mean gradient. Weaker responses are not amplified.
_CONTRAST_FLOOR = 1.5
_EPSILON = 1e-3


class LocalEnergy(nn.Module):
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", _create_gabor_filters(), persistent=False)

    def forward(self, images: Tensor, gradients: Tensor) -> Tensor:
        """Return the energy (N, ORIENTATION_COUNT, H, W), relative to that around each pixel.

        `images` may be crops. `gradients` is `compute_mean_gradients` of the whole images.
        """
        channel_count = images.shape[1]
        padded = functional.pad(images, [_RADIUS] * 4, "replicate")
        filters = self.filters.repeat(channel_count, 1, 1, 1)
        responses = functional.conv2d(padded.contiguous(), filters, groups=channel_count)
        powers = responses.square().unflatten(1, (channel_count, ORIENTATION_COUNT, 2))
        energy = powers.sum(3).mean(1).sqrt()
        surround = functional.avg_pool2d(
            energy.mean(1, keepdim=True),
            _NORMALIZATION_WINDOW,
            stride=1,
            padding=_NORMALIZATION_WINDOW // 2,
            count_include_pad=False,
        )
        return energy / (surround + _CONTRAST_FLOOR * gradients + _EPSILON)


def compute_mean_gradients(images: Tensor) -> Tensor:
    """Return the mean absolute diagonal difference (N, 1, 1, 1) of `images` (N, C, H, W)."""
    return (images[..., 1:, 1:] - images[..., :-1, :-1]).abs().mean((1, 2, 3), keepdim=True)


def _create_gabor_filters() -> Tensor:
    """Return an even and an odd filter for each orientation, with zero mean and unit norm."""
    axis = torch.arange(-_RADIUS, _RADIUS + 1.0)
    rows, columns = torch.meshgrid(axis, axis, indexing="ij")
    envelope = (-(rows.square() + columns.square()) / (2 * _SIGMA**2)).exp()
    angles = torch.arange(ORIENTATION_COUNT)[:, None, None] * math.pi / ORIENTATION_COUNT
    phases = (columns * angles.cos() + rows * angles.sin()) * 2 * math.pi / _WAVELENGTH
    filters = (torch.stack([phases.cos(), phases.sin()], 1) * envelope).flatten(0, 1)
    filters -= envelope * filters.sum((1, 2), keepdim=True) / envelope.sum()
    return (filters / filters.norm(dim=(1, 2), keepdim=True))[:, None]

"""A small U-Net without normalization layers."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAKY_RELU_SLOPE = 0.2

_POSITION_GRID_SIZE = 16
# Makes the position embedding learn faster, since few pixels train each of its values.
_POSITION_GAIN = 5


class UNet(nn.Module):
    """Returns features (N, widths[output_level], H / s, W / s), where s = 2^(output_level + 1).

    Args:
        widths: The channels after each stride-2 convolution. Each must halve H and W exactly.
        depth: The number of residual blocks at the lowest resolution.
        has_context: Whether it receives each pixel's position, and a summary of the whole image.
    """

    def __init__(
        self,
        input_channels: int,
        widths: Sequence[int],
        depth: int,
        output_level: int = 0,
        has_context: bool = False,
    ) -> None:
        super().__init__()
        self._output_level, width = output_level, widths[-1]
        self.down = nn.ModuleList(
            nn.Conv2d(*pair, 4, 2, 1) for pair in pairwise([input_channels, *widths])
        )
        self.blocks = build_residual_blocks(width, depth)
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(*pair, 4, 2, 1) for pair in pairwise(widths[output_level:][::-1])
        )
        self.context = nn.Conv2d(width, width, 1) if has_context else None
        if has_context:
            shape = 1, widths[output_level], _POSITION_GRID_SIZE, _POSITION_GRID_SIZE
            self.positions = nn.Parameter(torch.zeros(shape))

    def forward(self, images: Tensor) -> Tensor:
        features, skip_features = images.contiguous(memory_format=torch.channels_last), []
        for level, layer in enumerate(self.down):
            features = layer(features)
            if self.context is not None and level == self._output_level:
                positions = functional.interpolate(
                    self.positions, features.shape[2:], mode="bilinear"
                )
                features = features + _POSITION_GAIN * positions
            skip_features.append(features := apply_activation(features))
        features = skip_features.pop()
        # Without normalization, several blocks at full weight destabilize training.
        for block in self.blocks:
            features = features.add(block(features), alpha=len(self.blocks) ** -2)
        if self.context is not None:
            features = features + self.context(features.mean((2, 3), keepdim=True))
        for layer in self.up:
            features = apply_activation(layer(features) + skip_features.pop())
        return features


def build_residual_blocks(width: int, depth: int) -> nn.ModuleList:
    """The caller adds each block's output to its input."""
    return nn.ModuleList(
        nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1),
            nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True),
            nn.Conv2d(width, width, 3, padding=1),
        )
        for _ in range(depth)
    )


def list_detail_widths(width: int, downsample_count: int) -> list[int]:
    """The first level has the most pixels, so it is narrower."""
    return [width * 3 // 4, *[width] * (downsample_count - 1)]


def apply_activation(features: Tensor) -> Tensor:
    return functional.leaky_relu(features, LEAKY_RELU_SLOPE, inplace=True)

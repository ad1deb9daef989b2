"""Layers and tensor operations that several networks use."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

_WEIGHTED_LAYER_TYPES = nn.Conv2d, nn.ConvTranspose2d, nn.Linear
_DCGAN_INITIALIZER = partial(nn.init.normal_, std=0.02)


class InstanceNorm(nn.Module):
    """Equivalent to `nn.InstanceNorm2d`, without its copies out of the channels-last layout."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self._channels = channels

    def forward(self, features: Tensor) -> Tensor:
        if features.requires_grad and features.is_cpu:
            # Per-image batch norm gives the same result, with a backward pass four times as fast.
            if len(features) > 1:
                return torch.cat([self(image) for image in features.split(1)])
            return functional.batch_norm(features, None, None, training=True)
        # Center first: channels-last group norm loses a small variance on a large mean to rounding.
        centered = features - features.detach().mean((2, 3), keepdim=True)
        return functional.group_norm(centered, self._channels)


class ToSignedRange(nn.Module):
    """Maps 0..1 to -1..1, the input range of the published networks."""

    def forward(self, images: Tensor) -> Tensor:
        return images * 2 - 1


def initialize_weights[Network: nn.Module](
    network: Network, initializer: Callable[[Tensor], object] = _DCGAN_INITIALIZER
) -> Network:
    """Initialize the convolutional and linear layers in place, and return `network`.

    Biases are zeroed. `initializer` fills each weight; the default is DCGAN's N(0, 0.02²).
    """
    for module in network.modules():
        if isinstance(module, _WEIGHTED_LAYER_TYPES):
            initializer(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    return network


def compute_edge_energy(images: Tensor) -> Tensor:
    """Return the squared Roberts cross gradient (N, 1, H - 1, W - 1) of `images` (N, C, H, W)."""
    diagonal = images[..., 1:, 1:] - images[..., :-1, :-1]
    antidiagonal = images[..., 1:, :-1] - images[..., :-1, 1:]
    return (diagonal.square() + antidiagonal.square()).mean(1, keepdim=True)


def convert_channels(images: Tensor, channels: int) -> Tensor:
    """Return `images` (N, C, H, W) if C is `channels`, else their channel mean, repeated."""
    if images.shape[1] == channels:
        return images
    grayscale = images.mean(1, keepdim=True).expand(-1, channels, -1, -1)
    return grayscale.contiguous(memory_format=torch.channels_last)


def make_thumbnails(images: Tensor, size: int) -> Tensor:
    """Stretch `images` (N, C, H, W) to squares of side `size`."""
    return functional.interpolate(images, (size, size), mode="bilinear", antialias=True)

"""The DCGAN networks (Radford, Metz and Chintala 2015), and a mixture of generators."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from ganbound.images.device_transfer import copy_to_device
from ganbound.nets.layers import ToSignedRange

NOISE_SIZE = 100

_SAMPLING_BATCH_SIZE = 32
# Part of the stored format.
_MIXTURE_WEIGHTS_KEY = "shares"


def build_upsampling_layers(widths: list[int], output_channels: int) -> list[nn.Module]:
    """Return one block per entry of `widths`, its input channel count. Each upsamples by 2."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise([*widths, output_channels]):
        convolution = nn.ConvTranspose2d(in_channels, out_channels, 4, 2, 1, bias=False)
        # Activations are small, so the default initial variance of 1 would dominate for 100 steps.
        norm = nn.BatchNorm2d(in_channels, momentum=0.25)
        norm.get_buffer("running_var").zero_()
        layers += [norm, nn.ReLU(inplace=True), convolution]
    return layers


def build_downsampling_layers(
    channels: int, widths: list[int], use_spectral_norm: bool
) -> list[nn.Module]:
    """Return discriminator layers for images in 0..1.

    Args:
        channels: The channel count of the images.
        widths: The output channel count of each stride-2 convolution.
        use_spectral_norm: Replaces batch norm, so that no layer depends on the batch.
    """
    layers: list[nn.Module] = [ToSignedRange()]
    for index, (in_channels, out_channels) in enumerate(pairwise([channels, *widths])):
        convolution = nn.Conv2d(in_channels, out_channels, 4, 2, 1, bias=use_spectral_norm)
        layers.append(spectral_norm(convolution) if use_spectral_norm else convolution)
        if index > 0 and not use_spectral_norm:
            layers.append(nn.BatchNorm2d(out_channels))
        layers.append(nn.LeakyReLU(0.2, inplace=True))
    return layers


class NetworkShape(NamedTuple):
    """The dimensions that a generator and its discriminator have in common."""

    channels: int
    # The side of the square images, in pixels.
    size: int
    class_count: int
    # The channel count of the highest-resolution hidden layer.
    width: int
    # The number of upsampling layers in the generator and downsampling layers in the discriminator.
    depth: int

    @property
    def widths(self) -> list[int]:
        """The channel counts of the hidden layers, from fine to coarse."""
        return [self.width * 2 ** min(level, 3) for level in range(self.depth)]


class LatentCodes(NamedTuple):
    """The inputs that fully determine N generated images."""

    # (N, NOISE_SIZE), uniform in -1..1.
    noise: Tensor
    # (N,) class indices.
    labels: Tensor
    # (N,), uniform in 0..1: selects the mixture component of each image.
    component_draws: Tensor

    @classmethod
    def from_labels(cls, labels: Tensor, rng: torch.Generator) -> Self:
        """Sample codes with the CPU generator `rng`, and move them to the device of `labels`."""
        uniform = torch.rand(len(labels), NOISE_SIZE + 1, generator=rng)
        uniform = copy_to_device(uniform, labels.device)
        return cls(uniform[:, 1:] * 2 - 1, labels, uniform[:, 0])


class Generator(nn.Module):
    """Maps noise (N, NOISE_SIZE) and labels (N,) to images (N, C, size, size) in 0..1."""

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self._shape, self._initial_size = shape, math.ceil(shape.size / 2**shape.depth)
        feature_count = shape.widths[-1] * self._initial_size**2
        self.project = nn.Linear(NOISE_SIZE + shape.class_count, feature_count, bias=False)
        self.layers = nn.Sequential(*build_upsampling_layers(shape.widths[::-1], shape.channels))

    def forward(self, noise: Tensor, labels: Tensor) -> Tensor:
        class_count, size = self._shape.class_count, self._shape.size
        # Scale the label to the expected norm of the noise, so that the network does not ignore it.
        one_hot_labels = functional.one_hot(labels, class_count) * math.sqrt(NOISE_SIZE / 3)
        features = self.project(torch.cat([noise, one_hot_labels * (class_count > 1)], 1))
        features = features.view(len(noise), self._initial_size, self._initial_size, -1)
        return (self.layers(features.permute(0, 3, 1, 2))[..., :size, :size].tanh() + 1) / 2


class Discriminator(nn.Module):
    """Has one logit per class, and returns that of each image's label (N,)."""

    def __init__(self, shape: NetworkShape, use_spectral_norm: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *build_downsampling_layers(shape.channels, shape.widths, use_spectral_norm)
        )
        feature_count = shape.widths[-1] * (shape.size >> shape.depth) ** 2
        self.head = nn.Linear(feature_count, shape.class_count)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        logits = self.head(self.layers(images).permute(0, 2, 3, 1).flatten(1))
        return logits.gather(1, labels[:, None])[:, 0]


class GeneratorMixture(nn.Module):
    """A weighted mixture of one or more generators. Initially the first has all the weight."""

    def __init__(self, components: Iterable[nn.Module]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(components)
        self.register_buffer(_MIXTURE_WEIGHTS_KEY, torch.eye(len(self.parts))[0].clone())

    @property
    def mixture_weights(self) -> Tensor:
        """The sampling weight of each component. Modify it in place."""
        return self.get_buffer(_MIXTURE_WEIGHTS_KEY)

    @torch.no_grad()
    def forward(self, codes: LatentCodes) -> Tensor:
        """Return one image per code, in the order and on the device of `codes`."""
        weights = self.mixture_weights
        noise, labels, component_draws = (tensor.to(weights.device) for tensor in codes)
        cumulative_weights = weights.cumsum(0)
        component_indices = torch.bucketize(
            component_draws * cumulative_weights[-1], cumulative_weights[:-1]
        )
        batches = [
            self.parts[index](noise[rows], labels[rows])
            for index in component_indices.unique().tolist()
            for rows in (component_indices == index).nonzero()[:, 0].split(_SAMPLING_BATCH_SIZE)
        ]
        original_order = component_indices.argsort(stable=True).argsort()
        return torch.cat(batches)[original_order].to(codes.noise.device)

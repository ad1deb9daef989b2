"""Frozen feature extractors, and the network that decodes their feature maps to images."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Self, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.nets.dcgan import build_upsampling_layers
from ganbound.nets.layers import compute_edge_energy, convert_channels
from ganbound.nets.memory_format import enforce_batch_norm_format, select_memory_format
from ganbound.nets.pretrained import Backbone
from ganbound.nets.translator import Translator

type FeatureFunction = Callable[[Tensor], Tensor]

# The name of the built-in extractor, which requires no download.
EDGE_FEATURES = "edges"

_EDGE_SCALE_COUNT = 3


class FeatureExtractor:
    """Maps images (N, C, H, W) in 0..1 to feature maps.

    It is not an `nn.Module`, so it is never trained, averaged or stored with its owner.

    Args:
        features: `EDGE_FEATURES`, the name or directory of a `Backbone`, or a callable.
        channels: The channel count that images are converted to before `features` is applied.
    """

    def __init__(self, features: str | FeatureFunction, channels: int) -> None:
        self._features, self._channels = features, channels
        self._function_by_device: dict[torch.device, FeatureFunction] = {}

    def __call__(self, images: Tensor) -> Tensor:
        if (device := images.device) not in self._function_by_device:
            self._function_by_device[device] = self._load_function(device)
        return self._function_by_device[device](convert_channels(images, self._channels))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _load_function(self, device: torch.device) -> FeatureFunction:
        features = self._features
        if features == EDGE_FEATURES:
            return extract_edge_features
        if isinstance(features, str):
            return _load_backbone(features, device)
        if isinstance(features, nn.Module):
            return _freeze_network(copy.deepcopy(features), device)
        return features


@cache
def _load_backbone(name: str, device: torch.device) -> nn.Module:
    return _freeze_network(Backbone(name), device)


def _freeze_network(network: nn.Module, device: torch.device) -> nn.Module:
    enforce_batch_norm_format(network, select_memory_format(device))
    return network.to(device).eval().requires_grad_(False)


def extract_edge_features(images: Tensor) -> Tensor:
    """Return edge magnitudes at three scales (N, 3, H / 4, W / 4), normalized for contrast."""
    edge_maps = []
    for scale in range(_EDGE_SCALE_COUNT):
        downsampled = functional.avg_pool2d(images, 2**scale)
        padded = functional.pad(downsampled, (0, 1, 0, 1), "replicate")
        magnitudes = (compute_edge_energy(padded) + 1e-6).sqrt()
        edge_maps.append(functional.avg_pool2d(magnitudes, 2 ** (_EDGE_SCALE_COUNT - 1 - scale)))
    return functional.instance_norm(torch.cat(edge_maps, 1))


class FeatureDecoder(Translator):
    """DTN's g ∘ f, whose output depends on the input only through the extractor f.

    Args:
        features: The extractor f.
        input_channels: The channel count of the inputs.
        output_channels: The channel count of the outputs.
        width: The channel count of the last hidden layer.
        depth: The number of upsampling layers.
    """

    def __init__(
        self,
        features: FeatureExtractor,
        input_channels: int,
        output_channels: int,
        width: int,
        depth: int,
    ) -> None:
        super().__init__()
        self.features = features
        self._upsampling_factor = 2**depth
        self.stride = max(16, self._upsampling_factor)
        with torch.no_grad():
            feature_channels = features(torch.zeros(1, input_channels, 32, 32)).shape[1]
        widths = [width * 2**level for level in reversed(range(depth))]
        self.decoder = nn.Sequential(
            nn.Conv2d(feature_channels, widths[0], 3, 1, 1),
            *build_upsampling_layers(widths, output_channels),
        )

    @override
    def translate(self, images: Tensor) -> Tensor:
        feature_shape = [length // self._upsampling_factor for length in images.shape[2:]]
        feature_maps = functional.interpolate(self.features(images), feature_shape, mode="bilinear")
        return (self.decoder(feature_maps).tanh() + 1) / 2

"""The DiscoGAN networks, as the paper uses them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import override

from torch import Tensor, nn
from torch.nn import functional

from ganbound.nets.translator import Translator

_DOWNSAMPLING_LAYER_COUNT = 4
_LATENT_CHANNELS = 100
_HEAD_SIZE = 4
# Relative to the first layer: the four downsampling layers, then the layers of depths 6 to 8.
_WIDTH_MULTIPLIERS = (1, 2, 4, 8, 16, 24, 28)


def _get_convolution_geometry(layer_index: int) -> tuple[int, int, int]:
    """Return kernel size, stride and padding. The fifth layer reduces a 4x4 map to 1x1."""
    if layer_index < _DOWNSAMPLING_LAYER_COUNT:
        return 4, 2, 1
    return (4 if layer_index == _DOWNSAMPLING_LAYER_COUNT else 1), 1, 0


def _build_encoder(channel_counts: list[int]) -> nn.Sequential:
    return nn.Sequential(
        *(
            nn.Sequential(
                nn.Conv2d(in_channels, out_channels, *_get_convolution_geometry(index), bias=False),
                nn.BatchNorm2d(out_channels) if index else nn.Identity(),
                nn.LeakyReLU(0.2, inplace=True),
            )
            for index, (in_channels, out_channels) in enumerate(pairwise(channel_counts))
        )
    )


def initialize_as_published[Network: nn.Module](network: Network) -> Network:
    """Apply the defaults of PyTorch 0.3, which the authors' code uses, and return `network`."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight)
        elif isinstance(module, nn.ConvTranspose2d):
            limit = (module.in_channels * module.weight[0, 0].numel()) ** -0.5
            nn.init.uniform_(module.weight, -limit, limit)
    return network


@contextmanager
def use_batch_statistics(network: nn.Module) -> Iterator[None]:
    """Make batch normalization use the statistics of its input, and not update its running ones."""
    layers = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    modes = [(layer.training, layer.track_running_stats) for layer in layers]
    for layer in layers:
        layer.training, layer.track_running_stats = True, False
    try:
        yield
    finally:
        for layer, mode in zip(layers, modes, strict=True):
            layer.training, layer.track_running_stats = mode


class EncoderDecoder(Translator):
    """An encoder of `depth` (1 to 8) layers, the first with `width` channels, and its mirror."""

    def __init__(self, input_channels: int, output_channels: int, depth: int, width: int) -> None:
        super().__init__()
        widths = [width * multiplier for multiplier in _WIDTH_MULTIPLIERS[:depth]]
        self.stride = 2**depth
        if depth > _DOWNSAMPLING_LAYER_COUNT:
            widths = [*widths[: depth - 1], _LATENT_CHANNELS]
            self.stride = 64
        self.encoder = _build_encoder([input_channels, *widths])
        self.decoder = nn.Sequential()
        channel_pairs = list(enumerate(pairwise([output_channels, *widths])))
        for index, (out_channels, in_channels) in reversed(channel_pairs):
            geometry = _get_convolution_geometry(index)
            self.decoder.append(
                nn.ConvTranspose2d(in_channels, out_channels, *geometry, bias=False)
            )
            self.decoder.extend(
                [nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)] if index else [nn.Sigmoid()]
            )

    @override
    def translate(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))


class FeatureDiscriminator(nn.Module):
    """Returns its logits, and the feature maps for the generator's feature matching loss.

    Both are invariant to a positive factor on the batch: no layer has a bias before the first
    batch normalization. So it cannot distinguish a gray background from a white one.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        multipliers = _WIDTH_MULTIPLIERS[:_DOWNSAMPLING_LAYER_COUNT]
        widths = [width * multiplier for multiplier in multipliers]
        self.layers = _build_encoder([channels, *widths])
        self.head = nn.Conv2d(widths[-1], 1, _HEAD_SIZE, bias=False)

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        feature_maps = [images]
        for layer in self.layers:
            feature_maps.append(layer(feature_maps[-1]))
        # Images below 64 px give a map that is smaller than the head's kernel.
        padding = [max(0, _HEAD_SIZE - length) for length in feature_maps[-1].shape[2:]]
        head_input = functional.pad(feature_maps[-1], (0, padding[1], 0, padding[0]))
        return self.head(head_input), feature_maps[2:]

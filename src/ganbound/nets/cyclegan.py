"""The CycleGAN and CUT networks. Layer indices match the keys of their published checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.images.device_transfer import copy_to_device
from ganbound.nets.layers import InstanceNorm, ToSignedRange
from ganbound.nets.translator import Translator
from ganbound.nets.winograd import WinogradConv2d

NormType = Literal["instance", "affine_instance", "batch", "none"]


class _AffineInstanceNorm(InstanceNorm):
    """Equivalent to `nn.BatchNorm2d` in training mode on batches of one image."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    @override
    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features) * self.weight[:, None, None] + self.bias[:, None, None]


_NORM_LAYERS: dict[NormType, Callable[[int], nn.Module]] = {
    "instance": InstanceNorm,
    "affine_instance": _AffineInstanceNorm,
    "batch": nn.BatchNorm2d,
    "none": nn.Identity,
}


@dataclass(frozen=True)
class Architecture:
    """The hyperparameters of a `ResnetGenerator` or a `UnetGenerator`."""

    input_channels: int
    output_channels: int
    # The number of channels after the first convolution.
    width: int
    # The number of residual blocks of a ResNet, or of downsampling layers of a U-Net.
    depth: int
    norm: NormType
    dropout: bool = False
    antialias_downsampling: bool = False
    antialias_upsampling: bool = False
    # The last layer of a network that works from 0 to 1. None for tanh and -1 to 1.
    unit_activation: Literal["sigmoid", "tanh"] | None = None
    # These describe variants of the ResNet. It halves the size `scale_count` times.
    scale_count: int = 2
    # Of the convolutions that halve the size, and of those that double it.
    kernel_sizes: tuple[int, int] = (3, 3)
    # Set if interpolation and a convolution replace each transposed convolution.
    interpolation: Literal["nearest", "bilinear"] | None = None
    upsampling_padding: Literal["zeros", "reflect"] = "zeros"

    @property
    def has_bias(self) -> bool:
        return self.norm == "instance"

    def create_output_activation(self) -> nn.Module:
        return nn.Sigmoid() if self.unit_activation == "sigmoid" else nn.Tanh()


class _Generator(Translator):
    """Wraps a `model` whose inputs and outputs are in -1..1, unless it has a `unit_activation`."""

    model: nn.Module

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    @override
    def translate(self, images: Tensor) -> Tensor:
        if self.architecture.unit_activation:
            return self.model(images)
        return (self.model(images * 2 - 1) + 1) / 2


class ResnetGenerator(_Generator):
    model: nn.Sequential

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width, bias = architecture.width, architecture.has_bias
        self.stride = 2**architecture.scale_count
        widths = [width * 2**level for level in range(architecture.scale_count)]
        down_size, up_size = architecture.kernel_sizes
        # Bilinear is equivalent to CUT's transposed convolution with the filter (1, 3, 3, 1).
        mode = "bilinear" if architecture.antialias_upsampling else architecture.interpolation

        def build_block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
            norm = _NORM_LAYERS[architecture.norm](convolution.out_channels)
            return [convolution, norm, nn.ReLU(inplace=True)]

        layers: list[nn.Module] = [nn.ReflectionPad2d(3)]
        layers += build_block(nn.Conv2d(architecture.input_channels, width, 7, bias=bias))
        for channels in widths:
            if architecture.antialias_downsampling:
                layers += build_block(nn.Conv2d(channels, 2 * channels, 3, 1, 1, bias=bias))
                layers.append(_BlurPool())
            else:
                layers += build_block(
                    nn.Conv2d(channels, 2 * channels, down_size, 2, (down_size - 1) // 2, bias=bias)
                )
        layers += [ResidualBlock(2 * widths[-1], architecture) for _ in range(architecture.depth)]
        for channels in reversed(widths):
            shape, padding = (2 * channels, channels, up_size), (up_size - 1) // 2
            if mode:
                layers.append(nn.Upsample(scale_factor=2, mode=mode))
                padding_mode = architecture.upsampling_padding
                layers += build_block(
                    nn.Conv2d(*shape, 1, padding, bias=bias, padding_mode=padding_mode)
                )
            else:
                layers += build_block(
                    nn.ConvTranspose2d(*shape, 2, padding, up_size % 2, bias=bias)
                )
        layers.append(nn.ReflectionPad2d(3))
        layers.append(nn.Conv2d(width, architecture.output_channels, 7))
        layers.append(architecture.create_output_activation())
        self.model = nn.Sequential(*layers)

    def extract_features(self, images: Tensor, layer_indices: list[int]) -> list[Tensor]:
        """Return the outputs at the ascending `layer_indices`. Later layers are not run."""
        features, feature_maps = images * 2 - 1, []
        for index, layer in enumerate([*self.model][: layer_indices[-1] + 1]):
            features = layer(features)
            if index in layer_indices:
                feature_maps.append(features)
        return feature_maps


class ResidualBlock(nn.Module):
    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__()

        def build_convolution_layers() -> list[nn.Module]:
            convolution = WinogradConv2d(width, architecture.has_bias)
            return [nn.ReflectionPad2d(1), convolution, _NORM_LAYERS[architecture.norm](width)]

        layers = [*build_convolution_layers(), nn.ReLU(inplace=True)]
        if architecture.dropout:
            layers.append(nn.Dropout())
        self.conv_block = nn.Sequential(*layers, *build_convolution_layers())

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv_block(features)


class _BlurPool(nn.Module):
    """Antialiased downsampling by 2 with a binomial filter (Zhang 2019)."""

    def forward(self, features: Tensor) -> Tensor:
        kernel = torch.tensor([0.25, 0.5, 0.25], dtype=features.dtype)
        kernel = copy_to_device(kernel, features.device)
        channels = features.shape[1]
        padded_features = functional.pad(features, (1, 1, 1, 1), "reflect")
        filters = kernel.outer(kernel).repeat(channels, 1, 1, 1)
        return functional.conv2d(padded_features, filters, stride=2, groups=channels)


class PatchGAN(nn.Sequential):
    """Returns one logit per 70x70 patch. `antialias` downsamples with blur pooling, as CUT does."""

    def __init__(self, channels: int, width: int, antialias: bool = False) -> None:
        super().__init__(ToSignedRange())
        for index in range(4):
            is_downsampling, output_channels = index < 3, width * 2**index
            stride = 2 if is_downsampling and not antialias else 1
            self.append(nn.Conv2d(channels, output_channels, 4, stride, 1))
            if index > 0:
                self.append(InstanceNorm(output_channels))
            self.append(nn.LeakyReLU(0.2, inplace=True))
            if is_downsampling and antialias:
                self.append(_BlurPool())
            channels = output_channels
        self.append(nn.Conv2d(channels, 1, 4, 1, 1))


class UnetGenerator(_Generator):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.stride = 2**architecture.depth
        self.model = _UnetBlock(architecture, 0)


class _UnetBlock(nn.Module):
    """One resolution `level`, where 0 is the outermost. It contains all deeper levels."""

    def __init__(self, architecture: Architecture, level: int) -> None:
        super().__init__()
        norm_layer, bias = _NORM_LAYERS[architecture.norm], architecture.has_bias
        inner_channels = architecture.width * min(8, 2**level)
        outer_channels = architecture.width * min(8, 2**level // 2)
        self._is_outermost, is_innermost = level == 0, level == architecture.depth - 1
        input_channels = architecture.input_channels if self._is_outermost else outer_channels
        downsample = nn.Conv2d(input_channels, inner_channels, 4, 2, 1, bias=bias)
        inner_layers: list[nn.Module] = (
            [] if is_innermost else [_UnetBlock(architecture, level + 1)]
        )
        upsample_channels = inner_channels if is_innermost else 2 * inner_channels
        if self._is_outermost:
            upsample = nn.ConvTranspose2d(upsample_channels, architecture.output_channels, 4, 2, 1)
            activation = architecture.create_output_activation()
            self.model = nn.Sequential(downsample, *inner_layers, nn.ReLU(), upsample, activation)
        else:
            upsample = nn.ConvTranspose2d(upsample_channels, outer_channels, 4, 2, 1, bias=bias)
            if not is_innermost:
                inner_layers.insert(0, norm_layer(inner_channels))
            self.model = nn.Sequential(
                nn.LeakyReLU(0.2),
                downsample,
                *inner_layers,
                nn.ReLU(),
                upsample,
                norm_layer(outer_channels),
            )

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.model(features)
        return outputs if self._is_outermost else torch.cat([features, outputs], 1)

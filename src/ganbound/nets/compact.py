"""The GANs' default networks: small, fully convolutional, and without batch statistics."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from ganbound.images.domain import Domain
from ganbound.nets.translator import Translator
from ganbound.nets.unet import LEAKY_RELU_SLOPE, apply_activation, build_residual_blocks

# Added to an image's variance, so that the noise of a flat image is not amplified.
_VARIANCE_EPSILON = 0.003
_INITIAL_SHORTCUT_GAIN = 0.3
_OUT_OF_RANGE_SLOPE = 0.1


class Standardize(nn.Module):
    """Scales images to zero mean and unit standard deviation over their domain."""

    mean: Tensor

    def __init__(self, domain: Domain) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(domain.mean).view(-1, 1, 1), persistent=False)
        self.std = domain.spread

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def invert_transform(self, images: Tensor) -> Tensor:
        return images * self.std + self.mean


class ResidualTranslator(Translator):
    """Residual blocks at the lowest resolution, and a linear shortcut at full resolution.

    Args:
        source: The domain of the inputs.
        target: The domain of the outputs.
        depth: The number of residual blocks.
        width: The number of channels in each hidden layer.
        polarity: The initial sign of the shortcut: 1 maps bright to bright, -1 bright to dark.
            Many domain pairs allow both mappings, and training rarely switches between them.
        downsample_count: The number of stride-2 convolutions, at least 2.
    """

    def __init__(
        self,
        source: Domain,
        target: Domain,
        depth: int,
        width: int,
        polarity: int = 1,
        downsample_count: int = 2,
    ) -> None:
        super().__init__()
        self.stride = 2**downsample_count
        self.source_scale, self.target_scale = Standardize(source), Standardize(target)
        self.stem = nn.Conv2d(2 * source.channels, width, 4, 2, 1, padding_mode="replicate")
        self.down = nn.Conv2d(width, width, 4, 2, 1)
        inner_levels = range(downsample_count - 2)
        self.inner_down = nn.ModuleList(nn.Conv2d(width, width, 4, 2, 1) for _ in inner_levels)
        self.inner_up = nn.ModuleList(
            nn.ConvTranspose2d(width, width, 4, 2, 1) for _ in inner_levels
        )
        self.blocks = build_residual_blocks(width, depth)
        self.up = nn.ConvTranspose2d(width, width, 4, 2, 1)
        self.head = nn.Conv2d(width, 4 * target.channels, 3, padding=1)
        self.shortcut = nn.Parameter(
            torch.full((target.channels,), polarity * _INITIAL_SHORTCUT_GAIN)
        )
        with torch.no_grad():
            for parameter in self.head.parameters():
                parameter.mul_(0.1)

    @override
    def translate(self, images: Tensor) -> Tensor:
        return self.decode_features(*self.encode_images(images))

    def encode_images(self, images: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """Return the feature maps, from fine to coarse, and the input of the shortcut."""
        images = self.source_scale(images)
        # Exposure varies between images, so the network also receives each at unit contrast.
        normalized_images = normalize_contrast(images)
        stem_features = apply_activation(self.stem(torch.cat([images, normalized_images], 1)))
        features, skip_features = apply_activation(self.down(stem_features)), []
        for layer in self.inner_down:
            skip_features.append(features)
            features = apply_activation(layer(features))
        for block in self.blocks:
            features = features + block(features)
        return [stem_features, *skip_features, features], normalized_images

    def decode_features(
        self, feature_maps: list[Tensor], shortcut_input: Tensor | None = None
    ) -> Tensor:
        """Decode the result of `encode_images`. `shortcut_input=None` disables the shortcut."""
        stem_features, *skip_features, features = feature_maps
        for layer in self.inner_up:
            features = apply_activation(skip_features.pop() + layer(features))
        features = apply_activation(stem_features + self.up(features))
        outputs = functional.pixel_shuffle(self.head(features), 2)
        if shortcut_input is not None:
            if shortcut_input.shape[1] != outputs.shape[1]:
                shortcut_input = shortcut_input.mean(1, keepdim=True)
            outputs = outputs + self.shortcut.view(-1, 1, 1) * shortcut_input
        outputs = self.target_scale.invert_transform(outputs)
        # A leaky clamp reaches 0 and 1 exactly, unlike a sigmoid, and keeps a nonzero gradient.
        return torch.lerp(outputs.clamp(0, 1), outputs, _OUT_OF_RANGE_SLOPE)


class PatchDiscriminator(nn.Sequential):
    """Returns logits (N, class_count, H / 4, W / 4), with a receptive field of 18 pixels."""

    def __init__(self, domain: Domain, width: int, class_count: int = 1) -> None:
        super().__init__(
            Standardize(domain),
            spectral_norm(nn.Conv2d(domain.channels, width, 4, 2, 1)),
            nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True),
            spectral_norm(nn.Conv2d(width, 2 * width, 4, 2, 1)),
            nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True),
            nn.Conv2d(2 * width, class_count, 3, padding=1),
        )


def normalize_contrast(images: Tensor) -> Tensor:
    """Give each of the standardized `images` (N, C, H, W) zero mean and about unit variance."""
    centered = images - images.mean((1, 2, 3), keepdim=True)
    return centered * (centered.square().mean((1, 2, 3), keepdim=True) + _VARIANCE_EPSILON).rsqrt()

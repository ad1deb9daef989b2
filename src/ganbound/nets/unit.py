"""The UNIT networks (Liu, Breuel and Kautz 2017), as published."""

from itertools import pairwise
from typing import override

from torch import Tensor, nn

from ganbound.nets.cyclegan import Architecture, ResidualBlock
from ganbound.nets.layers import ToSignedRange
from ganbound.nets.translator import Translator

_DISCRIMINATOR_LAYER_COUNT = 6


class LatentTranslator(Translator):
    """The encoder of one domain and the decoder of the other. Both directions share `blocks`.

    Args:
        input_channels: The channel count of the inputs.
        output_channels: The channel count of the outputs.
        width: The channel count after the first convolution.
        depth: The number of unshared residual blocks in each of the encoder and the decoder.
        downsample_count: The number of stride-2 convolutions.
    """

    def __init__(
        self,
        input_channels: int,
        output_channels: int,
        width: int,
        depth: int,
        downsample_count: int,
    ) -> None:
        super().__init__()
        self.stride = 2**downsample_count
        widths = [width * 2**level for level in range(downsample_count + 1)]
        architecture = Architecture(input_channels, output_channels, width, depth, "instance")

        def build_residual_blocks(block_count: int) -> list[nn.Module]:
            return [ResidualBlock(widths[-1], architecture) for _ in range(block_count)]

        self.encoder = nn.Sequential(
            ToSignedRange(), nn.Conv2d(input_channels, width, 7, 1, 3), nn.LeakyReLU()
        )
        self.blocks = nn.ModuleList(build_residual_blocks(2))
        self.decoder = nn.Sequential(*build_residual_blocks(depth))
        for in_channels, out_channels in pairwise(widths):
            self.encoder.extend([nn.Conv2d(in_channels, out_channels, 3, 2, 1), nn.LeakyReLU()])
        for in_channels, out_channels in pairwise(reversed(widths)):
            self.decoder.extend(
                [nn.ConvTranspose2d(in_channels, out_channels, 3, 2, 1, 1), nn.LeakyReLU()]
            )
        self.encoder.extend(build_residual_blocks(depth))
        self.decoder.extend([nn.Conv2d(width, output_channels, 1), nn.Tanh()])

    @override
    def translate(self, images: Tensor) -> Tensor:
        return self.decode_features(*self.encode_images(images))

    def encode_images(self, images: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """Match the signature of `ResidualTranslator`, with one feature map and no shortcut."""
        return [self.blocks[0](self.encoder(images))], None

    def decode_features(
        self, feature_maps: list[Tensor], shortcut_input: Tensor | None = None
    ) -> Tensor:
        return (self.decoder(self.blocks[1](feature_maps[0])) + 1) / 2


class StridedDiscriminator(nn.Sequential):
    """Returns logits (N, 1, H / 64, W / 64) for images in 0..1."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(ToSignedRange())
        widths = [width * 2**index for index in range(_DISCRIMINATOR_LAYER_COUNT)]
        for in_channels, out_channels in pairwise([channels, *widths]):
            self.extend([nn.Conv2d(in_channels, out_channels, 3, 2, 1), nn.LeakyReLU(inplace=True)])
        self.append(nn.Conv2d(widths[-1], 1, 1))

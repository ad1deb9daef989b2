"""The networks that keep an image's content, and correct its exposure, tones and fine detail."""

from typing import override

import torch
from torch import Tensor, nn

from ganbound.images.domain import Domain
from ganbound.nets.compact import Standardize
from ganbound.nets.tone_map import TONE_TABLE_SIZE, ToneMap
from ganbound.nets.translator import Translator
from ganbound.nets.unet import UNet, list_detail_widths


class Restorer(Translator):
    """A tone map, and a network that adds a correction to its result."""

    def __init__(self, target: Domain, depth: int, width: int, downsample_count: int) -> None:
        super().__init__()
        self.stride = 2**downsample_count
        self.tone_map = ToneMap(torch.zeros(2), torch.zeros(target.channels, TONE_TABLE_SIZE))
        self.target_scale = Standardize(target)
        widths = list_detail_widths(width, downsample_count)
        head = nn.Conv2d(widths[0], 4 * target.channels, 3, padding=1)
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
        self.network = nn.Sequential(UNet(target.channels, widths, depth), head, nn.PixelShuffle(2))

    @override
    def translate(self, images: Tensor) -> Tensor:
        return self.correct_details(self.tone_map(images))

    def correct_details(self, images: Tensor) -> Tensor:
        """`images` (N, C, H, W) have the target's tones."""
        return images + self.target_scale.std * self.network(self.target_scale(images))

"""The simplest mapping between two sets: it changes each pixel's value, and moves nothing."""

import torch
from torch import Tensor, nn

from ganbound.nets.layers import convert_channels

# Every 8-bit value falls exactly on an entry.
TONE_TABLE_SIZE = 16 * 255 + 1

_MIN_BRIGHTNESS = 1 / 255


class ToneMap(nn.Module):
    """A gain for each image, then a curve for each channel.

    Attributes:
        exposure: The arguments of `normalize_exposure`.
        table: The curves' values (target channels, TONE_TABLE_SIZE), over 0..1.
    """

    exposure: Tensor
    table: Tensor

    def __init__(self, exposure: Tensor, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("exposure", exposure)
        self.register_buffer("table", table)

    def forward(self, images: Tensor) -> Tensor:
        exposed = normalize_exposure(convert_channels(images, len(self.table)), self.exposure)
        positions = exposed * (TONE_TABLE_SIZE - 1)
        lower = positions.floor().clamp(max=TONE_TABLE_SIZE - 2)
        offsets = torch.arange(len(self.table), device=images.device) * TONE_TABLE_SIZE
        indices, values = lower.long() + offsets[:, None, None], self.table.flatten()
        return values[indices].lerp(values[indices + 1], positions - lower)


def compute_log_brightness(images: Tensor) -> Tensor:
    """Return (N, 1, 1, 1) for `images` (N, ., ., .) in 0..1."""
    return (images.mean((1, 2, 3), keepdim=True).clamp(min=0) + _MIN_BRIGHTNESS).log()


def normalize_exposure(images: Tensor, exposure: Tensor) -> Tensor:
    """Move each image's log brightness towards `exposure[0]`, by the fraction `exposure[1]`."""
    gains = (exposure[1] * (exposure[0] - compute_log_brightness(images))).exp()
    return (images * gains).clamp(0, 1)

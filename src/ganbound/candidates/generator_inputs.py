"""The input that the test-time data loader of CycleGAN or CUT gives a generator."""

from dataclasses import dataclass, field
from typing import override

import numpy as np
from PIL import Image

from ganbound.candidates.translations import ModelInputSpec
from ganbound.formats.pixels import Pixels
from ganbound.images.channels import convert_pixel_channels
from ganbound.images.domain import Domain
from ganbound.schemas.candidate_spec import GeneratorOptions

_MAX_UINT16 = 65535


@dataclass(frozen=True)
class GeneratorInputSpec(ModelInputSpec):
    """Resizes with Pillow's bicubic filter: first as `options` specify, then to the stride."""

    options: GeneratorOptions = field(default_factory=GeneratorOptions)

    @override
    def compute_input_shape(self, height: int, width: int) -> tuple[int, int]:
        return super().compute_input_shape(*self._compute_scaled_shape(height, width))

    @override
    def prepare_image(self, image: Pixels, channel_count: int) -> Pixels:
        height, width = image.shape[:2]
        shapes = [
            self._compute_scaled_shape(height, width),
            self.compute_input_shape(height, width),
        ]
        image = image.clip(0, 1)
        if not self.options.is_quantized:
            converted = convert_pixel_channels(image, channel_count).astype(np.float32)
            return _resize_channels(converted, shapes)
        # The high byte, as Pillow reads 16-bit RGB. This leaves 8-bit values unchanged.
        levels = ((image * _MAX_UINT16).round().astype(np.uint16) >> 8).astype(np.uint8)
        if (levels.shape[2], channel_count) == (3, 1):
            levels = np.asarray(Image.fromarray(levels).convert("L"))[..., None]
        resized = _resize_channels(levels, shapes) / np.float32(255)
        return convert_pixel_channels(resized, channel_count)

    def _compute_scaled_shape(self, height: int, width: int) -> tuple[int, int]:
        load_size, min_height = self.options.load_size, max(1, self.options.min_height)
        match self.options.scaling:
            case "resize":
                return self.options.load_height or load_size, load_size
            case "scale_width":
                return int(max(load_size * height / width, min_height)), load_size
            case "scale_shortside":
                scale = max(1, load_size / min(height, width))
                return round(height * scale), round(width * scale)
            case _:
                return height, width


def is_8_bit_compatible(domain: Domain) -> bool:
    """Return whether the projects' 8-bit loaders span the range of `domain`.

    Pillow reads the high byte of 16-bit RGB, and clips 16-bit grayscale to 255.
    """
    if domain.low != 0 or domain.dtype not in ("uint8", "uint16"):
        return False
    is_rgb = (domain.stored_channels or domain.channels) == 3
    return domain.high == (_MAX_UINT16 if is_rgb and domain.dtype == "uint16" else 255)


def _resize_channels(pixels: Pixels, shapes: list[tuple[int, int]]) -> Pixels:
    """Resize uint8 or float32 `pixels` (H, W, C) to each (height, width) of `shapes` in turn."""
    channels = [Image.fromarray(channel) for channel in np.moveaxis(pixels, 2, 0)]
    for height, width in shapes:
        channels = [image.resize((width, height), Image.Resampling.BICUBIC) for image in channels]
    return np.stack([np.asarray(image) for image in channels], 2)

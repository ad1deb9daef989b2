"""Proxies for an `ImageSet` in another process or on a GPU.

They return the same crops as the original. They support training only: they have its layout, but
no source, checksums or file counts, and are not context managers.
"""

from collections.abc import Iterable
from typing import override

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ganbound.formats.pixels import Pixels
from ganbound.images.device_transfer import copy_to_device
from ganbound.images.image_set import ImageSet, ImageSetLayout


class MemoryMappedImageSet(ImageSet):
    """Reads `pixels`, the result of `ImageSet.to_memmap` or a copy of it."""

    def __init__(self, layout: ImageSetLayout, pixels: NDArray[np.uint8]) -> None:
        self.size, self.domain, self.names, self._locations = layout
        self._buffer = np.asarray(pixels)

    @override
    def _read_bytes(self, offset: int, byte_count: int) -> Pixels:
        return self._buffer[offset : offset + byte_count]


class DeviceImageSet(ImageSet):
    """Caches each image of `images` on `device` at its first use, up to `max_bytes` in total."""

    def __init__(self, images: ImageSet, device: torch.device, max_bytes: int) -> None:
        self.size, self.domain, self.names, self._locations = images.layout
        self._host_images, self._device, self._free_bytes = images, device, max_bytes
        self._cached_images: dict[int, Tensor] = {}

    @override
    def sample_crops(
        self, indices: Iterable[int], rng: np.random.Generator, crop_size: int = 0
    ) -> Tensor:
        crops = [self._get_region(i, *self._sample_window(i, rng, crop_size)) for i in indices]
        return torch.stack(crops).permute(0, 3, 1, 2)

    def _get_region(self, index: int, rows: slice, columns: slice) -> Tensor:
        if index not in self._cached_images:
            height, width, _ = self._locations[index].shape
            required_bytes = torch.float32.itemsize * height * width * self.domain.channels
            if required_bytes > self._free_bytes:
                return self._copy_region(index, rows, columns)
            self._free_bytes -= required_bytes
            self._cached_images[index] = self._copy_region(index, slice(0, height), slice(0, width))
        return self._cached_images[index][rows, columns]

    def _copy_region(self, index: int, rows: slice, columns: slice) -> Tensor:
        pixels = self._host_images.read_region(index, rows, columns)
        return copy_to_device(torch.from_numpy(pixels), self._device)

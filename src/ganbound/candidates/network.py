"""Running a trained network on batches and on whole images."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

# Translates a batch (N, C, H, W) with values in 0..1.
type BatchMapping = Callable[[Tensor], Tensor]

_MAX_PIXELS_PER_PASS = 2**16
_GPU_LOCK = threading.Lock()


class NetworkMapping:
    """Runs a network that is in evaluation mode. Outputs are in 0..1, on the inputs' device."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._device = next(network.parameters()).device
        # Images are processed on several threads, which a GPU driver need not support.
        self._lock: AbstractContextManager[object] = (
            nullcontext() if self._device.type == "cpu" else _GPU_LOCK
        )

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        batch_size = max(1, _MAX_PIXELS_PER_PASS // images[0, 0].numel())
        with self._lock:
            outputs = [
                self._network(batch.to(self._device, memory_format=torch.channels_last))
                .clamp(0, 1)
                .to(images.device)
                for batch in images.split(batch_size)
            ]
        return torch.cat(outputs)


def is_tiled(shape: Sequence[int], size: int) -> bool:
    """Whether `map_images` cuts an image of `shape` (H, W) into tiles."""
    return max(shape) > 2 * size


def map_images(mapping: BatchMapping, images: Tensor, size: int) -> Tensor:
    """Translate whole `images` (N, C, H, W), where H and W are at least `size`.

    An image with a side above twice `size` is translated in blended tiles of `size` pixels, so
    that the network's inputs match those of training and its memory stays bounded.
    """
    if not is_tiled(images.shape[2:], size):
        return mapping(images)
    return torch.stack([_map_tiles(mapping, image, size) for image in images])


def _map_tiles(mapping: BatchMapping, image: Tensor, size: int) -> Tensor:
    height, width = image.shape[1:]
    ramp = torch.arange(1.0, size + 1)
    ramp = torch.minimum(ramp, ramp.flip(0))
    tile_weights = ramp[:, None] * ramp
    weight_sum = torch.zeros(height, width)
    weighted_sum = None
    for top in _compute_tile_offsets(height, size):
        windows = [
            (..., slice(top, top + size), slice(left, left + size))
            for left in _compute_tile_offsets(width, size)
        ]
        tiles = mapping(torch.stack([image[window] for window in windows]))
        if weighted_sum is None:
            weighted_sum = torch.zeros(tiles.shape[1], height, width)
        for window, tile in zip(windows, tiles, strict=True):
            weighted_sum[window] += tile * tile_weights
            weight_sum[window] += tile_weights
    assert weighted_sum is not None
    return weighted_sum / weight_sum


def _compute_tile_offsets(length: int, tile_size: int) -> list[int]:
    """Return offsets of tiles that cover `length` and overlap by a quarter or more."""
    return [*range(0, length - tile_size, tile_size * 3 // 4), length - tile_size]

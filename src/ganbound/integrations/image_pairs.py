"""Inputs with their outputs as flat tensors, which processes can gather whatever their sizes."""

import math
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ganbound.images.conversion import to_pixels
from ganbound.images.sources import ImageSource

# A record is two checksums, the two shapes, and then the pixels.
_HEADER_LENGTH = 8
# float32 holds integers of this many bits exactly.
_CHECKSUM_BITS = 24


class ImagePair(NamedTuple):
    # Both (C, H, W) in 0..1.
    input: Tensor
    output: Tensor


def encode_pair(pair: ImagePair) -> Tensor:
    """Return the record of `pair`, whose tensors are float32 on the CPU."""
    pixels = [image.flatten() for image in pair]
    checksums = [zlib.crc32(x.contiguous().numpy().data) % 2**_CHECKSUM_BITS for x in pixels]
    header = torch.tensor([*checksums, *pair.input.shape, *pair.output.shape], dtype=torch.float32)
    return torch.cat([header, *pixels])


def decode_pair(record: Tensor) -> ImagePair:
    shapes = _read_shapes(record)
    pixels = record[_HEADER_LENGTH:].cpu().split([*map(math.prod, shapes)])
    return ImagePair(*(x.view(shape) for x, shape in zip(pixels, shapes, strict=True)))


def select_records(tensors: Iterable[Tensor], max_count: int) -> list[Tensor]:
    """Return the distinct records of lowest checksum among `tensors`, which may be concatenations.

    This is a random sample that depends neither on the order nor on the division among processes.
    It also drops the images that a DistributedSampler repeats to fill its last batch.
    """
    records = {tuple(r[:2].tolist()): r for tensor in tensors for r in _split_records(tensor)}
    return [records[key] for key in sorted(records)[:max_count]]


def open_images(images: list[Tensor], label: str) -> ImageSource:
    """Unlike `open_source`, it does not infer the axes of `images`, each (C, H, W)."""
    names = [f"{index:06d}" for index in range(len(images))]
    return ImageSource(label, names, lambda index: to_pixels(images[index]))


def _split_records(tensor: Tensor) -> Iterator[Tensor]:
    while len(tensor):
        length = _HEADER_LENGTH + sum(map(math.prod, _read_shapes(tensor)))
        yield tensor[:length]
        tensor = tensor[length:]


def _read_shapes(record: Tensor) -> list[list[int]]:
    return record[2:_HEADER_LENGTH].long().view(2, 3).tolist()

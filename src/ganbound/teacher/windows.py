"""A fixed sample of each set, as a trained translator receives its images."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ganbound.candidates.network import is_tiled
from ganbound.images.image_set import ImageSet
from ganbound.nets.layers import make_thumbnails


class WindowSample(NamedTuple):
    images: ImageSet
    # Each row holds the arguments of `ImageSet.read_window`.
    windows: Tensor

    @classmethod
    def from_image_set(cls, images: ImageSet, max_count: int) -> Self:
        """Whole images in random order or, where they are translated in tiles, random tiles."""
        rng, size, windows = np.random.default_rng(0), images.size, []
        shapes = [location.shape[:2] for location in images.layout.locations]
        # A large image supplies several tiles, after every image has supplied one window.
        counts = np.array([math.prod(x) // size**2 if is_tiled(x, size) else 1 for x in shapes])
        order = rng.permutation(len(images))
        rounds = (order[counts[order] > repeat] for repeat in range(max_count))
        for index in islice(chain.from_iterable(x.tolist() for x in rounds), max_count):
            if is_tiled(shape := shapes[index], size):
                windows.append([index, *(rng.integers(s - size + 1) for s in shape), size, size])
            else:
                windows.append([index, 0, 0, *shape])
        return cls(images, torch.tensor(windows))

    def select_first(self, count: int) -> Self:
        return self._replace(windows=self.windows[:count])

    def iterate_images(self) -> Iterator[Tensor]:
        """Yield each window as (1, C, H, W)."""
        return (self.images.read_window(*window) for window in self.windows.tolist())

    def read_thumbnails(self, size: int) -> Tensor:
        return torch.cat([make_thumbnails(image, size) for image in self.iterate_images()])

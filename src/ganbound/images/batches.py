"""Batch images. A training batch is a pure function of the seed and the step."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import batched, groupby
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ganbound.images.device_transfer import is_accelerated
from ganbound.images.image_set import ImageSet
from ganbound.images.proxies import DeviceImageSet

# Limits the memory of an inference batch of large images.
_MAX_VALUES_PER_BATCH = 2**21
_MAX_ITEMS_PER_BATCH = 16
# The fraction of a GPU's free memory that each image set may occupy.
_DEVICE_MEMORY_FRACTION = 0.1
# Seed components that shuffle the two sets independently.
_SOURCE_STREAM, _TARGET_STREAM = 1, 2


class Batch(NamedTuple):
    """Unpaired `source` and `target` images, each (N, C, H, W) in 0..1."""

    source: Tensor
    target: Tensor
    # The index of each source image in its set.
    source_indices: Sequence[int] = ()


@dataclass(frozen=True)
class Domains:
    """The two unpaired training sets. A method that generates from noise uses one set as both."""

    source: ImageSet
    target: ImageSet
    # For a method that has a teacher: the result of `fit_teacher_data`.
    teacher_data: Mapping[str, Tensor] = field(default_factory=dict, compare=False)
    _copies_by_device: dict[torch.device, Self] = field(default_factory=dict, compare=False)

    @classmethod
    def from_image_sets(cls, *image_sets: ImageSet) -> Self:
        """Build from the one or two values of `get_sets_by_role`."""
        return cls(image_sets[0], image_sets[-1])

    def get_sets_by_role(self) -> dict[str, ImageSet]:
        """Return the distinct sets, keyed by "source" and, if there are two, "target"."""
        if self.target is self.source:
            return {"source": self.source}
        return {"source": self.source, "target": self.target}

    def to(self, device: torch.device) -> Self:
        """Return domains that yield the same batches from images cached on `device`.

        All networks on one GPU share the cache. Without acceleration, return `self`.
        """
        if not is_accelerated(device):
            return self
        if device not in self._copies_by_device:
            with torch.cuda.device(device):
                max_bytes = int(_DEVICE_MEMORY_FRACTION * torch.cuda.mem_get_info()[0])
            image_sets = self.get_sets_by_role().values()
            self._copies_by_device[device] = self.from_image_sets(
                *(DeviceImageSet(images, device, max_bytes) for images in image_sets)
            )
        return self._copies_by_device[device]

    def count_steps_per_epoch(self, batch_size: int) -> int:
        """Return the number of steps in one pass over the source images."""
        return math.ceil(len(self.source) / batch_size)

    def sample_batch(
        self,
        seed: int,
        step: int,
        batch_size: int,
        source_weights: Tensor | None = None,
        crop_size: int = 0,
    ) -> Batch:
        """Return the batch for `step`. It is stateless, so a resumed run gets the same batches.

        Args:
            seed: Determines the order of the images and the positions of the crops.
            step: The training step, from 0.
            batch_size: The number of images from each set.
            source_weights: One sampling weight for each source image. If given, source images are
                sampled with replacement; by default each appears once per epoch.
            crop_size: The side of each crop in pixels, or 0 for the set's `size`.
        """
        rng = np.random.default_rng([seed, step])

        def get_shuffled_indices(image_count: int, stream: int) -> list[int]:
            positions = range(step * batch_size, (step + 1) * batch_size)
            return [
                int(_create_permutation(seed, stream, epoch, image_count)[offset])
                for epoch, offset in (divmod(position, image_count) for position in positions)
            ]

        if source_weights is None:
            source_indices = get_shuffled_indices(len(self.source), _SOURCE_STREAM)
        else:
            weights = source_weights.double().numpy()
            probabilities = weights / weights.sum()
            source_indices = rng.choice(len(weights), batch_size, p=probabilities).tolist()
        source = self.source.sample_crops(source_indices, rng, crop_size)
        if self.target is self.source:
            return Batch(source, source, source_indices)
        target_indices = get_shuffled_indices(len(self.target), _TARGET_STREAM)
        target = self.target.sample_crops(target_indices, rng, crop_size)
        return Batch(source, target, source_indices)


def batch_by_shape[Item](
    items: Iterable[Item], get_shape: Callable[[Item], object], count_values: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Yield batches of consecutive `items` for which `get_shape` is equal.

    A batch ends when it reaches the item limit, or the sum of `count_values` reaches its limit.
    """
    for _, group in groupby(items, get_shape):
        batch, value_count = [], 0
        for item in group:
            batch.append(item)
            value_count += count_values(item)
            if value_count >= _MAX_VALUES_PER_BATCH or len(batch) == _MAX_ITEMS_PER_BATCH:
                yield batch
                batch, value_count = [], 0
        if batch:
            yield batch


def collate_rows(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[list[str], list[Tensor]]]:
    """Batch `rows` of (name, *tensors). Yield the names, and each column's stacked tensors."""
    for batch in batched(rows, _MAX_ITEMS_PER_BATCH):
        names, *columns = zip(*batch, strict=True)
        yield list(names), [torch.stack(column) for column in columns]


@lru_cache(maxsize=8)
def _create_permutation(seed: int, stream: int, epoch: int, length: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch, stream]).permutation(length)

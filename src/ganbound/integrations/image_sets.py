"""Opens the two image sets in the forms that a training loop has them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from torch.utils import data

from ganbound.candidates.input_sample import choose_names
from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.images.normalization import is_out_of_range
from ganbound.images.reader import ImageReader
from ganbound.images.sources import Images, ImageSource, open_source
from ganbound.progress import Progress

# No part of an estimator is fitted to more images of a set.
_MAX_IMAGE_COUNT = 256
# These draw from a whole Dataset. Another sampler may stand for a subset of it.
_COMPLETE_SAMPLERS = data.SequentialSampler, data.RandomSampler, data.DistributedSampler


def unwrap_loader(images: Images) -> Images:
    """Return a DataLoader or an IterableDataset as indexable images, and anything else as it is."""
    if isinstance(images, data.IterableDataset):
        return [*islice(images, _MAX_IMAGE_COUNT)]
    if not isinstance(images, data.DataLoader):
        return images
    if _is_whole_dataset(images):
        # Its order and its shard differ between processes, which must fit the same references.
        return images.dataset
    state = None if images.generator is None else images.generator.get_state()
    try:
        return [*islice(_iterate_images(images), _MAX_IMAGE_COUNT)]
    finally:
        if images.generator is not None and state is not None:
            images.generator.set_state(state)


def read_memory_subset(images: ImageSource, is_signed: bool, progress: Progress) -> ImageSource:
    """Read a subset of images in memory once, since a Dataset may augment each read differently.

    Floats from -1 to 1 are scaled to 0..1. With `is_signed`, any negative value shows that range.
    Files are returned as they are.
    """
    if images.path:
        return images
    subset = images.select_images(choose_names(images.names, _MAX_IMAGE_COUNT))
    reader = ImageReader(subset, progress)
    pixels = [x for _, x in reader.map_images(f"Reading {images.label}", subset.read_stored_image)]
    reader.check_any_used("read")
    if all(image.dtype == np.float32 for image in pixels):
        pixels = _scale_floats(pixels, is_signed)
    return replace(open_source(pixels, ""), label=images.label, load_pixels=pixels.__getitem__)


def _is_whole_dataset(loader: data.DataLoader[Any]) -> bool:
    batch_sampler = loader.batch_sampler
    return (
        loader.collate_fn is data.default_collate
        and type(batch_sampler) is data.BatchSampler
        and type(batch_sampler.sampler) in _COMPLETE_SAMPLERS
    )


def _iterate_images(batches: Iterable[Any]) -> Iterator[Any]:
    for batch in batches:
        images = batch[0] if isinstance(batch, tuple | list) else batch
        if getattr(images, "ndim", None) != 4:
            raise InputError(
                f"A DataLoader gave a batch of type {type(images).__name__} and shape "
                f"{tuple(getattr(images, 'shape', ()))}; expected images (N, C, H, W), alone or as "
                "the first item of a tuple."
            )
        yield from images


def _scale_floats(images: list[Pixels], is_signed: bool) -> list[Pixels]:
    """Return `images` in 0..1 or, if they are neither near that range nor near -1..1, unchanged."""
    has_negative_values = any(image.min() < 0 for image in images)
    if not (is_signed and has_negative_values) and not any(map(is_out_of_range, images)):
        return [image.clip(0, 1) for image in images]
    scaled = [(image + 1) / 2 for image in images]
    if has_negative_values and not any(map(is_out_of_range, scaled)):
        return [image.clip(0, 1) for image in scaled]
    return images

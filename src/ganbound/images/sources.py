"""Lazy access to images in a directory, in one tile of each file, or in memory."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from ganbound.errors import InputError
from ganbound.formats.pixels import (
    NonFiniteImageError,
    Pixels,
    UnreadableImageError,
    check_size_limits,
    is_image_array,
    to_channels_last,
)
from ganbound.formats.tiff import PageLayout
from ganbound.images.listing import (
    SUFFIXES,
    escape_unprintable,
    find_image_files,
    infer_set_axes,
    list_images,
)
from ganbound.images.paths import find_training_sets, is_path, is_same_path, parse_image_path
from ganbound.images.tiles import Tile
from ganbound.images.volumes import Volume

# A path, an array, a tensor, or any sized and indexable collection of images.
type Images = Any

# Keyed by type code, which ignores byte order. All other types are converted to float32.
_PRESERVED_DTYPES = {np.dtype(name).char: np.dtype(name) for name in ("uint8", "uint16", "int16")}


@dataclass(frozen=True)
class ImageSource:
    """An indexed collection of images that are decoded on demand.

    Attributes:
        label: Identifies the collection in messages.
        names: The relative path of each image or, in memory, its zero-padded index.
        load_pixels: Returns the unvalidated pixels (H, W, C) at an index. See `read_image`.
        path: The directory or file, or None for images in memory.
        get_volume: Returns the volume that contains the slice at an index, if any.
        location: The absolute path, with any glob and tile, that reopens exactly these images.
        files: The path of each file, if the collection is everything under `path`.
        pages: How TIFF pages were read, which also applies to images that are paired with these.
        note: What was inferred about the files' layout, for the user.
    """

    label: str
    names: list[str]
    load_pixels: Callable[[int], Pixels]
    path: Path | None = None
    get_volume: Callable[[int], Volume | None] = lambda _: None
    location: str | None = None
    files: Sequence[str] = ()
    pages: PageLayout = "slices"
    note: str = ""

    def read_image(self, index: int) -> Pixels:
        """Return the result of `read_stored_image`, with grayscale RGB reduced to one channel."""
        return reduce_grayscale(self.read_stored_image(index))

    def read_stored_image(self, index: int) -> Pixels:
        """Return image `index` (H, W, C) as uint8, uint16, int16 or finite float32.

        Raises:
            UnreadableImageError: The image is corrupt, too large, complex or not finite.
        """
        pixels = self.load_pixels(index)
        check_size_limits(*pixels.shape)
        if pixels.dtype.kind == "c":
            raise UnreadableImageError("the image has complex values")
        pixels = pixels.astype(_PRESERVED_DTYPES.get(pixels.dtype.char, np.float32), copy=False)
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise NonFiniteImageError
        return pixels

    def collect_volumes(self) -> set[Volume]:
        """Return the volumes that any of the images is a slice of."""
        return {volume for volume in map(self.get_volume, range(len(self.names))) if volume}

    def select_images(self, names: dict[str, str] | list[str]) -> Self:
        """Return the subset `names`, in that order. A dictionary maps new names to current ones."""
        index_by_name = {name: index for index, name in enumerate(self.names)}
        current_names = names.values() if isinstance(names, dict) else names
        indices = [index_by_name[name] for name in current_names]
        return type(self)(
            label=self.label,
            names=list(names),
            load_pixels=lambda index: self.load_pixels(indices[index]),
            path=self.path,
            get_volume=lambda index: self.get_volume(indices[index]),
            pages=self.pages,
            note=self.note,
        )


def reduce_grayscale(pixels: Pixels) -> Pixels:
    """Return `pixels` (H, W, C), with one channel if it is RGB whose channels are equal."""
    return pixels[..., :1] if pixels.shape[2] == 3 and _is_grayscale(pixels) else pixels


def open_source(
    images: Images, role: str, black_background: bool = False, pages: PageLayout = "slices"
) -> ImageSource:
    """List `images` without decoding them.

    Args:
        images: A path, as `ImageLocation` describes; an array, tensor, list or Dataset.
        role: Describes the images in messages, such as "source" or "mask".
        black_background: Whether transparency in files is composited on black instead of white.
        pages: The setting of that name: what the pages of a TIFF file are.
    """
    if is_path(images):
        return _open_path(os.fspath(images), black_background, pages)
    if not (hasattr(images, "__len__") and hasattr(images, "__getitem__")):
        raise InputError(
            f"The {role} images have the unsupported type {type(images).__name__}. "
            "Pass a directory, an array, a tensor or a Dataset with a length."
        )
    if len(images) == 0:
        raise InputError(f"There are no {role} images. Pass at least one.")
    shape = tuple(getattr(images, "shape", ()))
    if len(shape) == 3 and (shape[0] == 3 or shape[2] <= 4):
        raise InputError(
            f"The {role} images have shape {shape}, which may be a single color image. "
            "Pass a list of images."
        )
    names = [f"{index:06d}" for index in range(len(images))]
    return ImageSource(
        f"the {role} images", names, lambda index: _convert_item(images[index], role), pages=pages
    )


def open_domains(
    source: Images, target: Images | None, pages: PageLayout = "slices"
) -> tuple[ImageSource, ImageSource]:
    """Open the two training sets. A CycleGAN data root as `source` provides both."""
    if is_path(source) and (target is None or is_same_path(source, target)):
        if training_sets := find_training_sets(source):
            source, target = training_sets
        elif target is not None:
            raise InputError(f"SOURCE and TARGET are both {source}. Pass two different sets.")
    source_images = open_source(source, "source", pages=pages)
    if target is None:
        raise InputError(
            "TARGET is missing. Pass two sets, or a directory that contains trainA and trainB."
        )
    return source_images, open_source(target, "target", pages=pages)


def open_single_domain(
    source: Images, target: Images | None, pages: PageLayout = "slices"
) -> tuple[ImageSource, ImageSource]:
    """Open `source` as both training sets, for a method that generates images from noise."""
    is_same_set = target is source or (is_path(source) and is_same_path(source, target))
    if target is not None and not is_same_set:
        raise InputError(
            "This method generates images from noise and trains on one set. Omit TARGET."
        )
    if training_sets := find_training_sets(source):
        raise InputError(
            f"{source} contains two sets, but this method trains on one set. "
            f"Pass one of them, such as {training_sets[0]}."
        )
    images = open_source(source, "source", pages=pages)
    return images, images


def _open_path(text: str, black_background: bool, pages: PageLayout) -> ImageSource:
    location = parse_image_path(text)
    path, tile = location.path, Tile.from_text(location.tile) if location.tile else None
    if not (files := find_image_files(path, location.glob)):
        if location.glob:
            raise InputError(f"No image in {path} matches {location.glob}. Check the pattern.")
        raise InputError(
            f"{path} contains no images. Add files with one of the suffixes {', '.join(SUFFIXES)}."
        )
    axes = infer_set_axes(files)
    entries = list_images(files, path, black_background, pages, axes.channel_axis)

    def load_pixels(index: int) -> Pixels:
        pixels = entries[index].load_pixels()
        return tile.crop_pixels(pixels) if tile else pixels

    return ImageSource(
        label=escape_unprintable(text),
        names=[entry.name for entry in entries],
        load_pixels=load_pixels,
        path=path,
        # A tile of a slice has neither the geometry nor the statistics of its volume.
        get_volume=lambda index: None if tile else entries[index].volume,
        location=str(location.resolve_path()),
        files=[*files.values()],
        pages=pages,
        note=axes.description,
    )


def _is_grayscale(pixels: Pixels) -> bool:
    # Fast path: the center pixel identifies most color images.
    if len({*pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist()}) > 1:
        return False
    return all((pixels[..., 0] == pixels[..., channel]).all() for channel in (1, 2))


def _convert_item(item: Any, role: str) -> Pixels:
    """Return one item of an in-memory collection as an array (H, W, C)."""
    if isinstance(item, tuple | list):
        item = item[0]  # A Dataset's (image, label).
    if isinstance(item, torch.Tensor):
        item = item.detach().cpu()
        item = item.float() if item.is_floating_point() else item
    if not is_image_array(pixels := np.asarray(item)):
        raise InputError(
            f"One of the {role} images has shape {pixels.shape} and dtype {pixels.dtype}. "
            "Pass a sequence of images, each a numeric array with 2 or 3 dimensions."
        )
    return to_channels_last(pixels)

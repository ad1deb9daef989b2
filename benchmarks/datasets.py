"""Benchmark datasets: `NAME/{train,val}` directories of side-by-side pairs, source on the left."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ganbound.formats.codec import encode_image
from ganbound.images.matching import strip_extension
from ganbound.images.resizing import resize_pixels
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import open_source

DATASET_NAMES = ["shoes2edges", "cityscapes", "maps", "lowlight", "brain", "bags2edges", "facades"]


def split_unpaired(train_directory: Path, output_directory: Path) -> None:
    """Link disjoint random halves of `train_directory` as `output_directory/{source,target}`.

    A subdirectory, such as a scan series, stays in one half.
    """
    entries = sorted(train_directory.iterdir())
    order = np.random.default_rng(0).permutation(len(entries))
    for role, indices in zip(("source", "target"), np.array_split(order, 2), strict=True):
        directory = output_directory / role
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        for index in indices:
            (directory / entries[index].name).symlink_to(entries[index].resolve())


def load_images(location: str | Path) -> np.ndarray:
    """Return the equally sized images of `DIRECTORY[:left|:right]` as 8-bit (N, H, W, C)."""
    source = open_source(location, "images")
    return np.stack([source.load_pixels(index) for index in range(len(source.names))])


def resize_images(images: np.ndarray, size: int) -> np.ndarray:
    """Resize 8-bit `images` (N, H, W, C) as the setting `size` does, and scale them to 0..1."""
    shape = ImageSettings(size=size).get_working_shape(*images.shape[1:3])
    return np.stack([resize_pixels(image, *shape) for image in images]) / np.float32(255)


def save_images(directory: Path, names: Sequence[str], images: np.ndarray) -> Path:
    """Write `images` (N, H, W, C) in 0..1 as 8-bit PNG files, and return `directory`."""
    for name, image in zip(names, (images.clip(0, 1) * 255).round().astype(np.uint8), strict=True):
        path = directory / f"{strip_extension(name)}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_image(image)[1])
    return directory

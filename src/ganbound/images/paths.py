"""Parse and compare the paths of image sets. This module must not import PyTorch."""

import os
import re
from pathlib import Path
from typing import NamedTuple, Self, TypeGuard

from ganbound.errors import InputError
from ganbound.images.tiles import TILE_PATTERN, Tile
from ganbound.options import PathLike, to_path

# Other brackets are more often part of a name, as in `run[1]`.
_GLOB_PATTERN = re.compile(r"[*?]|\[\w-\w\]")
# The training sets of a dataset, where {} is A or B.
_DATA_ROOT_LAYOUTS = ("train{}", "train_{}", "train/{}", "train/train{}", "{}/train")


class ImageLocation(NamedTuple):
    """The parts of `PATH[/GLOB][:TILE]`."""

    path: Path
    # Selects files or directories below `path`.
    glob: str = ""
    # Such as `right` or `2of3`, for files with several panels.
    tile: str = ""

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Split `text`, whose path need not exist. An existing name is never a pattern."""
        path_text, _, tile = text.rpartition(":")
        if not (path_text and TILE_PATTERN.fullmatch(tile)):
            path_text, tile = text, ""
        path = to_path(path_text)
        for index, part in enumerate(path.parts if _GLOB_PATTERN.search(path_text) else ()):
            if {"*", "?", "["} & {*part} and not os.path.lexists(Path(*path.parts[: index + 1])):
                return cls(Path(*path.parts[:index]), "/".join(path.parts[index:]), tile)
        return cls(path, "", tile)

    def resolve_path(self) -> Self:
        return self._replace(path=self.path.resolve())

    def __str__(self) -> str:
        return f"{self.path / self.glob}:{self.tile}".removesuffix(":")


def is_path(images: object) -> TypeGuard[PathLike]:
    return isinstance(images, str | os.PathLike)


def find_training_sets(images: object) -> tuple[Path, Path] | None:
    """Return the two sets of a dataset's root, such as trainA/ and trainB/, if `images` is one."""
    if is_path(images):
        for layout in _DATA_ROOT_LAYOUTS:
            source, target = (to_path(images) / layout.format(letter) for letter in "AB")
            if source.is_dir() and target.is_dir():
                return source, target
    return None


def is_data_root(images: object) -> bool:
    return find_training_sets(images) is not None


def is_same_path(path: PathLike, other: object) -> bool:
    return is_path(other) and Path(path).resolve() == Path(other).resolve()


def parse_image_path(text: str) -> ImageLocation:
    """Split `text`. Raises InputError if the path does not exist, or the tile is out of range."""
    location = ImageLocation.from_text(text)
    if not location.path.exists():
        raise InputError(f"{location.path} does not exist. Check the path.")
    if location.tile:
        Tile.from_text(location.tile)
    return location


def get_location_path(location: str) -> Path:
    """Return the directory or file of an `ImageSource.location`, which need not exist."""
    return ImageLocation.from_text(location).path if location else Path()

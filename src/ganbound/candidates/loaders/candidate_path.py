"""A candidate argument that is a path."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from ganbound.formats.tiff import PageLayout
from ganbound.images.paths import ImageLocation, parse_image_path
from ganbound.images.sources import ImageSource, open_source
from ganbound.options import PathLike


@dataclass(frozen=True)
class CandidatePath:
    name: str
    # Absolute.
    path: Path
    # See `ImageLocation`.
    glob: str = ""
    tile: str = ""
    pages: PageLayout = "slices"

    @classmethod
    def from_argument(cls, name: str, argument: PathLike, pages: PageLayout = "slices") -> Self:
        """Parse `PATH[/GLOB][:TILE]`. Raises InputError if PATH does not exist."""
        return cls(name, *parse_image_path(os.fspath(argument)).resolve_path(), pages)

    @property
    def location(self) -> str:
        return str(ImageLocation(self.path, self.glob, self.tile))

    @property
    def is_whole_directory(self) -> bool:
        """Whether this is a directory without a glob or a tile, and so may be a run."""
        return self.path.is_dir() and not (self.glob or self.tile)

    @cached_property
    def images(self) -> ImageSource:
        """The images at `location`, listed once for all loaders. Raises InputError if none."""
        return open_source(self.location, "output", pages=self.pages)

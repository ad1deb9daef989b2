"""Resizing whole images to the resolutions at which a run evaluates them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from torch import Tensor

from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_tensor
from ganbound.images.domain import Domain
from ganbound.images.resizing import resize_pixels
from ganbound.images.settings import ImageSettings
from ganbound.metrics.grid_features import THUMBNAIL_SIZE
from ganbound.schemas.manifest import Manifest


class ImageViews(NamedTuple):
    """A whole image at two resolutions, each (C, H, W)."""

    # At the resolution that the run's networks were trained on.
    working: Tensor
    # Stretched to the square that grid features are extracted from.
    thumbnail: Tensor

    @classmethod
    def from_image(cls, image: Pixels, working_shape: Sequence[int]) -> "ImageViews":
        """Resize `image` (H, W, C), in 0..1. `working_shape` is (height, width)."""
        shapes = working_shape, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)
        return cls(*(to_tensor(resize_pixels(image, *shape)) for shape in shapes))


@dataclass(frozen=True)
class Preprocessor:
    """A run's image settings, and the domains that normalize its inputs and outputs."""

    settings: ImageSettings
    source: Domain
    target: Domain

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        return cls(manifest.settings, manifest.source.domain, manifest.target.domain)

    def create_views(self, image: Pixels) -> ImageViews:
        """Resize `image` (H, W, C), in 0..1, as the settings specify."""
        return ImageViews.from_image(image, self.settings.get_working_shape(*image.shape[:2]))

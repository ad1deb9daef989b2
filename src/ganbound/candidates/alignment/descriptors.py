"""Edge descriptors, which compare the structure of two images whatever their tones."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ganbound.formats.pixels import Pixels, apply_orientation
from ganbound.images.reader import ImageReader
from ganbound.images.sources import ImageSource
from ganbound.progress import Progress

type FloatArray = NDArray[np.float32]

THUMBNAIL_SIZE = 64
# EXIF orientation codes. The first is the identity.
ORIENTATIONS = range(1, 9)

_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
# A larger image is subsampled, which bounds time and memory.
_MAX_READ_SIZE = 512
# In pixels of the thumbnail.
_POOLING_SIGMA = 1.0
_BACKGROUND_KERNEL_SIZE = (15, 15)
# Edges saturate above this fraction of the mean gradient energy, so contrast has little effect.
_SATURATION_FRACTION = 0.3
_EPSILON = 1e-12
# A descriptor takes 28 kB.
_MAX_CACHED_COUNT = 2048
# Set on published outputs and weak GANs, whose correct pairs have a similarity of 0.4 to 1.
_MIN_CLEAR_SIMILARITY = 0.35
_MIN_CLEAR_GAIN = 0.25


class Descriptor(NamedTuple):
    # The height and width of the image.
    shape: tuple[int, int]
    # The image in grayscale, stretched to THUMBNAIL_SIZE and standardized.
    thumbnail: FloatArray
    # The edge field (H, W, 3) at half that size, with norm 1; all zeros for a constant image.
    edges: FloatArray

    @classmethod
    def from_pixels(cls, pixels: Pixels) -> Self:
        """Describe `pixels` (H, W, C), in any units."""
        height, width, channel_count = pixels.shape
        strided = pixels[:: max(1, height // _MAX_READ_SIZE), :: max(1, width // _MAX_READ_SIZE)]
        gray = strided.astype(np.float32) @ np.full(channel_count, 1 / channel_count, np.float32)
        thumbnail = resize_plane(gray - gray.min(), THUMBNAIL_SIZE, THUMBNAIL_SIZE)
        thumbnail /= max(float(thumbnail.max()), _EPSILON)
        edges = resize_plane(compute_edge_field(thumbnail), *[THUMBNAIL_SIZE // 2] * 2)
        edges /= max(float(np.linalg.norm(edges)), _EPSILON)
        return cls((height, width), thumbnail, edges)

    def apply_orientation(self, orientation: int) -> Self:
        """Return the descriptor of the image after `apply_orientation`."""
        return type(self)(
            self.shape[::-1] if orientation in _TRANSPOSING_ORIENTATIONS else self.shape,
            apply_orientation(self.thumbnail[..., None], orientation)[..., 0],
            _reorient_edges(self.edges, orientation),
        )


class DescriptorCache:
    """The descriptors of one collection of images, by name, so that each is decoded once."""

    def __init__(self) -> None:
        # None for an unreadable image.
        self._descriptors: dict[str, Descriptor | None] = {}

    def describe_images(self, images: ImageSource, names: Iterable[str]) -> dict[str, Descriptor]:
        """Return the descriptor of each of `names` that is readable, in order."""
        found = {name: self._descriptors.get(name) for name in names}
        if missing_names := [name for name in found if name not in self._descriptors]:
            missing = images.select_images(missing_names)
            rows = ImageReader(missing, Progress()).map_images(
                "", lambda index: Descriptor.from_pixels(missing.read_image(index))
            )
            found |= dict(rows)
            if len(self._descriptors) < _MAX_CACHED_COUNT:
                self._descriptors |= found
        return {name: value for name, value in found.items() if value is not None}


def compute_edge_field(plane: FloatArray) -> FloatArray:
    """Return the local structure tensor (H, W, 3) of `plane` (H, W), without its local mean.

    It ignores the sign of an edge, and is similar for a step and for a line drawn along it.
    """
    dx = cv2.Scharr(plane, cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REPLICATE)
    dy = cv2.Scharr(plane, cv2.CV_32F, 0, 1, borderType=cv2.BORDER_REPLICATE)
    products = cv2.merge([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy])
    tensor = np.asarray(cv2.GaussianBlur(products, (5, 5), _POOLING_SIGMA), np.float32)
    energy = tensor[..., 2:]
    field = tensor / (energy + _SATURATION_FRACTION * energy.mean() + _EPSILON)
    return np.asarray(field - cv2.blur(field, _BACKGROUND_KERNEL_SIZE), np.float32)


def resize_plane(plane: FloatArray, height: int, width: int) -> FloatArray:
    is_shrinking = height <= plane.shape[0] and width <= plane.shape[1]
    interpolation = cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(plane, (width, height), interpolation=interpolation), np.float32)


def compute_similarities(inputs: Sequence[Descriptor], outputs: Sequence[Descriptor]) -> FloatArray:
    """Return the correlation of edges (inputs, outputs, 8), with each of ORIENTATIONS applied to
    the outputs. It is 1 for equal images, and about 0 for unrelated ones.
    """
    rows = np.stack([descriptor.edges.ravel() for descriptor in inputs])
    edges = np.stack([descriptor.edges for descriptor in outputs])
    columns = (_reorient_edges(edges, o).reshape(len(outputs), -1) for o in ORIENTATIONS)
    return np.stack([rows @ oriented.T for oriented in columns], -1)


def is_clearly_better(similarity: float, baseline: float) -> bool:
    """Return whether a pairing with `similarity` is to replace one with `baseline`."""
    return bool(
        similarity >= _MIN_CLEAR_SIMILARITY
        and similarity - baseline >= _MIN_CLEAR_GAIN
        # It doubles the explained part, or halves the unexplained part.
        and (similarity > 2 * baseline or 1 - baseline > 2 * (1 - similarity))
    )


def _reorient_edges(edges: FloatArray, orientation: int) -> FloatArray:
    # The first two channels are the cosine and the sine of twice the edge's angle.
    cosine_sign = -1 if orientation in _TRANSPOSING_ORIENTATIONS else 1
    sine_sign = -1 if orientation in (2, 4, 6, 8) else 1
    signs = np.array([cosine_sign, sine_sign, 1], np.float32)
    return np.asarray(apply_orientation(edges, orientation) * signs)

"""The pictures of a report. Every image has a row, and those that rank high have a picture."""

import base64
import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.formats.codec import encode_preview
from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_pixels
from ganbound.images.resizing import resize_pixels
from ganbound.report.color_scale import list_heat_colors
from ganbound.schemas.rows import ImageResult

# In pixels.
TILE_SIZE = 96

_MAX_REFERENCE_COLUMNS = 6
_MAX_CROP_COUNT = 8
_MAX_TOTAL_PICTURE_BYTES = 12_000_000
# For each sort order of the page: its key, and how many of the highest get a picture.
_SORT_ORDERS: list[tuple[Callable[[ImageResult], float], int]] = [
    (lambda image: image.estimate or 0, 256),
    (lambda image: image.anomaly_score or 0, 256),
    (lambda image: len(image.defects) + (image.mismatch or 0), 100),
    (lambda image: image.bound or 0, 50),
    (lambda image: image.novelty or 0, 50),
    (lambda image: -(image.estimate or 0), 25),
]
_HEAT_COLORS = np.array(list_heat_colors(), np.float32) / 255


class Gallery(BaseModel):
    # Sorted by name.
    images: list[ImageResult] = []
    # By image name, a data URI: its input, output, heat map and reference outputs in one row.
    pictures: dict[str, str] = {}
    # By the name of a picture: the left, top, right and bottom of its anomaly within a tile.
    boxes: dict[str, list[int]] = {}
    # The references and witnesses that a picture shows, from left to right.
    reference_names: list[str] = []


class GalleryBuilder:
    """Collects a stream of images, and holds only the pictures that the page may show."""

    def __init__(self, include_pictures: bool = True) -> None:
        self._images: list[ImageResult] = []
        self._reference_names: list[str] = []
        self._boxes: dict[str, list[int]] = {}
        self._sort_orders = _SORT_ORDERS if include_pictures else []
        # For each sort order, a min-heap of (sort key, image name, picture).
        self._heaps: list[list[tuple[float, str, str]]] = [[] for _ in self._sort_orders]

    def add_image(self, scored: ScoredImage) -> None:
        """All images must have `reference_outputs` of the same names."""
        self._images.append(result := scored.result)
        self._reference_names = list(scored.reference_outputs)[:_MAX_REFERENCE_COLUMNS]
        picture = None
        for (get_key, max_count), heap in zip(self._sort_orders, self._heaps, strict=True):
            if len(heap) < max_count or get_key(result) > heap[0][0]:
                picture = picture or _encode_scored_image(scored, self._reference_names)
                heapq.heappush(heap, (get_key(result), result.image, picture))
                if len(heap) > max_count:
                    heapq.heappop(heap)
        if picture and (box := result.anomaly_box):
            self._boxes[result.image] = [
                round(x * TILE_SIZE / max(scored.input_shape)) for x in box
            ]

    def build_gallery(self) -> Gallery:
        """Take pictures from the sort orders in turn, so that the size limit affects all alike."""
        pictures, byte_count = {}, 0
        for entries in zip_longest(*(sorted(heap, reverse=True) for heap in self._heaps)):
            for _, name, picture in filter(None, entries):
                if name in pictures:
                    continue
                byte_count += len(picture)
                if byte_count <= _MAX_TOTAL_PICTURE_BYTES:
                    pictures[name] = picture
        images = sorted(self._images, key=lambda image: image.image)
        boxes = {name: box for name, box in self._boxes.items() if name in pictures}
        return Gallery(
            images=images, pictures=pictures, boxes=boxes, reference_names=self._reference_names
        )


def encode_crops(crops: Tensor) -> str:
    """Return a data URI of up to 8 evenly spaced `crops` (N, C, S, S; 0..1) in one row."""
    indices = np.linspace(0, len(crops) - 1, min(_MAX_CROP_COUNT, len(crops))).round().astype(int)
    return _encode_tiles(create_tile(to_pixels(crops[i]), TILE_SIZE, TILE_SIZE) for i in indices)


def encode_image_row(*images: Pixels) -> str:
    """Return a data URI of `images` (H, W, C; 0..1) in one row, in the shape of the first."""
    shape = _compute_tile_shape(images[0])
    return _encode_tiles(create_tile(pixels, *shape) for pixels in images)


def _encode_scored_image(scored: ScoredImage, reference_names: Sequence[str]) -> str:
    shape = _compute_tile_shape(scored.input)
    references = [to_pixels(scored.reference_outputs[name]) for name in reference_names]
    input_tile, output_tile, heat_tile, *reference_tiles = (
        create_tile(pixels, *shape)
        for pixels in (scored.input, scored.output, scored.heat[..., None].numpy(), *references)
    )
    overlay_tile = blend_heat(heat_tile, output_tile)
    return _encode_tiles([input_tile, output_tile, overlay_tile, *reference_tiles])


def blend_heat(heat: Pixels, output: Pixels) -> Pixels:
    """Return `heat` (H, W, 1) in the colours of its scale, over a faint `output`. All are 0..1."""
    colors = _HEAT_COLORS[(heat[..., 0] * 255).astype(np.uint8)]
    return 0.85 * colors + 0.15 * output.mean(2, keepdims=True)


def _compute_tile_shape(image: Pixels) -> list[int]:
    sides = image.shape[:2]
    return [max(1, round(side * TILE_SIZE / max(sides))) for side in sides]


def create_tile(pixels: Pixels, height: int, width: int) -> Pixels:
    """Return `pixels` resized, in 0..1, with one or three channels."""
    if pixels.shape[2] not in (1, 3):
        pixels = pixels.mean(2, keepdims=True)
    # `fmax` also turns a diverged network's NaN into black.
    return np.fmin(np.fmax(resize_pixels(pixels, height, width), 0), 1)


def _encode_tiles(tiles: Iterable[Pixels]) -> str:
    tiles = list(tiles)
    row = np.full((len(tiles[0]), TILE_SIZE * len(tiles), 3), 255, np.uint8)
    for index, tile in enumerate(tiles):
        row[:, index * TILE_SIZE : index * TILE_SIZE + tile.shape[1]] = tile * 255 + 0.5
    return "data:image/jpeg;base64," + base64.b64encode(encode_preview(row)).decode()

"""An image that is shifted by a few pixels relative to another."""

import cv2
import numpy as np

from ganbound.candidates.alignment.descriptors import FloatArray, compute_edge_field, resize_plane
from ganbound.formats.pixels import Pixels

# A larger image is scaled down to this long side.
_MAX_SIDE = 192
# Of the short side: the largest shift that is searched.
_SEARCH_FRACTION = 1 / 8
# In pixels of the scaled image. A line drawing of an edge can be 1 px beside it.
_MIN_SHIFT = 2
_MIN_SIMILARITY = 0.35
_MIN_GAIN = 0.2


def find_displacement(reference: Pixels, image: Pixels) -> tuple[int, int] | None:
    """Return the shift (x, y) of `image` in its own pixels, or None unless its edges show one.

    Both images are (H, W, C) in any units, and `reference` is stretched onto `image`.
    """
    scale = min(1, _MAX_SIDE / max(image.shape[:2]))
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    if (margin := int(_SEARCH_FRACTION * min(height, width))) < _MIN_SHIFT:
        return None
    field, moved = (_compute_scaled_edges(pixels, height, width) for pixels in (reference, image))
    template = moved[margin:-margin, margin:-margin]
    similarities = cv2.matchTemplate(field, template, cv2.TM_CCORR_NORMED)
    _, peak, _, (column, row) = cv2.minMaxLoc(similarities)
    x, y, gain = margin - column, margin - row, peak - similarities[margin, margin]
    if max(abs(x), abs(y)) < _MIN_SHIFT or peak < _MIN_SIMILARITY or gain < _MIN_GAIN:
        return None
    return round(x / scale), round(y / scale)


def _compute_scaled_edges(pixels: Pixels, height: int, width: int) -> FloatArray:
    gray = pixels.mean(2, dtype=np.float32)
    plane = resize_plane(gray - gray.min(), height, width)
    return compute_edge_field(plane / (plane.max() or 1))

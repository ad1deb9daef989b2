"""The strongest local anomaly of one output."""

from typing import NamedTuple

import cv2
import numpy as np

from ganbound.estimate.anomalies.evidence import Scale, iterate_scales
from ganbound.estimate.config import ANOMALY_BIAS, ANOMALY_WEIGHTS
from ganbound.estimate.planes import Planes, compute_energy

# A box extends at most this many cells from its peak.
_MAX_BOX_RADIUS = 10
# It covers the cells that have this fraction of the peak's contrast.
_BOX_CONTRAST_FRACTION = 0.4


class Anomaly(NamedTuple):
    """Coordinates are in pixels."""

    # The log odds of a fault, on the benchmark's tasks.
    score: float
    x: int
    y: int
    # Left, top, right and bottom. The last two are exclusive.
    box: tuple[int, int, int, int]
    # The mean absolute difference, at the peak, from what the input predicts.
    contrast: float

    def scale_coordinates(self, shape: tuple[int, ...], new_shape: tuple[int, ...]) -> "Anomaly":
        """Both shapes are (height, width)."""
        y_factor, x_factor = (new / old for new, old in zip(new_shape, shape, strict=True))
        x, y = int((self.x + 0.5) * x_factor), int((self.y + 0.5) * y_factor)
        left, top, right, bottom = (np.array(self.box) * ([x_factor, y_factor] * 2)).tolist()
        box = int(left), int(top), max(x + 1, round(right)), max(y + 1, round(bottom))
        return self._replace(x=x, y=y, box=box)


def find_anomaly(image: Planes, output: Planes) -> Anomaly:
    """`image` is the input. Both are (C, H, W) in 0..1, with any numbers of channels."""
    scored = ((_score_cells(scale), scale) for scale in iterate_scales(image, output))
    scores, scale = max(scored, key=lambda pair: pair[0].max())
    row, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
    magnitudes = np.sqrt(compute_energy(scale.contrast))
    left, top, right, bottom = _find_extent(magnitudes, row, column)
    stride, (height, width) = scale.stride, output.shape[1:]
    box = (
        max(0, stride * (left - 1)),
        max(0, stride * (top - 1)),
        min(width, stride * right + 1),
        min(height, stride * bottom + 1),
    )
    contrast = float(np.abs(scale.contrast[:, row, column]).mean())
    return Anomaly(float(scores.max()), stride * column, stride * row, box, contrast)


def _score_cells(scale: Scale) -> Planes:
    scores = np.full(scale.contrast.shape[1:], ANOMALY_BIAS, np.float32)
    for name, weight in ANOMALY_WEIGHTS.items():
        scores += weight * scale.evidence[name]
    return scores


def _find_extent(magnitudes: Planes, row: int, column: int) -> tuple[int, int, int, int]:
    """Return the box, in cells, of the connected high `magnitudes` around one cell."""
    top, left = (max(0, index - _MAX_BOX_RADIUS) for index in (row, column))
    window = magnitudes[top : row + _MAX_BOX_RADIUS + 1, left : column + _MAX_BOX_RADIUS + 1]
    is_high = window >= _BOX_CONTRAST_FRACTION * magnitudes[row, column]
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(is_high.astype(np.uint8), connectivity=4)
    x, y, width, height = boxes[labels[row - top, column - left], :4].tolist()
    return left + x, top + y, left + x + width, top + y + height

"""A flagged output as one picture: its input, the output with a box, and the estimated error."""

import cv2
import numpy as np

from ganbound.evaluation.image_scoring import ScoredImage
from ganbound.formats.pixels import Pixels
from ganbound.report.color_scale import list_heat_colors
from ganbound.report.gallery import blend_heat, create_tile

# In pixels. A small image is enlarged by a whole factor, so that its pixels stay sharp.
_MIN_SIDE, _MAX_SIDE = 256, 1024
_GAP, _LABEL_HEIGHT, _SCALE_HEIGHT = 6, 22, 12
_BOX_COLOR = 0, 255, 255


def render_overlay(scored: ScoredImage, heat_limit: float, has_anomaly: bool) -> Pixels:
    """Return (H, W, 3) in 8 bits. `heat_limit` is the error at the end of the colour scale."""
    height, width = scored.input_shape
    factor = min(1, _MAX_SIDE / max(height, width))
    shape = max(1, round(height * factor)), max(1, round(width * factor))
    input_tile, output_tile, heat_tile = (
        create_tile(pixels, *shape)
        for pixels in (scored.input, scored.output, scored.heat[..., None].numpy())
    )
    zoom = -(-_MIN_SIDE // max(shape))
    tiles = [
        (255 * np.broadcast_to(tile, (*shape, 3)) + 0.5)
        .astype(np.uint8)
        .repeat(zoom, 0)
        .repeat(zoom, 1)
        for tile in (input_tile, output_tile, blend_heat(heat_tile, output_tile))
    ]
    if has_anomaly and (box := scored.result.anomaly_box):
        left, top, right, bottom = (round(value * factor * zoom) for value in box)
        for tile in tiles:
            cv2.rectangle(tile, (left - 2, top - 2), (right + 1, bottom + 1), _BOX_COLOR, 1)
    return _arrange_tiles(tiles, heat_limit)


def _arrange_tiles(tiles: list[Pixels], heat_limit: float) -> Pixels:
    height, width = tiles[0].shape[:2]
    pitch, scale_top = max(width, _MIN_SIDE // 2) + _GAP, _LABEL_HEIGHT + height + _GAP
    canvas = np.full((scale_top + _SCALE_HEIGHT + _LABEL_HEIGHT, 3 * pitch, 3), 255, np.uint8)

    def draw_label(text: str, left: int, top: int) -> None:
        origin = left, top + _LABEL_HEIGHT - _GAP
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA)

    for index, label in enumerate(("input", "output", "estimated error")):
        left = index * pitch + _GAP // 2
        canvas[_LABEL_HEIGHT : _LABEL_HEIGHT + height, left : left + width] = tiles[index]
        draw_label(label, left, 0)
    scale_width, label_top = pitch - _GAP, scale_top + _SCALE_HEIGHT
    levels = np.linspace(0, 255, scale_width).astype(int)
    canvas[scale_top:label_top, left : left + scale_width] = np.array(list_heat_colors())[levels]
    limit_label = f"{heat_limit:.2g} or more"
    (label_width, _), _ = cv2.getTextSize(limit_label, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)
    draw_label("0", left, label_top)
    draw_label(limit_label, left + scale_width - label_width, label_top)
    return canvas

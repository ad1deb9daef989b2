"""The ranking chart as files for a paper: SVG and PDF, both with text that stays text."""

import io
import warnings
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from ganbound.report.formatting import format_metric, remove_control_characters
from ganbound.report.ranking_chart import RankingChart

# In points.
_FONT_SIZE, _ROW_HEIGHT, _AXIS_WIDTH, _GAP = 8, 13, 220, 8
# Rows below the last candidate: the ticks, the axis label and the legend.
_FOOTER_ROW_COUNT = 4
_POINTS_PER_INCH = 72
_FONT = FontProperties(family="DejaVu Sans", size=_FONT_SIZE)
# Publishers reject Type 3 fonts. The salt makes the SVG reproducible.
_STYLE: Any = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "ganbound",
    "text.usetex": False,
    "savefig.bbox": None,
}
_METADATA_BY_FORMAT = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def export_chart(chart: RankingChart) -> dict[str, bytes]:
    """Return the file content by format."""
    files = {}
    with rc_context(_STYLE), warnings.catch_warnings():
        # The PDF shows such a character as a box. Its row still has its rank.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib_figure = _ChartDrawing(chart).matplotlib_figure
        for file_format, metadata in _METADATA_BY_FORMAT.items():
            buffer = io.BytesIO()
            matplotlib_figure.savefig(buffer, format=file_format, metadata=metadata)
            files[file_format] = buffer.getvalue()
    return files


class _ChartDrawing:
    """Its width follows the names, so none is cut. x is in points, and y in rows from the top."""

    def __init__(self, chart: RankingChart) -> None:
        self._chart = chart
        names = [
            remove_control_characters(f"{candidate.rank}. {label}" if candidate.rank else label)
            for candidate, label, *_ in chart.rows
        ]
        values = [f"{format_metric(row.candidate.estimate)}  {row.remark}" for row in chart.rows]
        self._left = max(map(_measure_width, names)) + 2 * _GAP
        right = self._left + _AXIS_WIDTH + _GAP
        width = right + max(map(_measure_width, values)) + _GAP
        height = (len(names) + _FOOTER_ROW_COUNT + 1) * _ROW_HEIGHT
        self.matplotlib_figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH))
        to_fractions = Affine2D().translate(0, 1).scale(1 / width, -_ROW_HEIGHT / height)
        self._transform = to_fractions.translate(0, 1) + self.matplotlib_figure.transFigure
        self._draw_axis(len(names) - 0.4)
        for y, (candidate, _, _, color, is_drawn) in enumerate(chart.rows):
            self._draw_text(_GAP, y, names[y])
            self._draw_text(right, y, values[y])
            if not is_drawn:
                self._draw_text(right - _GAP - 2, y, "beyond the axis →", "right")
                continue
            if candidate.estimate_lower is not None and candidate.estimate_upper is not None:
                limits = candidate.estimate_lower, candidate.estimate_upper
                self._draw_line([*map(self._compute_x, limits)], [y, y], color=color)
            for marker in chart.markers:
                if (value := getattr(candidate, marker.field)) is not None:
                    x, marker_color = self._compute_x(value), marker.color or color
                    self._draw_line([x], [y], marker=marker.shape, color=marker_color)
        self._draw_legend(len(names) + _FOOTER_ROW_COUNT - 1.2)

    def _draw_axis(self, y: float) -> None:
        for tick in self._chart.ticks:
            x = self._compute_x(tick)
            self._draw_line([x, x], [-0.5, y], color="#dddddd", linewidth=0.6)
            self._draw_text(x, y + 0.6, f"{tick:g}", "center")
        self._draw_text(self._left + _AXIS_WIDTH / 2, y + 1.7, self._chart.axis_label, "center")

    def _draw_legend(self, y: float) -> None:
        x: float = _GAP
        entries = [(m.label, m.shape, m.color or "#333333") for m in reversed(self._chart.markers)]
        if self._chart.has_intervals:
            entries.insert(1, ("90% interval", "_", "#333333"))
        for label, shape, color in entries:
            self._draw_line([x + _GAP / 2], [y], marker=shape, color=color)
            self._draw_text(x + 1.5 * _GAP, y, label)
            x += _measure_width(label) + 3 * _GAP

    def _compute_x(self, value: float) -> float:
        return self._left + _AXIS_WIDTH * self._chart.compute_position(value)

    def _draw_line(self, x: list[float], y: list[float], **style: Any) -> None:
        size = 4.5 if style.get("marker") in ("o", "x") else 8
        style = {"linewidth": 1.2, "markersize": size, "markeredgewidth": 1.2} | style
        self.matplotlib_figure.add_artist(Line2D(x, y, transform=self._transform, **style))

    def _draw_text(
        self, x: float, y: float, text: str, alignment: Literal["left", "center", "right"] = "left"
    ) -> None:
        self.matplotlib_figure.text(
            x,
            y + 0.35 * _FONT_SIZE / _ROW_HEIGHT,
            text,
            transform=self._transform,
            fontproperties=_FONT,
            horizontalalignment=alignment,
            parse_math=False,
        )


def _measure_width(text: str) -> float:
    return text_to_path.get_text_width_height_descent(text, _FONT, ismath=False)[0]

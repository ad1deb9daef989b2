"""The style that all charts share. A chart is inline SVG, so it must contain no user's text."""

import io
import math
from collections.abc import Mapping

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, RED, GREEN = "#1f5fa8", "#c97a00", "#b3261e", "#1d7a46"
# In inches.
HALF_WIDTH, FULL_WIDTH, _HEIGHT = 6.0, 12.0, 3.2

ERROR_AXIS_LABEL = "error for each pixel"
# The field, label and colour of each curve in a chart of errors.
ERROR_CURVES = (
    ("bound", "bound", ORANGE),
    ("true_error", "true error", RED),
    ("estimate", "estimate", BLUE),
)


def create_axes(x_label: str, y_label: str, width: float = HALF_WIDTH) -> Axes:
    axes = Figure((width, _HEIGHT)).add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def plot_curve(
    axes: Axes, points: Mapping[int, float | None], label: str, color: str | None
) -> None:
    """Plot `points`, with a gap at each None. A curve without values is omitted from the legend."""
    if any(value is not None for value in points.values()):
        axes.plot([*points], np.array([*points.values()], float), ".-", label=label, color=color)


def plot_threshold(axes: Axes, threshold: float) -> None:
    axes.axhline(threshold, color=RED, linestyle="--", label="threshold")


def plot_best_marker(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "*", color=GREEN, ms=15, label="best")


def render_svg(axes: Axes, legend_column_count: int, include_zero: bool = True) -> Markup:
    """Add the legend, and return an `<svg>` element. `include_zero` applies to the y axis."""
    matplotlib_figure = axes.get_figure(root=True)
    assert matplotlib_figure is not None
    axes.set_xlim(left=0)
    if include_zero:
        axes.set_ylim(min(0, axes.dataLim.y0), axes.get_ylim()[1] * 1.05)
    legend_row_count = math.ceil(len(axes.get_legend_handles_labels()[0]) / legend_column_count)
    if legend_row_count:
        matplotlib_figure.legend(
            loc="upper left", ncols=legend_column_count, frameon=False, borderaxespad=0
        )
    # Fixed margins: an automatic layout draws everything twice.
    width, top = matplotlib_figure.get_figwidth(), 1 - (0.15 + 0.22 * legend_row_count) / _HEIGHT
    matplotlib_figure.subplots_adjust(0.8 / width, 0.15, 1 - 0.2 / width, top)
    buffer, no_metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    matplotlib_figure.savefig(buffer, format="svg", metadata=no_metadata)
    document = buffer.getvalue()
    svg = Markup(document[document.index("<svg") :])
    # Scaled to a phone's width, a wide chart's labels would be illegible.
    return Markup('<div class="scroll wide">{}</div>').format(svg) if width > HALF_WIDTH else svg

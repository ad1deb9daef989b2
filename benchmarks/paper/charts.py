"""The paper's Figures 2, 3, 5 and 7, from result rows."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.paper.algorithms import get_admissible_mask, rank_by_bound
from benchmarks.paper.summary import compute_correlation, get_selected_value
from benchmarks.paper.trained_models import AUTHORS_BOUND, BOUND
from benchmarks.tables import Row

# The label and the color of each series.
_STYLES = {
    "true_error": {"label": "true error", "color": "tab:red"},
    BOUND: {"label": "bound", "color": "black"},
    AUTHORS_BOUND: {"label": "bound, authors' witness", "color": "tab:blue"},
}
_SUBPLOT_INCHES = 2.9, 2.2


def write_charts(rows: Sequence[Row], directory: Path, prefix: str) -> None:
    """Write `directory/PREFIX-figure-N.png` for each chart that has rows."""
    charts = {
        2: (_draw_curves, [row for row in rows if row["algorithm"] in (1, 2)]),
        3: (_draw_image_bounds, [row for row in rows if row["algorithm"] == 3]),
        5: (_draw_image_curves, [r for r in rows if "images" in r and r["loss"] != "published"]),
        7: (_draw_hyperband, [row for row in rows if row["algorithm"] == 4]),
    }
    directory.mkdir(parents=True, exist_ok=True)
    for number, (draw_subplot, chart_rows) in charts.items():
        if chart_rows:
            _build_chart(chart_rows, draw_subplot).savefig(
                directory / f"{prefix}-figure-{number}.png", dpi=80
            )


def _build_chart(rows: Sequence[Row], draw_subplot: Callable[[Axes, Row], None]) -> Figure:
    """Return a grid of subplots, with a line for each algorithm, method and loss."""
    lines = [[*g] for _, g in groupby(rows, lambda r: (r["algorithm"], r["method"], r["loss"]))]
    column_count, (width, height) = max(map(len, lines)), _SUBPLOT_INCHES
    chart = Figure((width * max(column_count, 3), height * len(lines) + 0.4), layout="constrained")
    handles = {}
    for line_index, line in enumerate(lines):
        for index, row in enumerate(line):
            axes = chart.add_subplot(
                len(lines), column_count, line_index * column_count + index + 1
            )
            axes.set_title(row["dataset"], fontsize=10)
            axes.set_ylabel("" if index else f"{row['method']}, {row['loss']}")
            draw_subplot(axes, row)
            handles |= {
                label: h for h, label in zip(*axes.get_legend_handles_labels(), strict=True)
            }
    chart.legend(handles.values(), handles, loc="outside upper center", ncols=len(handles))
    return chart


def _draw_curves(axes: Axes, row: Row) -> None:
    series = row["series"]
    positions = np.array(row.get("depths") or range(1, len(series[BOUND]) + 1))
    for name, style in _STYLES.items():
        if name in series:
            axes.plot(positions, series[name], **style)
    mask, bounds = get_admissible_mask(row), np.array(series[BOUND])
    axes.plot(positions[mask], bounds[mask], "k.", label="candidate and witness admissible")
    _add_correlation(axes, row)
    _format_axes(axes, "depth" if "depths" in row else "epoch")


def _draw_image_bounds(axes: Axes, row: Row) -> None:
    points = np.array([row["series"]["true_error"], row["series"][BOUND]])
    mask = np.array(row["admissible"][BOUND], bool)
    axes.plot(*points[:, mask], "k.", label="bound of one image")
    axes.plot(*points[:, ~mask], "kx", label="witness not admissible")
    axes.axline((points.min(),) * 2, slope=1, color="gray", label="bound = true error")
    axes.set_xlabel("true error")
    _add_correlation(axes, row)


def _draw_image_curves(axes: Axes, row: Row) -> None:
    for number, series in enumerate(row["images"], 1):
        epochs, color = range(1, len(series[BOUND]) + 1), f"C{number - 1}"
        axes.plot(epochs, series["true_error"], color=color, label=f"image {number}: true error")
        axes.plot(epochs, series[BOUND], ":", color=color, label="bound" if number == 1 else None)
    _format_axes(axes, "epoch")


def _draw_hyperband(axes: Axes, row: Row) -> None:
    """Draw the values of the best trial so far."""
    ranks = np.argsort(rank_by_bound(row))
    counts = range(1, len(ranks) + 1)
    best_indices = [ranks[:count].argmin() for count in counts]
    for name in ("true_error", BOUND):
        style = _STYLES[name]
        axes.step(counts, np.take(row["series"][name], best_indices), where="post", **style)
        axes.axhline(
            get_selected_value(row["depth_selection"], name),
            linestyle=":",
            **style | {"label": f"{style['label']}, depth alone"},
        )
    _format_axes(axes, "Hyperband evaluation")


def _add_correlation(axes: Axes, row: Row) -> None:
    axes.set_title(f"{row['dataset']}, r = {compute_correlation(row, BOUND):z.2f}", fontsize=10)


def _format_axes(axes: Axes, x_label: str) -> None:
    axes.set_xlabel(x_label)
    axes.set_ylim(0, 1.05 * axes.dataLim.y1)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))

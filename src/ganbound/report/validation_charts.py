"""Charts of estimates and bounds against true errors."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from ganbound.metrics.agreement import MIN_POINT_COUNT, FloatArray, compute_pearson
from ganbound.report.plotting import (
    BLUE,
    ERROR_AXIS_LABEL,
    ERROR_CURVES,
    GREEN,
    create_axes,
    plot_curve,
    render_svg,
)
from ganbound.schemas.rows import CandidateResult, ImageResult
from ganbound.schemas.validation_results import CheckpointCurve, RejectionCurve

_MAX_SCATTER_POINTS = 2000
_COLOR_BY_FIELD = {field: color for field, _, color in ERROR_CURVES}


def render_configuration_chart(candidates: Sequence[CandidateResult]) -> Markup:
    """The paper's Figure 2, for separate models. They are numbered from 1, as in their table."""
    axes = create_axes("configuration", ERROR_AXIS_LABEL)
    for field, label, color in ERROR_CURVES:
        points = {number: getattr(c, field) for number, c in enumerate(candidates, 1)}
        plot_curve(axes, points, label, color)
    axes.locator_params("x", integer=True)
    return render_svg(axes, 3)


def render_scatter_chart(
    images: Sequence[ImageResult], field: str, examples: Sequence[ImageResult]
) -> Markup:
    """Figures 3 and 4. `field` is "estimate" or "bound", and `examples` are lettered A to D."""

    def get_points(rows: Sequence[ImageResult]) -> FloatArray:
        return np.array([(row.true_error, getattr(row, field)) for row in rows], float)

    axes, points = create_axes("true error", field), get_points(images)
    correlation = compute_pearson(*points.T) if len(images) >= MIN_POINT_COUNT else np.nan
    label = "images" if np.isnan(correlation) else f"images, R² = {correlation**2:.2f}"
    stride = 1 + len(images) // _MAX_SCATTER_POINTS
    axes.plot(*points[::stride].T, ".", color=_COLOR_BY_FIELD[field], alpha=0.6, label=label)
    axes.axline((0, 0), slope=1, color="grey", linewidth=1, label=f"{field} = true error")
    for letter, point in zip("ABCD", get_points(examples), strict=False):
        axes.plot(*point, "o", color="black", fillstyle="none", ms=9)
        axes.annotate(letter, point, (6, 6), textcoords="offset points", weight="bold")
    return render_svg(axes, 2)


def render_rejection_chart(curve: RejectionCurve) -> Markup:
    axes = create_axes("images discarded (%)", "true error of the kept images")
    percentages = 100 * np.array(curve.discarded_fractions)
    axes.plot(percentages, curve.kept_errors, color=BLUE, label="highest estimate first")
    axes.plot(percentages, curve.oracle_errors, color=GREEN, label="oracle")
    axes.axhline(curve.random_error, color="grey", linestyle="--", label="chance")
    return render_svg(axes, 3, include_zero=False)


def render_image_curve_chart(curve: CheckpointCurve, x_label: str) -> Markup:
    """Figure 5: one image's errors over training."""
    axes = create_axes(x_label, ERROR_AXIS_LABEL)
    for field, label, color in ERROR_CURVES:
        values = (getattr(image, field) for image in curve.figures)
        plot_curve(axes, dict(zip(curve.steps, values, strict=True)), label, color)
    return render_svg(axes, 3)

"""Charts over the checkpoints of one training run, which must be in the order of their steps."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from markupsafe import Markup
from matplotlib.axes import Axes

from ganbound.report.plotting import (
    BLUE,
    ERROR_AXIS_LABEL,
    ERROR_CURVES,
    FULL_WIDTH,
    GREEN,
    HALF_WIDTH,
    create_axes,
    plot_best_marker,
    plot_curve,
    plot_threshold,
    render_svg,
)
from ganbound.schemas.rows import CandidateResult

type Checkpoints = Sequence[CandidateResult]

_UNUSABLE_COLOR = "#e4e4e4"
_MAX_LOSS_CURVES = 12


def render_error_chart(
    checkpoints: Checkpoints, best_name: str | None, x_label: str, full_width: bool = False
) -> Markup:
    axes = create_axes(x_label, ERROR_AXIS_LABEL, FULL_WIDTH if full_width else HALF_WIDTH)
    for field, label, color in ERROR_CURVES:
        plot_curve(axes, _get_points(checkpoints, field), label, color)
    return _render_selection(axes, checkpoints, best_name, "estimate")


def render_frechet_chart(checkpoints: Checkpoints, best_name: str | None, x_label: str) -> Markup:
    axes = create_axes(x_label, "on pixel features", FULL_WIDTH)
    plot_curve(axes, _get_points(checkpoints, "frechet_distance"), "Fréchet distance", BLUE)
    return _render_selection(axes, checkpoints, best_name, "frechet_distance")


def render_discrepancy_chart(checkpoints: Checkpoints, threshold: float, x_label: str) -> Markup:
    axes = create_axes(x_label, "discrepancy")
    plot_curve(axes, _get_points(checkpoints, "discrepancy"), "discrepancy", BLUE)
    plot_threshold(axes, threshold)
    _shade_unusable(axes, checkpoints)
    return render_svg(axes, 3)


def render_loss_chart(
    losses_by_step: Mapping[int, Mapping[str, float | None]], x_label: str
) -> Markup:
    """The names of the losses must consist of word characters, since they are drawn."""
    axes = create_axes(x_label, "training loss")
    names = sorted({name for losses in losses_by_step.values() for name in losses})
    for name in names[:_MAX_LOSS_CURVES]:
        points = {step: losses_by_step[step].get(name) for step in sorted(losses_by_step)}
        plot_curve(axes, points, name, None)
    return render_svg(axes, 2 if len(names) <= 4 else 4)


def get_losses_by_step(checkpoints: Checkpoints) -> dict[int, dict[str, float | None]]:
    return {checkpoint.step or 0: checkpoint.losses for checkpoint in checkpoints}


def _get_points(checkpoints: Checkpoints, field: str) -> dict[int, float | None]:
    return {checkpoint.step or 0: getattr(checkpoint, field) for checkpoint in checkpoints}


def _render_selection(
    axes: Axes, checkpoints: Checkpoints, best_name: str | None, ranking_field: str
) -> Markup:
    _shade_unusable(axes, checkpoints)
    for checkpoint in checkpoints:
        if checkpoint.name == best_name:
            axes.axvline(checkpoint.step or 0, color=GREEN, linewidth=1)
            plot_best_marker(axes, checkpoint.step or 0, getattr(checkpoint, ranking_field) or 0)
    return render_svg(axes, 3)


def _shade_unusable(axes: Axes, checkpoints: Checkpoints) -> None:
    steps = [checkpoint.step or 0 for checkpoint in checkpoints]
    edges = [0, *((before + after) / 2 for before, after in pairwise(steps)), steps[-1] * 1.02]
    label = "not admissible"
    for checkpoint, span in zip(checkpoints, pairwise(edges), strict=True):
        if not checkpoint.usable:
            axes.axvspan(*span, color=_UNUSABLE_COLOR, linewidth=0.5, zorder=0, label=label)
            label = ""  # One legend entry serves all spans.

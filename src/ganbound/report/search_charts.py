"""The charts of `select` and `tune`."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ganbound.report.plotting import (
    BLUE,
    FULL_WIDTH,
    ORANGE,
    create_axes,
    plot_best_marker,
    plot_threshold,
    render_svg,
)
from ganbound.schemas.search_results import SearchResult, TrialResult
from ganbound.search.plan import DEFAULT_TRIAL_NAME

# By trial name.
type Points = Mapping[str, tuple[float, float]]

_MODEL_SIZE_SETTINGS = "depth", "width", "halvings"
_UNUSABLE_COLOR = "#999999"
# An estimate above this multiple of the best one would flatten the rest of the chart.
_MAX_ESTIMATE_RATIO = 2.0


def render_simplicity_chart(result: SearchResult, field: str) -> Markup:
    """Plot `field` against the one size setting that varies, or else the parameter count."""
    setting, *other_settings = [*result.trials[0].settings] or [""]
    is_by_setting = not other_settings and setting in _MODEL_SIZE_SETTINGS

    def get_model_size(trial: TrialResult) -> float:
        return float(trial.settings[setting]) if is_by_setting else (trial.parameters or 0) / 1000

    trials = sorted((t for t in result.trials if getattr(t, field) is not None), key=get_model_size)
    points = {trial.name: (get_model_size(trial), getattr(trial, field)) for trial in trials}
    axes = create_axes(setting if is_by_setting else "thousands of parameters", field)
    axes.margins(y=0.15)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if is_by_setting and points:
        axes.plot(*zip(*points.values(), strict=True), color=BLUE, linewidth=1)
    _plot_trials(axes, trials, points)
    if field == "discrepancy":
        plot_threshold(axes, result.settings["threshold"])
    if result.simplest in points:
        point, label = points[result.simplest], "smallest admissible"
        axes.plot(*point, "s", color=ORANGE, mfc="none", ms=16, mew=2, label=label)
    if result.best in points:
        plot_best_marker(axes, *points[result.best])
    return render_svg(axes, 3, include_zero=field == "discrepancy")


def render_search_chart(result: SearchResult) -> Markup:
    """The paper's Figure 7, with the trials in the order in which Hyperband finishes them."""
    axes = create_axes("training so far, in full-length trials", "estimate", FULL_WIDTH)
    trials = sorted(result.trials, key=lambda trial: (trial.bracket, trial.share))
    cumulative_costs = accumulate(trial.share for trial in trials)
    points = {
        trial.name: (cost, trial.estimate)
        for trial, cost in zip(trials, cumulative_costs, strict=True)
        if trial.estimate
    }
    _plot_trials(axes, trials, points)
    selectable_names = points.keys() & {candidate.name for candidate in result.candidates}
    if usable := [trial for trial in trials if trial.usable and trial.name in selectable_names]:
        _plot_running_best(axes, usable, points)
    if DEFAULT_TRIAL_NAME in points:
        _, estimate = points[DEFAULT_TRIAL_NAME]
        axes.axhline(estimate, color=ORANGE, linestyle=":", label="default settings")
    if result.best in points:
        plot_best_marker(axes, *points[result.best])
    return render_svg(axes, 5, include_zero=False)


def _plot_running_best(axes: Axes, trials: Sequence[TrialResult], points: Points) -> None:
    # As in the ranking, a trial that was stopped early counts only until one has trained longer.
    best_trials = accumulate(trials, lambda *pair: min(pair, key=lambda t: (-t.share, t.estimate)))
    best_estimates = [points[trial.name][1] for trial in best_trials]
    costs, estimates = zip(*points.values(), strict=True)
    axes.step(
        [*(points[trial.name][0] for trial in trials), max(costs)],
        [*best_estimates, best_estimates[-1]],
        where="post",
        color=BLUE,
        label="best so far",
    )
    bottom = min(estimates)
    top = min(max(estimates), max(_MAX_ESTIMATE_RATIO * best_estimates[-1], *best_estimates))
    margin = 0.1 * (top - bottom) + 1e-6
    axes.set_ylim(bottom - margin, top + margin)


def _plot_trials(axes: Axes, trials: Sequence[TrialResult], points: Points) -> None:
    """A marker's area grows with the trial's training length."""
    styles = (True, BLUE, "admissible"), (False, _UNUSABLE_COLOR, "not admissible")
    for is_usable, color, label in styles:
        if group := [t for t in trials if t.usable == is_usable and t.name in points]:
            x_values, y_values = zip(*(points[trial.name] for trial in group), strict=True)
            marker_areas = [10 + 40 * trial.share for trial in group]
            axes.scatter(x_values, y_values, marker_areas, color, label=label)

"""The rows and the axis of the ranking chart, which the page and the exported files share."""

from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from ganbound.report.alternatives import get_criteria, select_leading_candidates
from ganbound.report.formatting import describe_selection_state, shorten_names
from ganbound.report.plotting import BLUE, GREEN, ORANGE, RED
from ganbound.schemas.results import Result
from ganbound.schemas.rows import CandidateResult

_MAX_CANDIDATE_COUNT = 20
# A baseline or an unusable candidate may extend the axis this far, since it squeezes the others.
_MAX_AXIS_RATIO = 1.6
_COLOR_BY_STATE = {"best": GREEN, "tied": BLUE, "": "#333333"}
_EXCLUDED_COLOR = "#757575"


class Marker(NamedTuple):
    field: str
    label: str
    # Matplotlib's code.
    shape: str
    # None for the colour of its row.
    color: str | None


_MARKERS = (
    Marker("label_free_estimate", "label-free estimate", "|", ORANGE),
    Marker("true_error", "true error", "x", RED),
    Marker("estimate", "estimate", "o", None),
)


class ChartRow(NamedTuple):
    candidate: CandidateResult
    label: str
    # Its state, and the criteria that would select it.
    remark: str
    color: str
    # False if it has a value beyond the axis. It then has no interval and no markers.
    is_drawn: bool


class RankingChart(NamedTuple):
    rows: list[ChartRow]
    markers: list[Marker]
    # From 0 on.
    ticks: list[float]
    has_intervals: bool
    axis_label: str
    # The number of candidates that have no row.
    omitted_count: int

    def compute_position(self, value: float) -> float:
        """Return the position of `value` on the axis, from 0 to 1."""
        return value / self.ticks[-1]


def build_ranking_chart(result: Result) -> RankingChart | None:
    """Return None unless several candidates, or one and a baseline, have an estimate."""
    leading = select_leading_candidates(result.candidates, result.command, _MAX_CANDIDATE_COUNT)
    candidates = [c for c in leading if c.estimate is not None and not c.is_from_noise]
    omitted_count = len(result.candidates) - len(candidates)
    candidates += [c for c in getattr(result, "baselines", ()) if c.estimate is not None]
    if len(candidates) < 2:
        return None
    markers = [m for m in _MARKERS if any(getattr(c, m.field) is not None for c in candidates)]
    usable = [c for c in candidates if (c.rank and c.usable) or c.name == result.best] or candidates
    limit = _MAX_AXIS_RATIO * max(map(_get_max_value, usable))
    max_value = max(value for value in map(_get_max_value, candidates) if value <= limit)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, max_value or 1)
    criteria = get_criteria(result)
    names = shorten_names(result.candidates)
    rows = []
    for candidate in candidates:
        state = describe_selection_state(candidate, result)
        remark = ", ".join(filter(None, [state, *criteria.get(candidate.name, [])]))
        is_drawn = _get_max_value(candidate) <= max(max_value, ticks[-1])
        color = _COLOR_BY_STATE.get(state, _EXCLUDED_COLOR)
        rows.append(
            ChartRow(candidate, names.get(candidate.name, candidate.name), remark, color, is_drawn)
        )
    loss = "squared" if result.settings.get("loss") == "l2" else "absolute"
    return RankingChart(
        rows,
        markers,
        [float(tick) for tick in ticks],
        any(candidate.estimate_lower is not None for candidate in candidates),
        f"mean {loss} error for each pixel (lower is better)",
        omitted_count,
    )


def _get_max_value(candidate: CandidateResult) -> float:
    fields = "estimate_upper", *(marker.field for marker in _MARKERS)
    return max(getattr(candidate, field) or 0 for field in fields)

"""The cells of the ranking table, which the page and the LaTeX export share."""

from collections.abc import Sequence
from typing import NamedTuple

from ganbound.report.formatting import (
    describe_selection_state,
    format_estimate_interval,
    format_metric,
    sort_by_rank,
)
from ganbound.schemas.results import Result
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.search_results import SearchResult

# By field of `CandidateResult`.
_METRIC_LABELS = {
    "true_error": "true error",
    "estimate": "estimate",
    "estimate_lower": "90% interval",
    "pair_error": "pair error",
    "label_free_rank": "label-free rank",
    "label_free_estimate": "label-free estimate",
    "bound": "bound",
    "discrepancy": "discrepancy",
    "mismatch": "mismatch",
}
_SET_METRIC_LABELS = {
    "kid": "KID",
    "frechet_distance": "Fréchet distance",
    "precision": "precision",
    "recall": "recall",
}


class Cell(NamedTuple):
    text: str
    # What it sorts by, if it is a number.
    value: float | None = None


class Column(NamedTuple):
    # A field of `CandidateResult`, or else "state", "setting" or "training".
    field: str
    label: str
    cells: list[Cell]


class RankingTable(NamedTuple):
    # By rank, followed by the baselines.
    rows: list[CandidateResult]
    states: list[str]
    columns: list[Column]


def build_ranking_table(result: Result) -> RankingTable:
    """A metric that no row has is omitted."""
    rows = [*sort_by_rank(result.candidates), *getattr(result, "baselines", ())]
    states = [describe_selection_state(row, result) for row in rows]
    columns = [
        Column("rank", "rank", [Cell(str(row.rank or ""), row.rank) for row in rows]),
        Column("name", "name", [Cell(row.name) for row in rows]),
        Column("state", "", [*map(Cell, states)]),
    ]
    labels = dict(_METRIC_LABELS)
    if isinstance(result, SearchResult):
        columns += _list_trial_columns(result, rows)
    # A trial's settings leave no room for the metrics that have no part in its rank.
    if not isinstance(result, SearchResult) or any(row.is_from_noise for row in rows):
        labels |= _SET_METRIC_LABELS
    for field, label in labels.items():
        if any(getattr(row, field) is not None for row in rows):
            columns.append(Column(field, label, [_create_metric_cell(row, field) for row in rows]))
    return RankingTable(rows, states, columns)


def _create_metric_cell(row: CandidateResult, field: str) -> Cell:
    value = getattr(row, field)
    if field == "estimate_lower":
        return Cell(format_estimate_interval(row), value)
    return Cell(str(value) if isinstance(value, int) else format_metric(value), value)


def _list_trial_columns(result: SearchResult, rows: Sequence[CandidateResult]) -> list[Column]:
    trials = [result.trial(row.name) for row in rows]
    columns = [
        Column("setting", name, [_create_setting_cell(t.settings.get(name, "")) for t in trials])
        for name in result.trials[0].settings
    ]
    return [
        *columns,
        Column("training", "trained", [Cell(f"{t.share:.0%}", t.share) for t in trials]),
        Column("training", "steps", [Cell(str(t.steps), t.steps) for t in trials]),
    ]


def _create_setting_cell(value: object) -> Cell:
    return Cell(str(value), float(value) if isinstance(value, int | float) else None)

"""Results as terminal tables."""

import sys
from collections.abc import Callable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ganbound.metrics.set_metrics import SetComparison
from ganbound.report.formatting import (
    MISSING_VALUE,
    SET_METRIC_DESCRIPTIONS,
    describe_selection_state,
    format_estimate_interval,
    format_metric,
    get_candidate_noun,
    sort_by_rank,
)
from ganbound.report.validation_text import (
    STATISTIC_LABELS,
    describe_agreement_scope,
    format_statistic,
    format_statistic_interval,
    list_compared_candidates,
)
from ganbound.schemas.results import RunResult
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.validation_results import Agreement, ValidateResult

# By header, the function that formats a cell.
type Columns = dict[str, Callable[[CandidateResult], str]]

_MAX_RANKING_ROWS, _MAX_AUDIT_ROWS = 10, 20
_TRANSLATOR_COLUMNS: Columns = {
    "estimate": lambda candidate: format_metric(candidate.estimate),
    "90% interval": format_estimate_interval,
    "bound": lambda candidate: format_metric(candidate.bound),
    "KID": lambda candidate: format_metric(candidate.kid),
    "Fréchet": lambda candidate: format_metric(candidate.frechet_distance),
}
_DIAGNOSTIC_HEADERS = "KID", "Fréchet"
_TRUE_PAIR_COLUMNS: Columns = {
    "estimate": _TRANSLATOR_COLUMNS["estimate"],
    "90% interval": format_estimate_interval,
    "on pairs": lambda candidate: format_metric(candidate.pair_error),
    "label-free": lambda c: (
        format_metric(c.label_free_estimate)
        + (f" (#{c.label_free_rank})" if c.label_free_rank else "")
    ),
}
_GENERATOR_COLUMNS: Columns = {
    "Fréchet": lambda candidate: format_metric(candidate.frechet_distance),
    "discrepancy": lambda candidate: format_metric(candidate.discrepancy),
    "precision": lambda candidate: format_metric(candidate.precision),
    "recall": lambda candidate: format_metric(candidate.recall),
}


def build_ranking_table(result: RunResult, console: Console) -> Table:
    """List the first candidates by rank, then the baselines.

    Columns without values are omitted. So are those that take no part in the choice, if the
    candidates' names would otherwise wrap in `console`.
    """
    table = _build_ranking_table(result, omitted_headers=())
    unlimited_options = console.options.update_width(sys.maxsize)
    if console.measure(table, options=unlimited_options).maximum <= console.width:
        return table
    table = _build_ranking_table(result, _DIAGNOSTIC_HEADERS)
    if not console.is_terminal:  # A file has no width, and a wrapped name reads as another epoch.
        table.width = console.measure(table, options=unlimited_options).maximum
    return table


def _build_ranking_table(result: RunResult, omitted_headers: tuple[str, ...]) -> Table:
    ranked = sort_by_rank(result.candidates)
    max_row_count = _MAX_AUDIT_ROWS if result.command == "audit" else _MAX_RANKING_ROWS
    rows = [*ranked[:max_row_count], *getattr(result, "baselines", ())]
    is_from_noise = any(candidate.is_from_noise for candidate in ranked)
    all_columns = {h: f for h, f in _TRANSLATOR_COLUMNS.items() if h not in omitted_headers}
    if is_from_noise:
        all_columns = _GENERATOR_COLUMNS
    elif result.labeled_inputs:
        all_columns = _TRUE_PAIR_COLUMNS
    columns = {
        header: format_cell
        for header, format_cell in all_columns.items()
        if any(format_cell(candidate) != MISSING_VALUE for candidate in rows)
    }
    table = _create_table("#", get_candidate_noun(result.command), *columns, "")
    for column in table.columns[2:-1]:
        column.no_wrap = True
    for candidate in rows:
        table.add_row(
            str(candidate.rank or ""),
            Text(candidate.name),
            *(format_cell(candidate) for format_cell in columns.values()),
            describe_selection_state(candidate, result),
        )
    if len(ranked) > max_row_count:
        table.caption = f"candidates.csv has the other {len(ranked) - max_row_count}."
    return table


def build_true_error_table(result: ValidateResult) -> Table:
    rows = list_compared_candidates(result)
    table = _create_table("candidate", "true error", "above the lowest", "PSNR", "SSIM", "")
    for candidate, excess in rows[:_MAX_AUDIT_ROWS]:
        excess_text = format_statistic(excess.value, "regret") if excess else ""
        if excess and (interval := format_statistic_interval(excess, "regret")):
            excess_text += f" ({interval})"
        table.add_row(
            Text(candidate.name),
            format_metric(candidate.true_error),
            excess_text,
            *map(format_metric, (candidate.psnr, candidate.ssim)),
            "selected" if candidate.name == result.best else candidate.flaw,
        )
    if len(rows) > _MAX_AUDIT_ROWS:
        table.caption = f"candidates.csv has the other {len(rows) - _MAX_AUDIT_ROWS}."
    return table


def build_agreement_table(agreement: Agreement) -> Table:
    title = Text(f"over {agreement.count} {describe_agreement_scope(agreement)}")
    table = _create_table(title, "", "95% interval")
    for field, label in STATISTIC_LABELS.items():
        if (statistic := getattr(agreement, field)).value is not None:
            value = format_statistic(statistic.value, field)
            table.add_row(label, value, format_statistic_interval(statistic, field))
    table.add_row("p-value of r", format_metric(agreement.p_value))
    return table


def build_comparison_table(feature_name: str, metrics: SetComparison) -> Table:
    table = _create_table(f"on {feature_name}", "generated", "real against real")
    for field, (label, _) in SET_METRIC_DESCRIPTIONS.items():
        values = getattr(metrics, field), getattr(metrics.real_halves, field)
        table.add_row(label, *map(format_metric, values))
    return table


def _create_table(*headers: str | Text) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table

"""Table 1, and how well each bound selects, from result rows."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from benchmarks.paper.algorithms import get_admissible_mask, rank_by_bound
from benchmarks.paper.published import get_published_correlations
from benchmarks.paper.trained_models import AUTHORS_BOUND, BOUND
from benchmarks.tables import MISSING_VALUE, Row, format_markdown
from ganbound.metrics.agreement import compute_pearson, compute_regret

# In the order of the published columns.
_TABLE_1_COLUMNS = {
    BOUND: "bound",
    "gan_a": "GAN_A",
    "gan_b": "GAN_B",
    "constraint": "Cycle_A or L_D",
    "cycle_b": "Cycle_B",
}
_MIN_POINT_COUNT = 4
_KEY_COLUMNS = ("algorithm", "method", "loss")


def format_summary(rows: Sequence[Row]) -> str:
    """Return Table 1, the tables of both bounds, and Hyperband's table, if they have rows."""
    correlated_rows = [row for row in rows if row["algorithm"] != 4]
    authors_rows = [row for row in correlated_rows if AUTHORS_BOUND in row["series"]]
    tables = {
        "Pearson's r with the true error, as measured and (as published)": correlated_rows
        and _format_table1(correlated_rows),
        "The bound": correlated_rows and _format_bound_table(correlated_rows, BOUND),
        "The bound from the authors' witness": authors_rows
        and _format_bound_table(authors_rows, AUTHORS_BOUND),
        "True error of the selected model": len(correlated_rows) < len(rows)
        and _format_hyperband_table([row for row in rows if row["algorithm"] == 4]),
    }
    return "\n\n".join(f"{title}:\n\n{table}" for title, table in tables.items() if table)


def compute_correlation(row: Row, name: str, mask: np.ndarray | None = None) -> float:
    """Return r of the series `name` with the true error, or NaN if `mask` leaves too few points."""
    if name not in row["series"]:
        return np.nan
    values = np.array([row["series"][name], row["series"]["true_error"]])
    values = values if mask is None else values[:, mask]
    return float(compute_pearson(*values)) if values.shape[1] >= _MIN_POINT_COUNT else np.nan


def summarize_bound(row: Row, name: str) -> dict[str, float]:
    """Return the statistics of the bound `name`. Algorithm 3 selects nothing, so has no regret."""
    true_errors, admissible = np.array(row["series"]["true_error"]), row["admissible"][name]
    regret = compute_regret(true_errors, rank_by_bound(row, name)[0])
    return {
        "r": compute_correlation(row, name),
        "r, both admissible": compute_correlation(row, name, get_admissible_mask(row, name)),
        "r of distance to median image": compute_correlation(row, "median_distance"),
        "regret": np.nan if row["algorithm"] == 3 else float(regret),
        "bound ≥ true error": float(np.mean(row["series"][name] >= true_errors)),
        "witnesses that end admissible": float(
            admissible[-1] if row["algorithm"] == 1 else np.mean(admissible)
        ),
    }


def get_selected_value(row: Row, name: str) -> float:
    """Return the value of the series `name` for the candidate that the bound selects."""
    return row["series"][name][rank_by_bound(row)[0]]


def select_longest_trained(row: Row) -> int:
    """Return the index of the evaluation that `tune` would select, which omits stopped trials."""
    is_admissible, evaluations = row["admissible"]["candidate"], row["evaluations"]
    return max(rank_by_bound(row), key=lambda i: (is_admissible[i], evaluations[i]["epochs"]))


def _format_table1(rows: Sequence[Row]) -> str:
    def compute_values(row: Row) -> list[list[float | None]]:
        published = get_published_correlations(row["algorithm"], row["method"], row["dataset"])
        return [[compute_correlation(row, name) for name in _TABLE_1_COLUMNS], [*published]]

    def format_cells(values: np.ndarray) -> list[str]:
        return [
            _format_number(measured) + ("" if np.isnan(published) else f" ({published:.2f})")
            for measured, published in values.T
        ]

    return _format_groups(rows, [*_TABLE_1_COLUMNS.values()], compute_values, format_cells)


def _format_bound_table(rows: Sequence[Row], name: str) -> str:
    return _format_groups(
        rows,
        [*summarize_bound(rows[0], name)],
        lambda row: [*summarize_bound(row, name).values()],
        lambda values: [
            *map(_format_number, values[:3]),
            *(_format_number(v, ".0%") for v in values[3:]),
        ],
    )


def _format_hyperband_table(rows: Sequence[Row]) -> str:
    def compute_values(row: Row) -> list[float]:
        return [
            get_selected_value(row, "true_error"),
            row["series"]["true_error"][select_longest_trained(row)],
            get_selected_value(row["depth_selection"], "true_error"),
            min(row["depth_selection"]["series"]["true_error"]),
            row["series"]["median_error"][0],
        ]

    columns = [
        "Hyperband",
        "its longest trials",
        "depth by the bound",
        "best depth",
        "median target image",
    ]
    return _format_groups(
        rows, columns, compute_values, lambda values: [f"{v:.4f}" for v in values]
    )


def _format_groups(
    rows: Sequence[Row],
    columns: list[str],
    compute_values: Callable[[Row], list],
    format_cells: Callable[[np.ndarray], list[str]],
) -> str:
    """Return a line for each row, and one for each group with the mean of its defined values."""
    lines = []
    for key, group in groupby(rows, lambda row: [row[name] for name in _KEY_COLUMNS]):
        values = {row["dataset"]: np.array(compute_values(row), float) for row in group}
        values["*mean*"] = np.ma.masked_invalid([*values.values()]).mean(0).filled(np.nan)
        lines += [[*key, dataset, *format_cells(each)] for dataset, each in values.items()]
    return format_markdown([*_KEY_COLUMNS, "dataset", *columns], lines)


def _format_number(value: float, template: str = "z.2f") -> str:
    return MISSING_VALUE if np.isnan(value) else format(value, template)

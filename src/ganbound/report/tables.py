"""Results as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ganbound.schemas.results import ErrorUnits, Result
from ganbound.schemas.rows import CandidateResult, ImageResult
from ganbound.schemas.search_results import SearchResult
from ganbound.storage.files import write_atomic

_CANDIDATE_COLUMNS = (
    *("name", "rank", "estimate", "estimate_lower", "estimate_upper", "bound", "discrepancy"),
    *("admissible", "mismatch", "mean_image_estimate", "distance", "step", "flaw", "note"),
    *("precision", "recall"),
)
_TRIAL_COLUMNS = "bracket", "share", "steps", "seconds", "parameters", "estimate", "discrepancy"
# In these a missing value is empty. In the others it is `nan`.
_OPTIONAL_COLUMNS = "rank", "label_free_rank", "step", "flaw", "best_candidate"
_FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"


def write_tables(directory: Path, result: Result) -> None:
    candidates_csv = format_candidates_csv(result.candidates, result.units)
    write_atomic(directory / "candidates.csv", candidates_csv)
    write_atomic(directory / "images.csv", format_images_csv(result.images, result.units))


def format_candidates_csv(candidates: Sequence[CandidateResult], units: ErrorUnits | None) -> str:
    columns = list(_CANDIDATE_COLUMNS)
    if any(candidate.frechet_distance is not None for candidate in candidates):
        columns += ["frechet_distance", "kid"]
    if any(candidate.label_free_rank is not None for candidate in candidates):
        columns += ["label_free_rank", "label_free_estimate", "pair_error"]
    if any(candidate.sample_spread is not None for candidate in candidates):
        columns.append("sample_spread")
    if any(candidate.psnr is not None for candidate in candidates):
        columns += ["psnr", "ssim"]
    return _format_error_table(columns, candidates, units)


def format_images_csv(images: Sequence[ImageResult], units: ErrorUnits | None) -> str:
    columns = [name for name in ImageResult.model_fields if name not in ("true_error", "in_mask")]
    return _format_error_table(columns, images, units)


def format_trials_csv(result: SearchResult) -> str:
    columns = list(_TRIAL_COLUMNS)
    if any(trial.frechet_distance is not None for trial in result.trials):
        columns.append("frechet_distance")
    rows = [
        {"name": trial.name, **trial.settings, "seed": trial.seed}
        | {column: getattr(trial, column) for column in columns}
        for trial in result.trials
    ]
    return _format_csv(list(rows[0]), rows)


def _format_error_table(
    columns: Sequence[str],
    results: Sequence[CandidateResult | ImageResult],
    units: ErrorUnits | None,
) -> str:
    """Append to `columns` the true error, the errors in the mask and in `units`, where known."""
    rows, error_columns = [dict(vars(result)) for result in results], ["estimate", "bound"]
    if any(result.true_error is not None for result in results):
        error_columns.append("true_error")
    if any(row.get("in_mask") for row in rows):
        for row in rows:
            row |= {f"{c}_in_mask": getattr(row["in_mask"], c, None) for c in error_columns}
        error_columns += [f"{column}_in_mask" for column in error_columns]
    columns = [*columns, *(column for column in error_columns if column not in columns)]
    if units:
        for row in rows:
            row |= {f"{c}_in_units": units.convert_error(row[c]) for c in error_columns}
        columns += [f"{column}_in_units" for column in error_columns]
    return _format_csv(columns, rows)


def _format_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(columns)
    writer.writerows([_format_cell(column, row[column]) for column in columns] for row in rows)
    return buffer.getvalue()


def _format_cell(column: str, value: object) -> str:
    match value:
        case None:
            return "" if column in _OPTIONAL_COLUMNS else "nan"
        case bool():
            return str(value).lower()
        case list():
            return "; ".join(value)
        case str() if value.startswith(_FORMULA_PREFIXES):
            return f"'{value}"  # A spreadsheet would evaluate it.
        case _:
            return str(value)

"""Each command's result, on standard output."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from ganbound.cli.tables import (
    build_agreement_table,
    build_comparison_table,
    build_ranking_table,
    build_true_error_table,
)
from ganbound.cli.terminal import create_console
from ganbound.images.file_counts import FileCounts
from ganbound.report.formatting import (
    describe_admissibility,
    format_error,
    format_headline,
    format_metric,
    get_candidate_noun,
    get_masked_errors,
)
from ganbound.report.validation_text import (
    Conclusion,
    describe_conclusion,
    describe_rejection,
    list_validation_notes,
)
from ganbound.schemas.command_settings import MAX_OVERLAY_COUNT
from ganbound.schemas.comparison_results import CompareResult
from ganbound.schemas.results import (
    DemoResult,
    ExportResult,
    GenerateResult,
    Result,
    RunResult,
    ScoreResult,
    TranslateResult,
)
from ganbound.schemas.search_results import SearchResult
from ganbound.schemas.search_space import format_configuration
from ganbound.schemas.validation_results import ValidateResult
from ganbound.storage.run_directory import OVERLAY_DIRECTORY, REPORT_FILE, REVIEW_FILE

_MAX_CANDIDATE_NOTES = 10
_MAX_AGREEMENT_TABLES = 10
_MIN_LABEL_WIDTH = 15
_INADMISSIBLE_NOTE = (
    '"not admissible": as a set, the outputs differ too much from the target images in colour or '
    "texture."
)
_COLOR_BY_STATUS = {"ok": "green", "ambiguous": "yellow"}


def print_run(result: RunResult, directory: Path) -> None:
    console = create_console()
    _print_verdict(console, result)
    if result.candidates:
        console.print(build_ranking_table(result, console), "")
    # Early checkpoints are often flawed, which is no cause for concern.
    candidate_notes = [] if result.command == "train" else _list_candidate_notes(result)
    if any(not (c.admissible or c.flaw) for c in result.candidates):
        candidate_notes.insert(0, _INADMISSIBLE_NOTE)
    _print_paragraph(console, [*candidate_notes, *result.notes])
    summary = _summarize_scored_candidate(result)
    if result.paper_argmin:
        summary["Paper's argmin"] = result.paper_argmin
    _print_summary(console, summary, result.files, directory)


def print_scores(result: ScoreResult, directory: Path) -> None:
    console = create_console()
    _print_verdict(console, result)
    _print_paragraph(console, [*_list_candidate_notes(result), *result.notes])
    summary = _summarize_scored_candidate(result)
    summary["Flagged"] = f"{len(result.review)} of {len(result.images)}"
    if result.review:
        summary["Review list"] = str(directory / REVIEW_FILE)
        summary["Overlays"] = str(directory / OVERLAY_DIRECTORY)
        if len(result.review) > MAX_OVERLAY_COUNT:
            summary["Overlays"] += f", for the first {MAX_OVERLAY_COUNT}"
    _print_summary(console, summary, result.files, directory)


def print_validation(result: ValidateResult, directory: Path) -> None:
    console = create_console()
    _print_conclusion(console, describe_conclusion(result), list_validation_notes(result))
    if result.status != "ok":
        _print_verdict(console, result)
    console.print(build_true_error_table(result), "")
    if rejection := describe_rejection(result):
        _print_conclusion(console, rejection)
    for agreement in result.agreement[-_MAX_AGREEMENT_TABLES:]:
        console.print(build_agreement_table(agreement), "")
    scored = result.candidate(result.scored or "")
    errors = {
        "True error": result.true_error,
        "Estimated error": scored.estimate,
        "Bound": scored.bound,
    }
    summary = {"Validated": scored.name} | _format_errors(errors, result)
    _print_summary(console, summary, result.files, directory)


def print_comparison(result: CompareResult, directory: Path) -> None:
    console = create_console()
    console.print(result.headline, style=f"bold {'yellow' if result.differ else 'green'}")
    _print_paragraph(console, [result.explanation, *result.notes])
    for feature_name, metrics in result.features.items():
        console.print(build_comparison_table(feature_name, metrics), "")
    summary = {"Discrepancy": format_metric(result.discrepancy)}
    _print_summary(console, summary, result.files, directory)


def print_demo(result: DemoResult, directory: Path) -> None:
    print_run(result, directory)
    if true_errors := [c.true_error for c in result.candidates if c.true_error is not None]:
        create_console().print(
            "\nTraining and the choice saw no true pair. By true error, the best checkpoint has "
            f"{min(true_errors):#.3g}, the last {true_errors[-1]:#.3g} and the best constant image "
            f"{result.constant_image_error:#.3g}."
        )


def print_translation(result: TranslateResult, directory: Path) -> None:
    console, counts = create_console(), result.files["inputs"]
    console.print(
        f"Translated {counts.used} of {counts.found} images with {result.checkpoint} into "
        f"{directory}"
    )
    if result.max_error is not None:
        console.print(
            f"{len(result.doubtful)} are doubtful, with an estimate above {result.max_error:g}. "
            f"They are in {directory / 'doubtful'}, and listed in {directory / 'doubtful.csv'}"
        )


def print_generation(result: GenerateResult, directory: Path) -> None:
    create_console().print(f"Drew {result.count} images with {result.checkpoint} into {directory}")


def print_export(result: ExportResult, path: Path) -> None:
    scaling_hint = f" Scale the shorter side to {result.side} px." if result.side else ""
    create_console().print(
        f"Wrote {result.checkpoint} to {path}\nIt maps batches of N x {result.channels} x H x W, "
        f"with values from 0 to 1 and sides that are multiples of {result.stride}.{scaling_hint}"
    )


def print_warnings(result: Any) -> None:
    """Print what `--quiet` must not suppress, for the result of any command."""
    console = create_console()
    for contradiction in getattr(result, "contradictions", None) or []:
        console.print(contradiction)
    if result.status not in (None, "ok"):
        details = " ".join(getattr(result, field, "") for field in ("explanation", "advice"))
        console.print(f"{result.status}: {details}".rstrip(": "))
    if skipped_count := _count_skipped_files(getattr(result, "files", {})):
        console.print(f"{skipped_count} images were skipped. result.json names them.")


def _list_candidate_notes(result: Result) -> list[str]:
    notes = [
        f"{candidate.name} is {describe_admissibility(candidate)}. {candidate.note}".strip()
        for candidate in result.candidates
        if candidate.flaw or candidate.note
    ]
    if len(notes) > _MAX_CANDIDATE_NOTES:
        omitted_count = len(notes) - _MAX_CANDIDATE_NOTES
        notes[_MAX_CANDIDATE_NOTES:] = [f"The report names {omitted_count} more."]
    return notes


def _summarize_scored_candidate(result: Result) -> dict[str, str]:
    """Return values by label, or nothing if no candidate was selected or estimated."""
    if result.scored is None:
        return {}
    scored = result.candidate(result.scored)
    if result.estimate is None and not (result.best and scored.is_from_noise):
        return {}
    summary = {get_candidate_noun(result.command).capitalize(): scored.name}
    if isinstance(result, SearchResult):
        settings = result.trial(scored.name).settings
        summary["Settings"] = format_configuration(settings) or "the default"
    if scored.is_from_noise:
        summary["Fréchet distance"] = format_metric(scored.frechet_distance)
    errors = {"Estimated error": result.estimate, "True error": scored.true_error}
    errors = {label: error for label, error in errors.items() if error is not None}
    return summary | _format_errors(errors | {"Bound": result.bound}, result)


def _format_errors(errors: Mapping[str, float | None], result: Result) -> dict[str, str]:
    """Format `errors`, followed by the errors within the masks of `result`."""
    all_errors = {**errors, **get_masked_errors(result)}
    return {label: format_error(error, result) for label, error in all_errors.items()}


def _print_verdict(console: Console, result: Result) -> None:
    color = _COLOR_BY_STATUS.get(result.status, "red")
    console.print(f"{result.status}: {format_headline(result)}", style=f"bold {color}")
    _print_paragraph(console, [result.explanation, result.advice])


def _print_conclusion(console: Console, conclusion: Conclusion, notes: Sequence[str] = ()) -> None:
    console.print(conclusion.headline, style=f"bold {conclusion.color}")
    console.print("\n".join([*filter(None, [conclusion.explanation]), *notes, ""]))


def _print_paragraph(console: Console, lines: Sequence[str]) -> None:
    if lines:
        console.print("\n".join([*lines, ""]))


def _print_summary(
    console: Console, summary: Mapping[str, str], files: Mapping[str, FileCounts], directory: Path
) -> None:
    rows: dict[str, object] = dict(summary)
    if skipped_count := _count_skipped_files(files):
        rows["Skipped files"] = skipped_count
    rows["Report"] = directory / REPORT_FILE
    label_width = max(_MIN_LABEL_WIDTH, *map(len, rows)) + 2
    for label, value in rows.items():
        console.print(f"{label:<{label_width}}{value}")


def _count_skipped_files(files: Mapping[str, FileCounts]) -> int:
    return sum(counts.skipped for counts in files.values())

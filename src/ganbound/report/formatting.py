"""Numbers and labels that the pages and the terminal share. It must not import PyTorch."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile

from ganbound.schemas.codes import Status
from ganbound.schemas.results import Result, RunResult
from ganbound.schemas.rows import CandidateResult, MappingResult

MISSING_VALUE = "–"

# By field of `SetMetrics`: its label, and how to read it.
SET_METRIC_DESCRIPTIONS = {
    "frechet_distance": ("Fréchet distance", "Lower is closer. It is higher for smaller sets."),
    "kid": ("KID", "Lower is closer. Like sets scatter around 0."),
    "mmd": ("MMD²", "All moments, through a Gaussian kernel. Like sets scatter around 0."),
    "inception_style_score": ("Inception-style score", "About how many clear classes occur."),
    "classifier_accuracy": ("classifier accuracy", "On held-out images. Chance is 0.5."),
    "classifier_p_value": ("its p-value", "Small where the sets differ."),
    "precision": ("precision", "Low: blurry or noisy."),
    "recall": ("recall", "Low: drops modes."),
}

_MAX_LISTED_NAMES = 4
_CANDIDATE_NOUN_BY_COMMAND = {"train": "checkpoint", "select": "trial", "tune": "trial"}
_HEADLINE_BY_STATUS: dict[Status, str] = {
    "ok": "A {noun} is chosen",
    "ambiguous": "The choice is in doubt",
    "no_admissible_candidate": "No {noun} is fit for use",
    "no_admissible_witness": "The error cannot be estimated",
}


def get_candidate_noun(command: str) -> str:
    """Return what `command` calls its candidates, in the singular."""
    return _CANDIDATE_NOUN_BY_COMMAND.get(command, "candidate")


def format_headline(result: Result) -> str:
    if result.command == "score" and result.status == "ok":
        return "The images are scored"
    if not result.candidates:
        return "The references are fitted"
    return _HEADLINE_BY_STATUS[result.status].format(noun=get_candidate_noun(result.command))


def format_names(names: Sequence[str], max_count: int = _MAX_LISTED_NAMES) -> str:
    """Return "a, b and c" or, for more than `max_count` names, "a, b, c and 5 more"."""
    if len(names) > max_count:
        names = [*names[: max_count - 1], f"{len(names) - max_count + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shorten_names(candidates: Sequence[CandidateResult]) -> dict[str, str]:
    """Map each name to itself without the directories that all share, such as a run's name."""
    names = [candidate.name for candidate in candidates]
    directories = zip(*(name.split("/")[:-1] for name in names), strict=False)
    count = len([*takewhile(lambda parts: len(set(parts)) == 1, directories)]) if names[1:] else 0
    return {name: name.split("/", count)[-1] or name for name in names}


def format_metric(value: float | None) -> str:
    """Return three significant digits, without an exponent from 100 to a million."""
    if value is None:
        return MISSING_VALUE
    return f"{value:{'.0f' if 100 <= value < 1e6 else '#.3g'}}"


def format_in_units(error: float | None, result: Result) -> str:
    """Return `error` (0..1) in the units of the target's files, or "" if their range is 0..1."""
    if error is None or result.units is None or result.units.factor == 1:
        return ""
    value = error * result.units.factor
    return f"{value:{',.0f' if value >= 100 else '#.3g'}} {result.units.name}"


def format_error(error: float | None, result: Result) -> str:
    """Return text such as "0.100 (25.5 levels)"."""
    in_units = format_in_units(error, result)
    return f"{format_metric(error)} ({in_units})" if in_units else format_metric(error)


def format_estimate_interval(candidate: CandidateResult) -> str:
    limits = candidate.estimate_lower, candidate.estimate_upper
    return MISSING_VALUE if None in limits else "{:#.2g}–{:#.2g}".format(*limits)


def get_masked_errors(result: Result) -> dict[str, float]:
    """Return, by label, the errors within the masks that `result` has."""
    labels = {"true_error": "True error", "estimate": "Estimate", "bound": "Bound"}
    return {
        f"{label} in mask": error
        for field, label in labels.items()
        if (error := getattr(result.in_mask, field, None)) is not None
    }


def describe_admissibility(mapping: MappingResult) -> str:
    return mapping.flaw or ("admissible" if mapping.admissible else "not admissible")


def describe_selection_state(candidate: CandidateResult, result: Result) -> str:
    """Return "best", "tied", "baseline", why `candidate` cannot be selected, or ""."""
    if any(candidate is baseline for baseline in getattr(result, "baselines", ())):
        return "baseline"
    if candidate.name == result.best:
        return "best"
    if isinstance(result, RunResult) and candidate.name in result.tied_candidates:
        return "tied"
    return "" if candidate.usable else describe_admissibility(candidate)


def sort_by_rank(candidates: Iterable[CandidateResult]) -> list[CandidateResult]:
    return sorted(candidates, key=lambda candidate: candidate.rank or math.inf)


def remove_control_characters(text: str) -> str:
    """Return `text` on one line, with a space for each character that is not printable."""
    return "".join(character if character.isprintable() else " " for character in text)

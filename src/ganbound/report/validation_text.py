"""The text of a validation, which the page and the terminal share. It must not import PyTorch."""

import math
from typing import Literal, NamedTuple

from ganbound.report.calibration_text import describe_group_caveat
from ganbound.report.formatting import MISSING_VALUE, format_names, sort_by_rank
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.validation_results import (
    Agreement,
    ErrorExcess,
    PairedComparison,
    Statistic,
    ValidateResult,
)

# By field of `Agreement`.
STATISTIC_LABELS = {
    "pearson": "Pearson r",
    "spearman": "Spearman",
    "r_squared": "R²",
    "regret": "regret",
    "coverage": "coverage",
    "tightness": "tightness",
}

_STATISTIC_FORMATS = {"regret": "{:.1%}", "coverage": "{:.0%}", "tightness": "{:.2f}×"}
# A selection that is certain to be within this fraction of the lowest error needs no more pairs.
_MAX_NEGLIGIBLE_EXCESS = 0.02
# An order of images with a lower `RejectionCurve.gain` is of no practical use.
_MIN_USEFUL_GAIN = 0.25


class Conclusion(NamedTuple):
    headline: str
    color: Literal["green", "yellow", "red"]
    explanation: str = ""


def describe_conclusion(result: ValidateResult) -> Conclusion:
    """Return what the pairs show: a contradiction, the better candidate, or that they cannot."""
    conclusion = _describe_comparison(result.comparison, result.best) if result.comparison else None
    if result.contradictions:
        explanation = f"{conclusion.headline}. {conclusion.explanation}" if conclusion else ""
        return Conclusion("The true pairs contradict the run", "red", explanation)
    if conclusion:
        return conclusion
    if result.contradictions is None:
        return Conclusion("The true pairs are too few to judge the run", "yellow")
    return Conclusion("The true pairs do not contradict the run", "green")


def _describe_comparison(comparison: PairedComparison, selected: str | None) -> Conclusion:
    lowest, others = comparison.lowest, comparison.others
    unresolved = [row for row in others if not row.is_significant]
    selected_row = next((row for row in others if row.name == selected), None)
    row = selected_row or (unresolved or others)[0]
    explanation = _describe_excess(comparison, row, selected)
    unresolved_names = format_names([lowest, *(each.name for each in unresolved)])
    if selected_row and selected_row.is_significant:
        if unresolved:
            explanation += f" They are inconclusive between {unresolved_names}."
        headline = f"The true pairs show that {lowest} is better than the selected {selected}"
        return Conclusion(headline, "red", explanation)
    if not unresolved:
        return Conclusion(f"The true pairs show that {lowest} is best", "green", explanation)
    limits = [
        max(-each.excess.low, each.excess.high)
        if each.excess.low is not None and each.excess.high is not None
        else math.inf
        for each in unresolved
    ]
    if max(limits) <= _MAX_NEGLIGIBLE_EXCESS:
        headline = (
            f"The true pairs show that {unresolved_names} are within {_MAX_NEGLIGIBLE_EXCESS:.0%} "
            "of each other"
        )
        return Conclusion(headline, "green", explanation)
    headline = f"The true pairs are inconclusive between {unresolved_names}"
    return Conclusion(headline, "yellow", f"{explanation} More pairs would narrow that down.")


def _describe_excess(comparison: PairedComparison, row: ErrorExcess, selected: str | None) -> str:
    def format_name(name: str) -> str:
        return f"the selected {name}" if name == selected else name

    interval = format_statistic_interval(row.excess, "regret")
    precision = f"95% interval: {interval}" if interval else "too few for an interval"
    return (
        f"The true error of {format_name(row.name)} is {row.excess.value:.1%} higher than that of "
        f"{format_name(comparison.lowest)} ({precision}). It is higher on {row.worse_pairs} of "
        f"{comparison.pairs} pairs."
    )


def describe_rejection(result: ValidateResult) -> Conclusion | None:
    """Return whether the estimates put the images in a useful order, if that was measured."""
    if (curve := result.rejection) is None or (gain := curve.gain).value is None:
        return None
    interval = format_statistic_interval(gain, "coverage")
    explanation = (
        f"Discarding the images with the highest estimates achieves {gain.value:.0%} of the "
        f"possible reduction in true error{f' (95% interval: {interval})' if interval else ''}, "
        f"where a random order has 0%. For the worst fifth it is {curve.worst_fifth_gain:.0%}."
    )
    if gain.high is not None and gain.high < 0:
        headline = "The order of the images is worse than chance"
    elif gain.value < _MIN_USEFUL_GAIN:
        headline = "The order of the images is near chance"
    elif gain.low is None or gain.low <= 0:
        headline = "The pairs are too few to tell the order of the images from chance"
    else:
        return Conclusion("The order of the images is better than chance", "green", explanation)
    advice = "Do not rely on the estimates to decide which outputs to review."
    return Conclusion(headline, "yellow", f"{explanation} {advice}")


def list_compared_candidates(
    result: ValidateResult,
) -> list[tuple[CandidateResult, Statistic | None]]:
    """Return the measured candidates by true error, each with its excess over the lowest."""
    others = result.comparison.others if result.comparison else []
    excesses = {row.name: row.excess for row in others}
    measured = [c for c in sort_by_rank(result.candidates) if c.true_error is not None]
    return [(c, excesses.get(c.name)) for c in sorted(measured, key=lambda c: c.true_error or 0)]


def list_validation_notes(result: ValidateResult) -> list[str]:
    """Return the contradictions, then the calibration, then the result's own notes."""
    notes = [*(result.contradictions or [])]
    if calibration := result.calibration:
        notes.append(
            f"Calibrated: {calibration.bound_factor:.3g} times an image's estimate is a bound at "
            f"{100 * calibration.coverage:g}%. It covered {calibration.held_out_coverage:.1%} of "
            f"held-out pairs, over {calibration.splits} splits.{describe_group_caveat(calibration)}"
            " To use it, give `score` this directory as --calibration."
        )
    return [*notes, *result.notes]


def describe_agreement_scope(agreement: Agreement) -> str:
    """Return what `agreement` is computed over, such as "images" or "checkpoints of run-1"."""
    has_series = agreement.of is not None and agreement.over == "checkpoints"
    return f"checkpoints of {agreement.of}" if has_series else agreement.over


def format_statistic(value: float | None, field: str) -> str:
    """`field` is a key of `STATISTIC_LABELS`."""
    return MISSING_VALUE if value is None else _STATISTIC_FORMATS.get(field, "{:.2f}").format(value)


def format_statistic_interval(statistic: Statistic, field: str) -> str:
    if statistic.low is None:
        return ""
    return f"{format_statistic(statistic.low, field)} to {format_statistic(statistic.high, field)}"

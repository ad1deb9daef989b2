"""The first screen of a run's page: the title, and answers on the selection."""

from collections.abc import Sequence

from ganbound.report.alternatives import Alternative, find_alternatives
from ganbound.report.formatting import (
    format_headline,
    format_metric,
    format_names,
    get_candidate_noun,
    sort_by_rank,
)
from ganbound.schemas.results import Result, RunResult
from ganbound.schemas.rows import CandidateResult

_MAX_TIED_NAMES = 12
_MAX_SUGGESTED_INPUTS = 3
_MAX_STRENGTH_COUNT = 2
# By the name of each score that has a weight in the ranking: what a low value shows.
_ASPECT_BY_SCORE = {
    "consensus": "agreement with the others' outputs",
    "token_distribution": "likeness to the target images in content",
    "token_precision": "realism of small regions",
    "nearest_patch": "closeness to similar parts of target images",
    "image_tones": "brightness and contrast",
    "mean_embedding": "overall appearance",
    "texture": "fine texture",
    "mismatch": "faithfulness to the input",
    "transported_consensus": "agreement with the others once tones are matched",
}


def format_title(result: Result) -> str:
    if not (isinstance(result, RunResult) and result.best and result.candidates[1:]):
        return format_headline(result)
    if result.status == "ok":
        return f"Use {result.best}"
    return f"{format_headline(result)}: {result.best} ranks first"


def list_answers(result: Result) -> dict[str, str]:
    """Return the texts by their headings, without those that do not apply."""
    answers = {}
    if isinstance(result, RunResult) and result.best:
        best = result.candidate(result.best)
        if not best.is_from_noise:
            answers = {
                "Ties": _describe_ties(result),
                "Why it won": _explain_rank(result, best),
                "How sure": _describe_certainty(result, best),
                "Other criteria": " ".join(
                    describe_alternative(alternative, result)
                    for alternative in find_alternatives(result.candidates, result.command)
                ),
            }
    answers["What next"] = f"{result.advice} {_suggest_pairs(result)}".strip()
    return {heading: text for heading, text in answers.items() if text}


def describe_alternative(alternative: Alternative, result: RunResult) -> str:
    candidate, best = alternative.candidate, sort_by_rank(result.candidates)[0]
    outcome = f"ranks {format_ordinal(candidate.rank or 0)}"
    if not candidate.usable:
        outcome = f"is {candidate.flaw or 'not admissible'}"
    elif candidate.name in result.tied_candidates:
        outcome += " and ties"
    elif excess := _format_excess(candidate, best):
        outcome += f", with an estimated error {excess}"
    criteria = " and the ".join(alternative.criteria)
    return f"Choosing the {criteria} gives {candidate.name} instead, which {outcome}."


def format_ordinal(number: int) -> str:
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def format_pair_count(count: int) -> str:
    return f"{count} true pair{'' if count == 1 else 's'}"


def _describe_ties(result: RunResult) -> str:
    if not result.candidates[1:]:
        return ""
    names = [name for name in result.tied_candidates if name != result.best]
    return f"{format_names(names, _MAX_TIED_NAMES)}." if names else "None."


def _explain_rank(result: RunResult, best: CandidateResult) -> str:
    # True pairs can select a candidate that is not admissible.
    usable = [c for c in sort_by_rank(result.candidates) if c.usable or c is best]
    noun = get_candidate_noun(result.command)
    if not usable[1:]:
        return f"No other {noun} can be used." if result.candidates[1:] else ""
    sentences = []
    if best.pair_error is not None:
        rank = _compute_rank(best.pair_error, [candidate.pair_error for candidate in usable])
        sentences.append(
            f"On the {format_pair_count(len(result.labeled_inputs))} its error is "
            f"{format_metric(best.pair_error)}, which is {format_ordinal(rank)} of {len(usable)}."
        )
        if best.label_free_rank is not None:
            sentences.append(f"Without pairs it ranks {format_ordinal(best.label_free_rank)}.")
    elif result.settings.get("witnesses") == "paper":
        sentences.append("Each estimate is the distance to that one's own witness.")
    else:
        sentences.append(_describe_scores(best, usable, noun))
    if excess := _format_excess(usable[1], best):
        sentences.append(f"The estimated error of the next, {usable[1].name}, is {excess}.")
    return " ".join(sentences).strip()


def _describe_scores(best: CandidateResult, usable: Sequence[CandidateResult], noun: str) -> str:
    ranks = {
        aspect: _compute_rank(value, [candidate.scores.get(name) for candidate in usable])
        for name, aspect in _ASPECT_BY_SCORE.items()
        if (value := best.scores.get(name)) is not None
    }
    if not ranks:
        return ""
    aspects = sorted(ranks, key=ranks.__getitem__)
    *strengths, weakest = (
        f"{format_ordinal(ranks[aspect])} in {aspect}"
        for aspect in (*aspects[:_MAX_STRENGTH_COUNT], aspects[-1])
    )
    ending = f"At worst it is {weakest}."
    if ranks[aspects[-1]] == 1:
        ending = f"It leads in all {len(ranks)} scores."
    return f"Of {len(usable)} admissible {noun}s, it is {' and '.join(strengths)}. {ending}"


def _describe_certainty(result: RunResult, best: CandidateResult) -> str:
    sentences = []
    if result.status != "ok":
        sentences.append("Not sure enough to rely on.")
    elif result.tied_candidates[1:]:
        sentences.append("The order within the tie is a best guess.")
    elif result.reason == "clear_winner":
        sentences.append("Its lead is greater than the uncertainty of the comparison.")
    if best.estimate_lower is not None:
        sentences.append(
            f"Its true error is probably between {best.estimate_lower:#.2g} and "
            f"{best.estimate_upper:#.2g} (90% interval)."
        )
    if count := len(result.labeled_inputs):
        sentences.append(f"The ranking used {format_pair_count(count)}.")
    else:
        sentences.append("The ranking used no true pair, so it is a prediction.")
    return " ".join(sentences)


def _suggest_pairs(result: Result) -> str:
    if not (isinstance(result, RunResult) and result.inputs_to_label):
        return ""
    names = result.inputs_to_label[:_MAX_SUGGESTED_INPUTS]
    if names[0] in result.advice:
        return ""
    purpose = "settle" if result.tied_candidates[1:] else "check"
    return (
        f"To {purpose} the choice, get the true outputs of {format_names(names)}, and repeat the "
        "audit with --truth."
    )


def _compute_rank(value: float, values: Sequence[float | None]) -> int:
    return 1 + sum(other is not None and other < value for other in values)


def _format_excess(candidate: CandidateResult, best: CandidateResult) -> str:
    """Return text such as "12% higher", or "" unless the estimate of `candidate` is higher."""
    if not (candidate.estimate and best.estimate) or candidate.estimate <= best.estimate:
        return ""
    excess = candidate.estimate / best.estimate - 1
    return f"{excess:.0%} higher" if excess >= 0.01 else "under 1% higher"

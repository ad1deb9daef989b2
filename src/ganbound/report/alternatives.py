"""The candidates that the usual criteria, KID and the last epoch, would select."""

from collections.abc import Sequence
from typing import NamedTuple

from ganbound.report.formatting import sort_by_rank
from ganbound.schemas.results import Result
from ganbound.schemas.rows import CandidateResult


class Alternative(NamedTuple):
    candidate: CandidateResult
    # Such as "lowest KID". Both criteria may select one candidate.
    criteria: list[str]


def find_alternatives(candidates: Sequence[CandidateResult], command: str) -> list[Alternative]:
    """Return the selections that differ from rank 1. Checkpoints must be in training order."""
    top, *others = sort_by_rank(candidates)
    if top.estimate is None or top.is_from_noise:
        return []
    with_kid = [candidate for candidate in (top, *others) if candidate.kid is not None]
    selections = {"lowest KID": min(with_kid, key=lambda c: c.kid or 0, default=top)}
    if command == "train":
        selections["last checkpoint"] = candidates[-1]
    elif top.series is not None:
        selections["last epoch"] = [c for c in candidates if c.series == top.series][-1]
    alternatives: dict[str, Alternative] = {}
    for criterion, candidate in selections.items():
        # CycleGAN's `latest` is often a copy of a numbered epoch.
        if (candidate.kid, candidate.distance) != (top.kid, top.distance):
            alternative = alternatives.setdefault(candidate.name, Alternative(candidate, []))
            alternative.criteria.append(criterion)
    return [*alternatives.values()]


def get_criteria(result: Result) -> dict[str, list[str]]:
    """Return, by the name of each alternative, the criteria that select it."""
    alternatives = find_alternatives(result.candidates, result.command)
    return {candidate.name: criteria for candidate, criteria in alternatives}


def select_leading_candidates(
    candidates: Sequence[CandidateResult], command: str, count: int
) -> list[CandidateResult]:
    """Return `count` candidates by rank: the alternatives, and the best of the others."""
    ranked = sort_by_rank(candidates)
    alternatives = [candidate for candidate, _ in find_alternatives(candidates, command)]
    by_name = {candidate.name: candidate for candidate in (ranked[0], *alternatives, *ranked)}
    return sort_by_rank([*by_name.values()][:count])

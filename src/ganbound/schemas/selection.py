"""The outcome of a ranking, before `report/` words it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ganbound.schemas.codes import STATUS_BY_REASON, Reason, Status
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.rows import CandidateResult, WitnessResult


@dataclass(frozen=True)
class SelectionResult:
    # In the order given. Each has a rank.
    candidates: list[CandidateResult]
    reason: Reason
    # The best candidate and those that cannot be distinguished from it, by rank.
    tied_candidates: list[str] = field(default_factory=list)
    # The fraction by which the best candidate's error may exceed a tied one's.
    possible_regret: float = 0.0
    # What the reason refers to: the conflicting witnesses, or the classes of poor samples.
    subjects: list[str] = field(default_factory=list)
    # The stored references, then the trained witnesses.
    witnesses: list[WitnessResult] = field(default_factory=list)
    # The trained witnesses' total weight in the consensus; 1 with paper witnesses.
    witness_weight: float = 0.0
    # Rows for comparison, which have no rank.
    baselines: list[CandidateResult] = field(default_factory=list)
    image_scale: ImageScale = field(default_factory=ImageScale)
    # With paper witnesses: the lowest estimate, with no admissibility check.
    paper_argmin: str | None = None
    # Why training had to be stopped.
    divergence: str | None = None
    # In an audit: the inputs whose true outputs were used, and those that would help most.
    labeled_inputs: list[str] = field(default_factory=list)
    inputs_to_label: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        return STATUS_BY_REASON[self.reason]

    @property
    def top_candidate(self) -> CandidateResult:
        """The candidate of rank 1, even if it is not fit for use."""
        return next(candidate for candidate in self.candidates if candidate.rank == 1)

    @property
    def best(self) -> str | None:
        return self.top_candidate.name if self.status in ("ok", "ambiguous") else None


def assign_ranks(
    candidates: Sequence[CandidateResult], ordered_names: Sequence[str]
) -> list[CandidateResult]:
    """Return copies of `candidates` with ranks. Those not in `ordered_names` rank last."""
    names = dict.fromkeys([*ordered_names, *(candidate.name for candidate in candidates)])
    ranks = {name: rank for rank, name in enumerate(names, 1)}
    return [c.model_copy(update={"rank": ranks[c.name]}) for c in candidates]

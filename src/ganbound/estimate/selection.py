"""From estimates to ranks, ties and a reason code. No estimate is changed."""

from dataclasses import dataclass, field

import torch

from ganbound.estimate.config import EstimatorConfig
from ganbound.estimate.ranking import Z_90, Eligibility, Ranking
from ganbound.schemas.codes import Reason

# Outputs that differ by less than this fraction of their estimated error always tie.
_EQUIVALENT_FRACTION = 0.1


@dataclass(frozen=True)
class Selection:
    """Mappings are given by their index."""

    # From rank 1 on.
    order: list[int]
    reason: Reason
    # Those that cannot be distinguished from the best, which is the first. Empty without a best.
    tied: list[int] = field(default_factory=list)
    # The fraction by which the best candidate's error may exceed a tied one's, at one deviation.
    possible_regret: float = 0.0
    conflicting_witnesses: list[int] = field(default_factory=list)


def select_best_candidate(
    ranking: Ranking,
    eligibility: Eligibility,
    target_diversity: float,
    config: EstimatorConfig,
    prefer_later: bool = False,
) -> Selection:
    """Admissible candidates rank first, then the other valid ones, each group by estimate.

    With `prefer_later`, the candidates are checkpoints in training order, and those that tie
    rank from the last one back. A consensus alone would favour the middle of a slow improvement.
    """
    estimates = ranking.estimates
    is_admissible = eligibility.is_admissible & eligibility.is_selectable
    is_eligible = is_admissible & ranking.bounds.isfinite()
    keys = (
        *(~is_eligible, ~is_admissible, ~eligibility.is_admissible, ~eligibility.is_valid),
        *(estimates, ranking.combined_scores),
    )
    rows = list(zip(*(key.tolist() for key in keys), strict=True))
    order = sorted(range(len(rows)), key=rows.__getitem__)
    if not is_admissible[best := order[0]]:
        return Selection(order, "no_admissible_candidate")
    if not is_eligible[best]:
        return Selection(order, "no_admissible_witness")

    # Two errors differ by at most the distance between the outputs, so uncertainty scales with it.
    distances = ranking.pairwise_distances[best]
    deviations, gaps = config.difference_deviation * distances, estimates - estimates[best]
    is_tied = (gaps < Z_90 * deviations) | (distances <= _EQUIVALENT_FRACTION * estimates[best])
    if not prefer_later:  # Early in training, a pattern comes and goes.
        is_tied &= ranking.has_pattern <= ranking.has_pattern[best]
    tied = [index for index in order if is_eligible[index] and is_tied[index]]
    regret = float(torch.expm1((deviations - gaps)[tied].max() / estimates[best]))
    if prefer_later:
        tied.sort(reverse=True)
        order = list(dict.fromkeys([*tied, *order]))

    is_conflicting = (
        eligibility.is_witness
        & eligibility.is_admissible
        & (distances > config.conflict_radius * target_diversity)
        & (ranking.log_fits > ranking.log_fits[best] - config.log_fit_margin)
    )
    reason = determine_tie_reason(regret, config.max_regret)
    if is_conflicting.any():
        reason = "conflicting_witness"
    elif len(tied) == 1:
        reason = "only_admissible_candidate" if is_admissible.sum() == 1 else "clear_winner"
    conflicting = is_conflicting.nonzero()[:, 0].tolist()
    return Selection(order, reason, tied, regret if len(tied) > 1 else 0.0, conflicting)


def determine_tie_reason(possible_regret: float, max_regret: float) -> Reason:
    return "equivalent_ties" if possible_regret <= max_regret else "unresolved_ties"

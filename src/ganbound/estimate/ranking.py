"""From a comparison's scores to an estimate, an interval and a bound for each candidate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ganbound.estimate.comparison import Comparison
from ganbound.estimate.config import EstimatorConfig
from ganbound.estimate.error_level import compute_error_levels, compute_implied_errors
from ganbound.estimate.references import REFERENCE_TYPES
from ganbound.estimate.references.peers import compute_votes
from ganbound.estimate.scores import FIT_SCORES, PEER_SCORES
from ganbound.estimate.standalone import compute_log_errors, compute_standalone_scores

# The normal quantile of a two-sided 90% interval.
Z_90 = 1.645

# Added to consensus distances, as a fraction of the distance to the nearest stored reference.
# Without it, the logarithm of a dominant candidate's distance to itself would be unbounded.
_CONSENSUS_FLOOR = 0.1
# Scores that differ by less than this fraction within a list are equal, not standardised.
_MIN_LOG_DEVIATION = 1e-3
_EPSILON = 1e-6


class Eligibility(NamedTuple):
    """Boolean masks over the mappings of a ranking: candidates, witnesses and baselines."""

    # Not constant, not a copy of its input, and so on. Only these vote in the consensus.
    is_valid: Tensor
    # Without a flaw, and within the discrepancy threshold. These bound each other's errors.
    is_admissible: Tensor
    # A candidate that may be the best.
    is_selectable: Tensor
    # A witness that was not pushed.
    is_witness: Tensor


@dataclass(frozen=True)
class Ranking:
    """One entry per candidate. Errors are in the pixel units of `Comparison`."""

    scores: Mapping[str, Tensor]
    # What orders the candidates: the weighted sum of the normalised scores, or the power law.
    combined_scores: Tensor
    votes: Tensor
    # How well the outputs fit the target set: the log of the consensus weight per vote.
    log_fits: Tensor
    consensus_weights: Tensor
    estimates: Tensor
    lower_limits: Tensor
    upper_limits: Tensor
    # NaN where no other mapping is admissible.
    bounds: Tensor
    pairwise_distances: Tensor
    # Whether most of its outputs have a periodic defect.
    has_pattern: Tensor


def compute_ranking(
    comparison: Comparison,
    eligibility: Eligibility,
    admissible_references: list[str],
    target_diversity: float,
    config: EstimatorConfig,
) -> Ranking:
    """Rank the candidates. `target_diversity` is the distance between two target images."""
    is_voter = eligibility.is_valid if eligibility.is_valid.any() else ~eligibility.is_valid
    distances = comparison.pairwise_distances
    limits = target_diversity, float(distances[is_voter][:, is_voter].max())
    radius = min(a * b for a, b in zip(config.family_radius, limits, strict=True))
    votes = compute_votes(distances, is_voter, radius)

    scores = compute_standalone_scores(comparison)
    log_fits = -torch.stack(
        [power * _compute_clamped_log(scores[name]) for name, power in config.fit_exponents.items()]
    ).sum(0)
    weights = (votes.log() + log_fits).softmax(0)
    nearest_name = min(REFERENCE_TYPES, key=lambda name: float(scores[name] @ weights))
    nearest = scores[nearest_name]
    floor = _CONSENSUS_FLOOR * (nearest @ weights)
    scores |= {name: compute(comparison, weights) + floor for name, compute in PEER_SCORES.items()}
    combined = torch.zeros(len(votes))
    for name, weight in config.score_weights.items():
        combined += weight * normalize_score(name, scores[name], votes)

    levels = compute_error_levels(comparison, scores, nearest, config)
    # Related candidates are no evidence about each other, and standardising magnifies the scores
    # in which they hardly differ. The power law does neither.
    relatedness = _compute_relatedness(distances, levels, votes, config.related_distance)
    log_errors = compute_log_errors(scores, config.power_law)
    combined = _standardize_values(combined, votes).lerp(
        _standardize_values(log_errors, votes), relatedness
    )
    estimates = _calibrate_scores(combined, levels, votes)
    is_well_fitting = log_fits > log_fits[is_voter].max() - config.log_fit_margin
    implied_errors = compute_implied_errors(
        comparison, log_fits, eligibility.is_witness & eligibility.is_admissible
    )
    if implied_errors is not None:
        level, implied = estimates @ weights, implied_errors @ weights
        estimates = estimates * level.clamp(implied, config.max_implied_ratio * implied) / level
    elif nearest_name in admissible_references and (eligibility.is_witness & is_well_fitting).any():
        # Candidates that fit no better than a briefly trained witness are no better than
        # admissible references either. Their distance to those is then their own error.
        distance = sum(w * scores[name] @ weights for name, w in config.image_weights.items())
        estimates = estimates * (distance / (estimates @ weights)).clamp(min=1)
    estimates = (estimates + comparison.pattern_amplitudes).clamp(max=1)
    factor = torch.tensor(Z_90 * config.level_deviation).exp()
    references = [comparison.reference_distances[name] for name in admissible_references]
    copy_radius = config.family_radius[0] * target_diversity
    bounds = _compute_bounds(
        estimates, distances, copy_radius, eligibility.is_admissible, references
    )
    upper_limits = (estimates * factor).clamp(max=1)
    return Ranking(
        scores,
        combined,
        votes,
        log_fits,
        weights,
        estimates,
        estimates / factor,
        upper_limits,
        bounds,
        distances,
        comparison.pattern_amplitudes > 0,
    )


def normalize_score(name: str, values: Tensor, votes: Tensor) -> Tensor:
    """Return the logarithm of score `name`, centred and, for most scores, standardised."""
    mean, deviation = _compute_moments(_compute_clamped_log(values), votes)
    is_standardized = name not in FIT_SCORES or FIT_SCORES[name].is_standardized
    scale = deviation.clamp(min=_MIN_LOG_DEVIATION) if is_standardized else 1
    return (_compute_clamped_log(values) - mean) / scale


def _compute_relatedness(
    distances: Tensor, levels: Tensor, votes: Tensor, midpoint: float
) -> Tensor:
    """Return from 0, for candidates that are as far apart as their errors allow, to 1."""
    pair_weights = (votes[:, None] * votes).fill_diagonal_(0)
    mean_distance = (distances * pair_weights).sum() / pair_weights.sum().clamp(min=_EPSILON)
    ratio = mean_distance / levels[votes > 0].min().clamp(min=_EPSILON)
    return midpoint**4 / (midpoint**4 + ratio**4).clamp(min=_EPSILON)


def _standardize_values(values: Tensor, votes: Tensor) -> Tensor:
    mean, deviation = _compute_moments(values, votes)
    return (values - mean) / deviation.clamp(min=_EPSILON)


def _calibrate_scores(combined: Tensor, levels: Tensor, votes: Tensor) -> Tensor:
    """Give `combined` the mean and spread that the logarithm of `levels` has within the list.

    The scores order the candidates better, but only the levels are in pixel units. A candidate
    without a vote lies outside the scale of the standardised scores, so it keeps its level.
    """
    score_mean, score_deviation = _compute_moments(combined, votes)
    level_mean, level_deviation = _compute_moments(_compute_clamped_log(levels), votes)
    slope = level_deviation / score_deviation.clamp(min=_EPSILON)
    return (level_mean + slope * (combined - score_mean)).exp().where(votes > 0, levels)


def _compute_bounds(
    estimates: Tensor,
    distances: Tensor,
    copy_radius: float,
    is_admissible: Tensor,
    references: list[Tensor],
) -> Tensor:
    """Eq. 9: the distance to the farthest admissible mapping, plus the error of the best one.

    The paper cannot measure the second term. The lowest admissible estimate stands in for it.
    A candidate within `copy_radius` of another is no evidence about it.
    """
    is_witness = is_admissible & (distances > copy_radius)
    columns = torch.column_stack([distances.where(is_witness, -torch.inf), *references])
    farthest = columns.amax(1)
    best_error = estimates[is_admissible].min() if is_admissible.any() else estimates
    bounds = (farthest + best_error).maximum(estimates).clamp(max=1)
    return bounds.where(farthest >= 0, torch.nan)


def _compute_moments(values: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    weights = votes / votes.sum()
    mean = values @ weights
    return mean, ((values - mean).square() @ weights).sqrt()


def _compute_clamped_log(values: Tensor) -> Tensor:
    return values.clamp(min=_EPSILON).log()

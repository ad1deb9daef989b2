"""From an image's error terms to its estimate and bound, alike for every candidate."""

import math
from typing import NamedTuple

import torch
from scipy import optimize
from torch import Tensor

from ganbound.estimate.config import IMAGE_ERROR_CONFIG, ImageErrorConfig
from ganbound.estimate.error_terms import DISTANCE_NAMES, TERM_NAMES
from ganbound.schemas.image_scale import ImageScale

# How sharply a task passes from one kind to another, as the exponent of a logistic curve.
_TRANSITION_EXPONENT = 10
# A distance this many interquartile ranges above the upper quartile is an outlier's.
_OUTLIER_RANGES = 3
# Over this range, an image's least estimate rises. Another patient or scene can reach its start.
_NOVELTY_RANGE = 2, 4


class ImageEvidence(NamedTuple):
    """All that the estimates of N images depend on, beside the run's `ImageScale`."""

    # (N, len(TERM_NAMES)), in pixel units.
    terms: Tensor
    # The others are (N,).
    mismatch: Tensor
    novelty: Tensor
    # To the outputs of unrelated candidates. NaN where the run has none for that input.
    peer_distances: Tensor


def blend_term_weights(
    correlation: float, detail_change: float, config: ImageErrorConfig = IMAGE_ERROR_CONFIG
) -> dict[str, float]:
    """Return the weights of TERM_NAMES that suit a task.

    Args:
        correlation: The median, over a good candidate's outputs, with the linear filter's.
        detail_change: As in `TaskStatistics`.
    """

    def compute_membership(value: float, midpoint: float) -> float:
        odds = (max(value, 0) / midpoint) ** _TRANSITION_EXPONENT
        return odds / (1 + odds)

    restores = compute_membership(correlation, config.correlation_midpoint)
    restores_detail = restores * compute_membership(detail_change, config.detail_change_midpoint)
    kinds = (
        (1 - restores, config.redrawing_weights),
        (restores - restores_detail, config.tone_weights),
        (restores_detail, config.detail_weights),
    )
    return {name: sum(f * weights.get(name, 0) for f, weights in kinds) for name in TERM_NAMES}


def fit_image_scale(
    evidence: ImageEvidence,
    term_weights: dict[str, float],
    estimate: float | None,
    bound: float | None,
    random_error: float,
    exponent: int,
) -> ImageScale:
    """Return the scale at which a candidate's images average to its `estimate`.

    That holds with and without peers. The last two arguments are those of `estimate_image_errors`.
    """
    distances = evidence.terms[:, : len(DISTANCE_NAMES)]
    lower, upper = distances.quantile(torch.tensor([0.25, 0.75]), 0)
    limits = distances.amax(0).minimum(upper + _OUTLIER_RANGES * (upper - lower))
    scale = ImageScale(
        term_weights=term_weights,
        # The reference with the lower limit is the more accurate.
        distance_limits={TERM_NAMES[limits.argmin()]: float(limits.min())},
    )
    lone = _combine_terms(scale, evidence)
    if not estimate or not lone.any():
        return ImageScale()

    def fit_factor(values: Tensor) -> float:
        def compute_surplus(factor: float) -> float:
            estimates = _raise_estimates(factor * values, scale, evidence, random_error)
            return float((estimates.double() ** exponent).mean()) - estimate

        # Gross errors may account for half of the estimate at most.
        limit = (estimate / float((values**exponent).mean())) ** (1 / exponent)
        if compute_surplus(limit) <= 0:
            return limit
        if compute_surplus(limit / 2) >= 0:
            return limit / 2
        return optimize.brentq(compute_surplus, limit / 2, limit, rtol=1e-6)

    scale.estimate_factor = fit_factor(lone)
    if evidence.peer_distances.isfinite().all():
        scale.peer_factor = fit_factor(lone + evidence.peer_distances)
    scale.bound_factor = bound and bound / estimate
    return scale


def estimate_image_errors(
    scale: ImageScale, evidence: ImageEvidence, random_error: float, exponent: int
) -> tuple[Tensor, Tensor]:
    """Return the estimates and bounds (N,).

    Args:
        random_error: The distance between two target images.
        exponent: 1 for absolute and 2 for squared errors.
    """
    lone = _combine_terms(scale, evidence)
    estimates = (scale.peer_factor or math.nan) * (lone + evidence.peer_distances)
    estimates = estimates.where(estimates.isfinite(), scale.estimate_factor * lone)
    estimates = _raise_estimates(estimates, scale, evidence, random_error) ** exponent
    return estimates, (estimates * (scale.bound_factor or math.nan)).clamp(max=1)


def compute_map_weights(scale: ImageScale, terms: Tensor) -> dict[str, float]:
    """Return the weights with which one image's `terms` make up its estimate, to a factor."""
    weights = dict.fromkeys(TERM_NAMES, 0.0) | scale.term_weights
    for name, limit in scale.distance_limits.items():
        if (distance := float(terms[TERM_NAMES.index(name)])) > limit:
            weights[name] += (1 - limit / distance) / scale.estimate_factor
    return weights


def _combine_terms(scale: ImageScale, evidence: ImageEvidence) -> Tensor:
    return evidence.terms @ torch.tensor([scale.term_weights.get(n, 0.0) for n in TERM_NAMES])


def _raise_estimates(
    estimates: Tensor, scale: ImageScale, evidence: ImageEvidence, random_error: float
) -> Tensor:
    """Add the gross errors, which the weighted terms are not made to show."""
    # A distance beyond the reference's own error is the output's.
    limits = torch.tensor([scale.distance_limits.get(name, math.inf) for name in TERM_NAMES])
    excess = (evidence.terms - limits).amax(1).clamp(min=0)
    # The triangle inequality, with the farther distance, since the limit is itself an estimate.
    farthest = evidence.terms[:, : len(DISTANCE_NAMES)].amax(1)
    estimates = (estimates + excess).minimum(farthest + limits.min())
    # An output that is unrelated to its input is no better than a random target image. Nor are
    # the references, far from the source set.
    low, high = _NOVELTY_RANGE
    unfamiliarity = ((evidence.novelty - low) / (high - low)).clamp(0, 1)
    floor = random_error * unfamiliarity.maximum(evidence.mismatch**4)
    return estimates.maximum(floor).clamp(max=1)

"""From measured candidates and witnesses to result rows and a selection."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import torch
from pydantic import BaseModel
from torch import Tensor

from ganbound.estimate.ranking import Eligibility, Ranking
from ganbound.estimate.selection import select_best_candidate
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.image_evidence import (
    KnownInputs,
    choose_peer_weights,
    collect_image_evidence,
    fit_candidate_scale,
)
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.pair_ranking import PairErrors, apply_true_pairs
from ganbound.metrics.distances import LOSS_EXPONENT, TRIANGLE_FACTOR, Loss, compute_image_distances
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.rows import CandidateResult, FiniteFloat, MappingResult, WitnessResult
from ganbound.schemas.selection import SelectionResult, assign_ranks


class MeasuredWitness(NamedTuple):
    measurement: MeasuredCandidate
    step_count: int
    # λ of Eq. 12; None if it was not pushed. A pushed witness bounds errors, and has no vote.
    push: float | None = None
    # In pixel units. None unless its network can state it.
    expected_error: float | None = None


class PaperEstimate(BaseModel):
    """The paper's own values for a candidate, from one witness that was pushed away from it."""

    distance: FiniteFloat
    # None if the witness is not admissible.
    bound: FiniteFloat

    @classmethod
    def from_outputs(
        cls, outputs: Tensor, witness_outputs: Tensor, is_witness_usable: bool, loss: Loss
    ) -> Self:
        """Both outputs are (N, C, H, W), for the same inputs."""
        distance = float(compute_image_distances(outputs, witness_outputs, loss).mean())
        bound = TRIANGLE_FACTOR[loss] * distance if is_witness_usable else None
        return cls(distance=distance, bound=bound)


def rank_candidates(
    evaluation: EvaluationSet,
    candidates: Sequence[MeasuredCandidate],
    *,
    witnesses: Sequence[MeasuredWitness] = (),
    baselines: Sequence[MeasuredCandidate] = (),
    unselectable: Collection[str] = (),
    paper_estimates: Mapping[str, PaperEstimate] | None = None,
    prefer_later: bool = False,
    pairs: PairErrors | None = None,
    series: Mapping[str, str | None] | None = None,
) -> SelectionResult:
    """Rank `candidates`, whose names must be distinct.

    Args:
        witnesses: They vote and bound like candidates, and have no rank.
        baselines: They get estimates, and have neither a vote nor a rank.
        unselectable: Names of candidates that vote, but cannot be the best.
        paper_estimates: By candidate name. If given, they replace the estimates and bounds.
        prefer_later: The candidates are checkpoints in training order. A tie goes to the last.
        pairs: An audit's errors on true pairs. With it, even if empty, inputs to label are chosen.
        series: Each candidate's, by name. With it, they are also peers for single images.
    """
    measured = [candidate for candidate in candidates if candidate.statistics]
    if not measured:
        results = assign_ranks([candidate.result for candidate in candidates], [])
        return SelectionResult(results, "no_admissible_candidate")
    peers = [witness for witness in witnesses if witness.measurement.statistics]
    if all(candidate.result.flaw for candidate in measured):
        baselines = ()  # With no valid mapping every row votes, and a baseline must not.
    rows = [*measured, *(witness.measurement for witness in peers), *baselines]
    eligibility = _get_eligibility(measured, peers, len(baselines), unselectable)
    estimator, diversity = (
        evaluation.run_estimator.estimator,
        evaluation.admissibility.target_diversity,
    )
    ranking = estimator.rank_candidates(
        evaluation.statistics,
        [row.statistics for row in rows if row.statistics],
        eligibility,
        [name for name, check in evaluation.reference_admissibility.items() if check.is_usable],
        diversity,
        {
            index: witness.expected_error
            for index, witness in enumerate(peers, len(measured))
            if witness.expected_error is not None
        },
    )
    names, exponent = [row.result.name for row in rows], LOSS_EXPONENT[estimator.loss]
    if paper_estimates is not None:
        paper_rows = [paper_estimates.get(name) for name in names[: len(measured)]]
        ranking = _apply_paper_estimates(ranking, paper_rows, exponent)
    selection = select_best_candidate(
        ranking, eligibility, diversity, estimator.config, prefer_later
    )
    inputs_to_label: list[str] = []
    if pairs is not None:
        ranking, selection, rows, inputs_to_label = apply_true_pairs(
            evaluation, pairs, rows, eligibility, ranking, selection
        )
    order = [index for index in selection.order if index < len(measured)]
    results = [_add_estimates(row, ranking, index, exponent) for index, row in enumerate(rows)]
    top = results[order[0]]
    peer_weights = choose_peer_weights(ranking, names[: len(measured)], series) if series else {}
    scale = _fit_scale(evaluation, rows, results, top, peer_weights)

    distances = (ranking.pairwise_distances[order[0], len(measured) :] ** exponent).tolist()
    distance_by_name = dict(zip(names[len(measured) :], distances, strict=True))
    by_name = {result.name: result for result in results[: len(measured)]}
    summary = SelectionResult(
        assign_ranks(
            [by_name.get(c.result.name, c.result) for c in candidates], [names[i] for i in order]
        ),
        selection.reason,
        [names[index] for index in selection.tied],
        selection.possible_regret,
        [names[index] for index in selection.conflicting_witnesses],
        [
            *_build_reference_results(evaluation, top, exponent),
            *(_build_witness_result(witness, distance_by_name) for witness in witnesses),
        ],
        float(ranking.consensus_weights[eligibility.is_witness].sum()),
        results[len(measured) + len(peers) :],
        scale,
        labeled_inputs=pairs.names if pairs else [],
        inputs_to_label=inputs_to_label,
    )
    if paper_estimates is None:
        return summary
    estimates = {name: e.distance for name, e in paper_estimates.items() if e.distance is not None}
    selectable = [name for name in estimates if name not in unselectable]
    argmin = min(selectable, key=estimates.__getitem__, default=None)
    return replace(summary, paper_argmin=argmin, witness_weight=1.0)


def _fit_scale(
    evaluation: EvaluationSet,
    rows: Sequence[MeasuredCandidate],
    results: Sequence[CandidateResult],
    top: CandidateResult,
    peer_weights: dict[str, float],
) -> ImageScale:
    """Also set the `mean_image_estimate` of each of `results`, which belong to `rows`."""
    images = {row.result.name: row.statistics.images for row in rows if row.statistics}
    known = KnownInputs.from_statistics(peer_weights, images)
    scale = fit_candidate_scale(evaluation, top, images[top.name], known)
    scale.peer_weights = peer_weights
    for result in results:
        evidence = collect_image_evidence(evaluation, images[result.name], known)
        estimates, _ = evaluation.run_estimator.estimate_image_errors(scale, evidence)
        result.mean_image_estimate = float(estimates.mean())
    return scale


def _get_eligibility(
    candidates: Sequence[MeasuredCandidate],
    witnesses: Sequence[MeasuredWitness],
    baseline_count: int,
    unselectable: Collection[str],
) -> Eligibility:
    rows = [
        (c.result.flaw is None, c.result.usable, c.result.name not in unselectable, False)
        for c in candidates
    ]
    for measurement, _, push, _ in witnesses:
        is_voter = measurement.result.flaw is None and push is None
        rows.append((is_voter, measurement.result.usable, False, is_voter))
    rows += [(False, False, False, False)] * baseline_count
    return Eligibility(*torch.tensor(rows).T)


def _apply_paper_estimates(
    ranking: Ranking, rows: Sequence[PaperEstimate | None], exponent: int
) -> Ranking:
    """`rows` has one item for each of the first mappings. The others get no estimate."""
    estimates = torch.full_like(ranking.estimates, math.inf)
    bounds, no_limits = (torch.full_like(estimates, math.nan) for _ in range(2))
    for index, row in enumerate(rows):
        if row is not None and row.distance is not None:
            estimates[index] = row.distance ** (1 / exponent)
            bounds[index] = math.nan if row.bound is None else row.bound ** (1 / exponent)
    return replace(
        ranking, estimates=estimates, bounds=bounds, lower_limits=no_limits, upper_limits=no_limits
    )


def _add_estimates(
    row: MeasuredCandidate, ranking: Ranking, index: int, exponent: int
) -> CandidateResult:
    return row.result.replace_fields(
        estimate=float(ranking.estimates[index]) ** exponent,
        estimate_lower=float(ranking.lower_limits[index]) ** exponent,
        estimate_upper=float(ranking.upper_limits[index]) ** exponent,
        bound=float(ranking.bounds[index]) ** exponent,
        scores={name: float(values[index]) for name, values in ranking.scores.items()},
        consensus_weight=float(ranking.consensus_weights[index]),
    )


def _build_reference_results(
    evaluation: EvaluationSet, top_candidate: CandidateResult, exponent: int
) -> list[WitnessResult]:
    return [
        WitnessResult(
            name=name, distance=(top_candidate.scores[name] or 0) ** exponent, **check._asdict()
        )
        for name, check in evaluation.reference_admissibility.items()
    ]


def _build_witness_result(
    witness: MeasuredWitness, distances: Mapping[str, float]
) -> WitnessResult:
    result = witness.measurement.result
    return WitnessResult(
        **result.model_dump(include=set(MappingResult.model_fields)),
        push=witness.push or 0,
        steps=witness.step_count,
        distance=distances.get(result.name),
    )

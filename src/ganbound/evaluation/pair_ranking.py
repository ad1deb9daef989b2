"""Applies an audit's true pairs to its label-free ranking, and chooses the inputs to label next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from ganbound.estimate.comparison import Comparison
from ganbound.estimate.input_profiles import InputProfiles
from ganbound.estimate.pair_evidence import LabeledSample, PairEvidence
from ganbound.estimate.ranking import Eligibility, Ranking
from ganbound.estimate.selection import Selection
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.images.groups import get_group_labels
from ganbound.metrics.conformal import to_group_indices
from ganbound.metrics.distances import LOSS_EXPONENT

_MAX_SUGGESTED_INPUTS = 32


@dataclass(frozen=True)
class PairErrors:
    # The inputs with a true output. There may be none.
    names: list[str]
    # By candidate or baseline name, the true error for each of `names`; NaN without an output.
    errors: Mapping[str, Sequence[float]]
    # All inputs that the candidates can be measured on, including `names`.
    input_names: Sequence[str]


class PairRanking(NamedTuple):
    ranking: Ranking
    selection: Selection
    # With their label-free rank and estimate, and their error on the pairs, if there are pairs.
    rows: list[MeasuredCandidate]
    inputs_to_label: list[str]


def apply_true_pairs(
    evaluation: EvaluationSet,
    pairs: PairErrors,
    rows: list[MeasuredCandidate],
    eligibility: Eligibility,
    ranking: Ranking,
    selection: Selection,
) -> PairRanking:
    """`ranking` and `selection` are label-free, and have an entry for each of `rows`."""
    estimator = evaluation.run_estimator.estimator
    statistics = [row.statistics for row in rows if row.statistics]
    comparison = Comparison(estimator.target, evaluation.statistics, statistics, estimator.loss)
    compared_names = [evaluation.sample.names[index] for index in comparison.indices.tolist()]
    sample = _build_sample(pairs, rows, compared_names, LOSS_EXPONENT[estimator.loss])
    profiles = InputProfiles.from_comparison(comparison)
    evidence = PairEvidence(ranking, eligibility, profiles, sample)
    suggested = [compared_names[row] for row in evidence.select_inputs(_MAX_SUGGESTED_INPUTS)]
    if not pairs.names:
        return PairRanking(ranking, selection, rows, suggested)

    order = [index for index in selection.order if eligibility.is_selectable[index]]
    rank_by_index = {index: rank for rank, index in enumerate(order, 1)}
    annotated_rows = [
        row._replace(
            result=row.result.replace_fields(
                label_free_rank=rank_by_index.get(index),
                label_free_estimate=float(ranking.estimates[index]) ** sample.exponent,
                pair_error=float(sample.errors[index].mean()),
            )
        )
        for index, row in enumerate(rows)
    ]
    updated = evidence.update_selection(selection, estimator.config.max_regret)
    return PairRanking(evidence.update_ranking(), updated, annotated_rows, suggested)


def _build_sample(
    pairs: PairErrors, rows: Sequence[MeasuredCandidate], compared_names: list[str], exponent: int
) -> LabeledSample:
    missing = [torch.nan] * len(pairs.names)
    errors = [pairs.errors.get(row.result.name, missing) for row in rows]
    row_by_name = {name: row for row, name in enumerate(compared_names)}
    groups = dict(zip(pairs.input_names, get_group_labels(pairs.input_names), strict=True))
    return LabeledSample(
        torch.tensor(errors, dtype=torch.float64),
        [row_by_name.get(name) for name in pairs.names],
        torch.from_numpy(to_group_indices([groups[name] for name in pairs.names])),
        len(groups),
        len({*groups.values()}),
        exponent,
    )

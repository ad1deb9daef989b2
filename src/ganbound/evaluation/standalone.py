"""Measures one model by itself, for a training loop."""

import torch

from ganbound.candidates.translations import Translation
from ganbound.estimate.comparison import Comparison
from ganbound.estimate.standalone import (
    MAX_VALUE,
    compute_standalone_scores,
    compute_standalone_values,
)
from ganbound.evaluation.cached_outputs import CachedOutputs
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.inspection import MeasuredCandidate, inspect_candidate
from ganbound.schemas.rows import StandaloneResult


def measure_standalone(
    evaluation: EvaluationSet, name: str, translation: Translation
) -> tuple[MeasuredCandidate, StandaloneResult]:
    """Return what a later ranking requires, and the result without any other candidate."""
    outputs = evaluation.measure_candidate(lambda: translation)
    # Values of different inputs would not compare.
    if outputs.statistics and outputs.metadata.names != evaluation.sample.names:
        outputs = CachedOutputs.from_failure("incomplete", outputs.metadata.note)
    measurement = inspect_candidate(evaluation, name, outputs)
    # Outputs for a single input cannot be compared with each other, but can still be blank.
    if "blank" in measurement.result.defects:
        measurement.result.flaw = measurement.result.flaw or "constant"
    result = StandaloneResult(**dict(measurement.result), value=MAX_VALUE)
    if (statistics := measurement.statistics) is None:
        return measurement, result
    estimator = evaluation.run_estimator.estimator
    scores = compute_standalone_scores(
        Comparison(estimator.target, evaluation.statistics, [statistics], estimator.loss)
    )
    has_flaw = torch.tensor([result.flaw is not None])
    value = compute_standalone_values(
        scores, has_flaw, estimator.config.power_law, estimator.exponent
    )
    return measurement, result.replace_fields(
        value=float(value), scores={key: float(score) for key, score in scores.items()}
    )

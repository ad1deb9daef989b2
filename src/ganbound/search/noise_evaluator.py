"""Ranks trials that generate from noise by their Fréchet distance. They have no witnesses."""

import time
from collections.abc import Sequence
from typing import override

from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.generation.evaluator import GeneratorEvaluator
from ganbound.schemas.rows import CandidateResult
from ganbound.search.plan import NetworkSpec, SearchPlan
from ganbound.search.store import SearchStore
from ganbound.search.trial_evaluator import TrialEvaluator, TrialRanking
from ganbound.witnesses.context import TrainingContext


class NoiseTrialEvaluator(TrialEvaluator):
    def __init__(self, context: TrainingContext, plan: SearchPlan, store: SearchStore) -> None:
        super().__init__(context, plan, store)
        self.generator_evaluator = GeneratorEvaluator(context)

    @override
    def estimate_measurement_seconds(self) -> float:
        untrained_generator = self.context.factory.create_candidate().translator
        start_time = time.monotonic()
        self.generator_evaluator.measure_generator(untrained_generator, name="")
        return time.monotonic() - start_time

    @override
    def rank_rung(self, trials: Sequence[NetworkSpec]) -> list[CandidateResult]:
        candidates = [self.measure_trial(trial).result for trial in trials]
        return self.generator_evaluator.select_best_generator(candidates).candidates

    @override
    def select_best_trial(self) -> TrialRanking:
        """Undertraining does not lower a Fréchet distance, so a stopped trial may be the best."""
        results = [measurement.result for measurement in self.measure_all_trials()]
        candidates = [r for r in results if r.name not in self.plan.baseline_names]
        baselines = [r for r in results if r.name in self.plan.baseline_names]
        return TrialRanking(self.generator_evaluator.select_best_generator(candidates), baselines)

    @override
    def _measure_checkpoint(self, trial: NetworkSpec) -> MeasuredCandidate:
        evaluator, losses = self.generator_evaluator, self.store.get_state(trial).losses
        generator = evaluator.load_generator(trial.name)
        result = evaluator.measure_generator(generator, name=trial.name, losses=losses)
        return MeasuredCandidate(result)

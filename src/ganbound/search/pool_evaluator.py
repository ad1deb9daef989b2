"""Ranks trials as an audit ranks its candidates, with a shared pool of witnesses."""

from collections.abc import Collection, Sequence
from typing import override

from ganbound.evaluation.ranking import rank_candidates
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.selection import SelectionResult, assign_ranks
from ganbound.search.plan import NetworkSpec
from ganbound.search.translator_evaluator import TranslatorTrialEvaluator


class PoolTrialEvaluator(TranslatorTrialEvaluator):
    @override
    def rank_rung(self, trials: Sequence[NetworkSpec]) -> list[CandidateResult]:
        """By the distance to the stored references, so a promotion does not wait for the pool.

        Young trials are poor references for each other: their consensus hardly predicts an error.
        """
        results = [self.measure_trial(trial).result for trial in trials]
        results = [result.replace_fields(estimate=result.distance) for result in results]
        ordered = sorted(results, key=lambda r: (not r.usable, bool(r.flaw), r.distance or 0))
        return assign_ranks(results, [result.name for result in ordered])

    @override
    def _rank_with_witnesses(
        self, trials: Sequence[NetworkSpec], unselectable: Collection[str]
    ) -> SelectionResult:
        witnesses = [w for w in self.plan.pool if self.store.get_state(w).flaw is None]
        return rank_candidates(
            self.network_evaluator.evaluation,
            [self.measure_trial(trial) for trial in trials],
            witnesses=[self._measure_witness(witness) for witness in witnesses],
            unselectable=unselectable,
        )

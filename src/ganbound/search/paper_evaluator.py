"""Algorithms 2 and 4 of the paper: each trial has one witness, which is pushed away from it."""

from collections.abc import Collection, Sequence
from typing import override

import safetensors.torch

from ganbound.candidates.checkpoints import rebuild_translator
from ganbound.candidates.network import NetworkMapping
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.ranking import MeasuredWitness, PaperEstimate, rank_candidates
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.selection import SelectionResult
from ganbound.search.plan import NetworkSpec, SearchPlan
from ganbound.search.store import SearchStore
from ganbound.search.translator_evaluator import TranslatorTrialEvaluator
from ganbound.witnesses.context import TrainingContext
from ganbound.witnesses.tones import check_witness_outputs


class PaperTrialEvaluator(TranslatorTrialEvaluator):
    def __init__(
        self,
        context: TrainingContext,
        plan: SearchPlan,
        store: SearchStore,
        network_evaluator: NetworkEvaluator,
        pass_seconds: float,
        push: float,
    ) -> None:
        """`push` is λ of Eq. 12."""
        super().__init__(context, plan, store, network_evaluator, pass_seconds)
        self._push = push
        # By trial name and completed rung.
        self._estimates: dict[tuple[str, float], PaperEstimate] = {}

    @override
    def requires_paper_witness(self, trial: NetworkSpec) -> bool:
        """Algorithm 4 trains a witness for every trial, and Algorithm 2 only for a usable one."""
        if self.store.get_state(trial).flaw:
            return False
        return len(self.plan.brackets) > 1 or self.measure_trial(trial).result.usable

    @override
    def accepts_weights(self, network: NetworkSpec, weights_bytes: bytes) -> bool:
        """A witness keeps its last admissible weights, since only those give a bound."""
        if not network.is_witness:
            return True
        context, weights = self.context, safetensors.torch.load(weights_bytes)
        sample, source, target = (
            context.domain_sample,
            context.domains.source,
            context.domains.target,
        )
        translator = rebuild_translator(
            weights, network.method, source.domain, target.domain, context.device
        )
        return (
            check_witness_outputs(sample, NetworkMapping(translator)(sample.source_crops)).is_usable
            or not self.store.get_weights_path(network).exists()
            or not check_witness_outputs(sample, self.translate_crops(network)).is_usable
        )

    @override
    def rank_rung(self, trials: Sequence[NetworkSpec]) -> list[CandidateResult]:
        return self._rank_trials(trials).candidates

    @override
    def _rank_with_witnesses(
        self, trials: Sequence[NetworkSpec], unselectable: Collection[str]
    ) -> SelectionResult:
        """The result lists the witness of the top trial alone, which takes a second ranking."""
        selection = self._rank_trials(trials, unselectable)
        top_trial = self.plan.get_trial(selection.top_candidate.name)
        if not self._has_trained_witness(top_trial):
            return selection
        witness = self._measure_witness(top_trial.paper_witness, self._push)
        return self._rank_trials(trials, unselectable, [witness])

    def _rank_trials(
        self,
        trials: Sequence[NetworkSpec],
        unselectable: Collection[str] = (),
        witnesses: Sequence[MeasuredWitness] = (),
    ) -> SelectionResult:
        estimates = {t.name: self._get_estimate(t) for t in trials if self._has_trained_witness(t)}
        return rank_candidates(
            self.network_evaluator.evaluation,
            [self.measure_trial(trial) for trial in trials],
            witnesses=witnesses,
            unselectable=unselectable,
            paper_estimates=estimates,
        )

    def _has_trained_witness(self, trial: NetworkSpec) -> bool:
        has_failed = self.store.get_state(trial.paper_witness).flaw is not None
        return not has_failed and self.requires_paper_witness(trial)

    def _get_estimate(self, trial: NetworkSpec) -> PaperEstimate:
        key = trial.name, self.store.get_state(trial).completed_rung
        if key not in self._estimates:
            outputs, witness_outputs = map(self.translate_crops, (trial, trial.paper_witness))
            check = check_witness_outputs(self.context.domain_sample, witness_outputs)
            self._estimates[key] = PaperEstimate.from_outputs(
                outputs, witness_outputs, check.is_usable, self.context.settings.loss
            )
        return self._estimates[key]

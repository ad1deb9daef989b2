"""What the evaluation of translators has in common, with either kind of witness."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import override

from torch import Tensor

from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.ranking import MeasuredWitness
from ganbound.schemas.selection import SelectionResult, assign_ranks
from ganbound.search.plan import NetworkSpec, SearchPlan
from ganbound.search.store import SearchStore
from ganbound.search.trial_evaluator import TrialEvaluator, TrialRanking
from ganbound.witnesses.context import TrainingContext


class TranslatorTrialEvaluator(TrialEvaluator):
    def __init__(
        self,
        context: TrainingContext,
        plan: SearchPlan,
        store: SearchStore,
        network_evaluator: NetworkEvaluator,
        pass_seconds: float,
    ) -> None:
        """The last two arguments are the results of `ActiveRun.create_evaluator`."""
        super().__init__(context, plan, store)
        self.network_evaluator, self._pass_seconds = network_evaluator, pass_seconds

    @override
    def estimate_measurement_seconds(self) -> float:
        return self._pass_seconds

    @override
    def select_best_trial(self) -> TrialRanking:
        self.measure_all_trials()
        trials, baseline_names = self.plan.trials, self.plan.baseline_names
        searched_trials = [trial for trial in trials if trial.name not in baseline_names]
        unselectable = baseline_names | self._find_undertrained_names(searched_trials)
        selection = self._rank_with_witnesses(trials, unselectable)
        baselines = [c for c in selection.candidates if c.name in baseline_names]
        if selection.top_candidate.name in baseline_names:
            # No searched trial is admissible. The selection must still describe one of them.
            selection = self._rank_with_witnesses(searched_trials, unselectable)
        candidates = [c for c in selection.candidates if c.name not in baseline_names]
        ordered_names = [c.name for c in sorted(candidates, key=lambda c: c.rank or 0)]
        selection = replace(selection, candidates=assign_ranks(candidates, ordered_names))
        top_trial = self.plan.get_trial(ordered_names[0])
        if selection.status == "ok" and self.store.get_state(top_trial).completed_rung < 1:
            selection = replace(selection, reason="partially_trained")
        return TrialRanking(selection, baselines)

    def translate_crops(self, network: NetworkSpec) -> Tensor:
        """Return the outputs (N, C, S, S) of `network` for the source set's fixed crops."""
        mapping = self.network_evaluator.load_mapping(self.store.get_weights_path(network))
        return mapping(self.context.domain_sample.source_crops)

    @abstractmethod
    def _rank_with_witnesses(
        self, trials: Sequence[NetworkSpec], unselectable: Collection[str]
    ) -> SelectionResult:
        """Return the final ranking of `trials`. Those named in `unselectable` cannot be best."""

    @override
    def _measure_checkpoint(self, trial: NetworkSpec) -> MeasuredCandidate:
        path, losses = self.store.get_weights_path(trial), self.store.get_state(trial).losses
        return self.network_evaluator.measure_network(trial.name, path, losses=losses)

    def _measure_witness(self, witness: NetworkSpec, push: float | None = None) -> MeasuredWitness:
        path, state = self.store.get_weights_path(witness), self.store.get_state(witness)
        return self.network_evaluator.measure_witness(witness.name, path, state.steps, push)

    def _find_undertrained_names(self, trials: Sequence[NetworkSpec]) -> set[str]:
        """Return the trials that stopped before the highest rung that has a usable trial.

        An undertrained network has low-contrast outputs, which bias its estimate downwards.
        """
        states = {trial.name: self.store.get_state(trial) for trial in trials}
        trained_names = [name for name, state in states.items() if state.flaw is None]
        usable_names = [trial.name for trial in trials if self.measure_trial(trial).result.usable]
        rungs = (states[name].completed_rung for name in usable_names or trained_names)
        highest_rung = max(rungs, default=0)
        return {name for name, state in states.items() if state.completed_rung < highest_rung}

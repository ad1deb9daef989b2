"""The interface that measures and ranks the trials of a search."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.selection import SelectionResult
from ganbound.search.plan import NetworkSpec, SearchPlan
from ganbound.search.store import SearchStore
from ganbound.witnesses.context import TrainingContext


class TrialRanking(NamedTuple):
    # Its candidates are the trials without the plan's baselines.
    selection: SelectionResult
    baselines: list[CandidateResult]


class TrialEvaluator(ABC):
    def __init__(self, context: TrainingContext, plan: SearchPlan, store: SearchStore) -> None:
        self.context, self.plan, self.store = context, plan, store
        # By trial name and completed rung.
        self._measurements: dict[tuple[str, float], MeasuredCandidate] = {}

    @abstractmethod
    def estimate_measurement_seconds(self) -> float:
        """Return the approximate duration of `measure_trial`."""

    @abstractmethod
    def rank_rung(self, trials: Sequence[NetworkSpec]) -> list[CandidateResult]:
        """Rank `trials`, which have completed one rung. The results are in the same order."""

    @abstractmethod
    def select_best_trial(self) -> TrialRanking:
        """Rank all trials, after training."""

    def requires_paper_witness(self, trial: NetworkSpec) -> bool:
        """Whether a witness must be pushed away from `trial`, which has completed its rung."""
        return False

    def accepts_weights(self, network: NetworkSpec, weights_bytes: bytes) -> bool:
        """Whether this serialized state dict is to replace the stored weights of `network`."""
        return True

    def is_measured(self, trial: NetworkSpec) -> bool:
        """Whether `measure_trial` would return without computation."""
        state = self.store.get_state(trial)
        return bool(state.flaw) or (trial.name, state.completed_rung) in self._measurements

    def measure_trial(self, trial: NetworkSpec) -> MeasuredCandidate:
        """Measure `trial` as of its last complete rung, independently of the other networks."""
        state = self.store.get_state(trial)
        if state.flaw:
            failure = CandidateResult.from_failure(trial.name, state.flaw, state.note)
            return MeasuredCandidate(failure)
        if (key := (trial.name, state.completed_rung)) not in self._measurements:
            self._measurements[key] = self._measure_checkpoint(trial)
        return self._measurements[key]

    def measure_all_trials(self) -> list[MeasuredCandidate]:
        trials, measurements = self.plan.trials, []
        for index, trial in enumerate(trials):
            self.context.schedule.report_task_progress("Ranking", index / len(trials))
            measurements.append(self.measure_trial(trial))
        return measurements

    @abstractmethod
    def _measure_checkpoint(self, trial: NetworkSpec) -> MeasuredCandidate:
        """The uncached part of `measure_trial`, for a trial that has not failed."""

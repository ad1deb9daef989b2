"""Submits jobs and promotes trials, in the same way for every executor.

A promotion depends only on the trials of its rung, never on the order in which jobs complete. So
brackets can run concurrently, with the same result as in sequence.
"""

import math
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import NamedTuple

from ganbound.runs.budget import count_training_steps
from ganbound.schemas.search_results import RungResult
from ganbound.search.executor import POLL_INTERVAL_SECONDS, Executor
from ganbound.search.jobs import JobResult, TrainingJob
from ganbound.search.plan import Bracket, NetworkSpec
from ganbound.search.trial_evaluator import TrialEvaluator
from ganbound.storage.tensors import serialize_tensors
from ganbound.training.schedule import Budget

_MAX_ATTEMPTS = 3


class _Task(NamedTuple):
    """A network that must train up to `rung_fraction`. That may take several jobs."""

    network: NetworkSpec
    rung_fraction: float
    # For a paper witness, its trial.
    repulsion_target: NetworkSpec | None = None


class Dispatcher:
    def __init__(self, evaluator: TrialEvaluator, executor: Executor, push: float) -> None:
        """`push` is λ of the paper witnesses, if the plan has any."""
        self._evaluator, self._executor, self._push = evaluator, executor, push
        self._context, self._plan, self._store = evaluator.context, evaluator.plan, evaluator.store
        self._running_jobs: dict[Future[JobResult], NetworkSpec] = {}
        # By network name, the number of consecutive jobs whose worker died.
        self._crash_counts: Counter[str] = Counter()

    def run_brackets(self) -> None:
        """Return when the pool and the last rung of every bracket are trained."""
        schedule = self._context.schedule
        start_seconds = schedule.elapsed_seconds
        start_progress = self._store.compute_progress(self._plan)
        while True:
            self._submit_jobs()
            # One step at a time, so that idle workers get new jobs between two measurements.
            has_advanced = any(map(self._advance_promotion, self._plan.brackets))
            if not (has_advanced or self._running_jobs):
                return
            timeout = 0 if has_advanced else POLL_INTERVAL_SECONDS
            for future in wait(self._running_jobs, timeout, FIRST_COMPLETED).done:
                self._record_result(future)
            progress, seconds_left = self._store.compute_progress(self._plan), None
            if progress > start_progress:
                elapsed_seconds = schedule.elapsed_seconds - start_seconds
                seconds_left = elapsed_seconds * (1 - progress) / (progress - start_progress)
            schedule.report_task_progress("Searching", progress, seconds_left)

    def _submit_jobs(self) -> None:
        if (idle_count := self._executor.worker_count - len(self._running_jobs)) <= 0:
            return
        tasks = [_Task(w, 1.0) for w in self._plan.pool if self._requires_training(w, 1.0)]
        tasks += [task for bracket in self._plan.brackets for task in self._iterate_tasks(bracket)]
        running_names = {network.name for network in self._running_jobs.values()}
        ready_tasks = [task for task in tasks if task.network.name not in running_names]
        for task in sorted(ready_tasks, key=self._get_priority)[:idle_count]:
            self._running_jobs[self._executor.submit(self._create_job(task))] = task.network

    def _create_job(self, task: _Task) -> TrainingJob:
        store, context, (network, rung_fraction, target) = self._store, self._context, task
        budget = Budget(
            count_training_steps(context.settings, context.domains, network.method.batch_size),
            store.search_state.full_trial_seconds or math.inf,
        )
        return TrainingJob(
            network,
            budget,
            rung_fraction,
            context.settings.loss,
            store.get_state(network),
            store.read_trainer_bytes(network),
            store.read_trainer_bytes(target) if target else None,
            self._push,
            serialize_tensors(context.domains.teacher_data) if network.method.has_teacher else None,
        )

    def _get_priority(self, task: _Task) -> tuple[bool, float]:
        """Lower is earlier: tasks that block a promotion, then the longest, to balance the load."""
        state = self._store.get_state(task.network)
        fraction = state.trained_fraction
        full_seconds = state.seconds / fraction if fraction else math.inf
        remaining_fraction = task.rung_fraction - fraction
        if self._plan.has_paper_witnesses and not task.network.is_witness:
            witness_state = self._store.get_state(task.network.paper_witness)
            remaining_fraction += task.rung_fraction - witness_state.trained_fraction
        return task.rung_fraction == 1, -full_seconds * remaining_fraction

    def _record_result(self, future: Future[JobResult]) -> None:
        network, progress = self._running_jobs.pop(future), self._context.schedule.progress
        try:
            result = future.result()
        except self._executor.crash_errors:
            self._crash_counts[network.name] += 1
            if self._crash_counts[network.name] < _MAX_ATTEMPTS:
                progress.say(f"The worker of {network.name} died. Retrying.")
                return
            note = f"Its worker died {_MAX_ATTEMPTS} times in a row, possibly for lack of memory."
            result = JobResult.from_failure(self._store.get_state(network), "broken", note)
        del self._crash_counts[network.name]
        if result.state.flaw:
            progress.say(f"{network.name} is excluded. {result.state.note}")
        if result.weights_bytes and not self._evaluator.accepts_weights(
            network, result.weights_bytes
        ):
            result = replace(result, weights_bytes=None)
        self._store.save_job_result(network, result)
        self._save_search_state()

    def _advance_promotion(self, bracket: Bracket) -> bool:
        """Measure one trial of the open rung, or promote. Return False if neither is possible."""
        rung_index, trials = self._get_open_rung(bracket)
        if not trials or rung_index == len(bracket.rungs) - 1:
            return False
        rung, next_rung = bracket.rungs[rung_index : rung_index + 2]
        pending_names = {
            (task.repulsion_target or task.network).name for task in self._iterate_tasks(bracket)
        }
        for trial in trials:
            if trial.name not in pending_names and not self._evaluator.is_measured(trial):
                self._evaluator.measure_trial(trial)
                return True
        if not pending_names:
            self._promote_trials(trials, rung.fraction, next_rung.trial_count)
        return not pending_names

    def _promote_trials(
        self, trials: list[NetworkSpec], rung_fraction: float, promotion_count: int
    ) -> None:
        store, stopped_trials = self._store, []
        for trial, candidate in zip(trials, self._evaluator.rank_rung(trials), strict=True):
            state = store.get_state(trial)
            assert candidate.rank is not None
            is_promoted = candidate.rank <= promotion_count and state.flaw is None
            metrics = candidate.model_dump(include={*RungResult.model_fields})
            store.search_state.rungs.setdefault(trial.name, []).append(
                RungResult(share=rung_fraction, steps=state.steps, promoted=is_promoted, **metrics)
            )
            if not is_promoted:
                stopped_trials.append(trial)
        self._save_search_state()
        for trial in stopped_trials:
            store.discard_trainer(trial)
            if self._plan.has_paper_witnesses:
                store.discard_trainer(trial.paper_witness)

    def _get_open_rung(self, bracket: Bracket) -> tuple[int, list[NetworkSpec]]:
        """Return the index of the first rung without a promotion, and the trials in it."""
        rung_index, trials, results = 0, bracket.trials, self._store.search_state.rungs
        while trials and len(results.get(trials[0].name, [])) > rung_index:
            trials = [trial for trial in trials if results[trial.name][rung_index].promoted]
            rung_index += 1
        return rung_index, trials

    def _iterate_tasks(self, bracket: Bracket) -> Iterator[_Task]:
        rung_index, trials = self._get_open_rung(bracket)
        fraction = bracket.rungs[rung_index].fraction
        for trial in trials:
            if self._requires_training(trial, fraction):
                yield _Task(trial, fraction)
            elif self._evaluator.requires_paper_witness(trial) and self._requires_training(
                trial.paper_witness, fraction
            ):
                yield _Task(trial.paper_witness, fraction, trial)

    def _requires_training(self, network: NetworkSpec, rung_fraction: float) -> bool:
        state = self._store.get_state(network)
        return state.flaw is None and state.completed_rung < rung_fraction

    def _save_search_state(self) -> None:
        self._store.search_state.elapsed_seconds = self._context.schedule.elapsed_seconds
        self._store.save_search_state()

"""The dispatcher with fake networks, whose estimate is their seed."""

import math
from collections import Counter
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.progress import Progress
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.search_settings import TuneSettings
from ganbound.schemas.selection import assign_ranks
from ganbound.search.dispatcher import Dispatcher
from ganbound.search.executor import Executor
from ganbound.search.jobs import JobResult, TrialState
from ganbound.search.plan import SearchPlanner
from ganbound.search.store import SearchStore
from ganbound.search.trial_evaluator import TrialEvaluator
from ganbound.storage.run_directory import RunDirectory
from ganbound.storage.tensors import serialize_tensors
from ganbound.training.schedule import Schedule

SETTINGS = TuneSettings.from_config(None, {"epochs": 1})
PLAN = SearchPlanner(SETTINGS.apply_overrides({}), 0, 2).plan_hyperband(SETTINGS.space, 9, 3)


class FakeEvaluator(TrialEvaluator):
    estimate_measurement_seconds = select_best_trial = None

    def rank_rung(self, trials):
        candidates = [self.measure_trial(trial).result for trial in trials]
        ordered = sorted((c for c in candidates if c.usable), key=lambda c: c.estimate)
        return assign_ranks(candidates, [candidate.name for candidate in ordered])

    def _measure_checkpoint(self, trial):
        fields = {"discrepancy": 0.1, "admissible": True, "flaw": None, "estimate": trial.seed}
        return MeasuredCandidate(CandidateResult(name=trial.name, **fields))


@pytest.fixture
def run_dispatcher(tmp_path, domains):
    def run_brackets(worker_count=1, should_crash=lambda job: False):
        """Return the store, and the submitted jobs in order."""
        submitted_jobs = []

        def submit(job):
            submitted_jobs.append(job)
            future, fraction = Future(), job.rung_fraction
            state = TrialState(steps=1, trained_fraction=fraction, completed_rung=fraction)
            if should_crash(job):
                future.set_exception(ChildProcessError())
            else:
                future.set_result(JobResult(state, serialize_tensors({}, state.model_dump())))
            return future

        schedule = Schedule({}, math.inf, math.inf, Progress())
        context = SimpleNamespace(settings=SETTINGS, domains=domains, schedule=schedule)
        store = SearchStore(RunDirectory(tmp_path))
        executor = Executor("", worker_count, submit, crash_errors=(ChildProcessError,))
        Dispatcher(FakeEvaluator(context, PLAN, store), executor, push=0).run_brackets()
        return store, submitted_jobs

    return run_brackets


@pytest.mark.parametrize("worker_count", [1, 3, 100])
def test_dispatcher_promotes_best_trials_with_any_worker_count(run_dispatcher, worker_count):
    store, submitted_jobs = run_dispatcher(worker_count)
    expected_ninths = [[9, 3, 3, 1, 1, 1, 1, 1, 1], [9, 3, 3, 3, 3], [9, 9, 9]]
    for bracket, expected in zip(PLAN.brackets, expected_ninths, strict=True):
        trials = sorted(bracket.trials, key=lambda trial: trial.seed)
        assert [round(9 * store.get_state(trial).completed_rung) for trial in trials] == expected
    assert set(Counter((j.network.name, j.rung_fraction) for j in submitted_jobs).values()) == {1}
    assert store.compute_progress(PLAN) == pytest.approx(1)


def test_dispatcher_promotes_before_pool_is_trained(run_dispatcher):
    _, submitted_jobs = run_dispatcher()
    is_promoted = [job.state.completed_rung > 0 for job in submitted_jobs]
    assert is_promoted.index(True) < [job.network.is_witness for job in submitted_jobs].index(True)


def test_dispatcher_excludes_trial_after_three_worker_crashes(run_dispatcher):
    best_trial = min(PLAN.brackets[0].trials, key=lambda trial: trial.seed)
    store, submitted_jobs = run_dispatcher(should_crash=lambda job: job.network == best_trial)
    assert sum(job.network == best_trial for job in submitted_jobs) == 3
    assert store.get_state(best_trial).flaw == "broken"
    assert "died 3 times" in store.get_state(best_trial).note
    assert [rung.promoted for rung in store.search_state.rungs[best_trial.name]] == [False]


def test_dispatcher_counts_only_consecutive_crashes(run_dispatcher):
    attempt_counts = Counter()

    def crash_twice_per_rung(job):
        attempt_counts[job.network.name] += 1
        return attempt_counts[job.network.name] % 3 != 0

    store, _ = run_dispatcher(should_crash=crash_twice_per_rung)
    assert not any(store.get_state(network).flaw for network in PLAN.networks)

from dataclasses import replace

import pytest
import torch
from helpers.search import fail_jobs

from ganbound.methods.settings import MethodSettings
from ganbound.search import jobs
from ganbound.search.jobs import TrainingJob, Worker
from ganbound.search.plan import NetworkSpec
from ganbound.training.schedule import Budget

STEP_COUNT = 3


def create_job(**method_settings):
    method = MethodSettings(width=4, depth=1, batch_size=1, **method_settings)
    return TrainingJob(NetworkSpec("trial", method, seed=0), Budget(STEP_COUNT), 1.0, "l1")


@pytest.fixture
def worker(domains):
    return Worker(domains, torch.device("cpu"), thread_count=1)


def test_run_job_gives_same_weights_in_short_slices(worker, monkeypatch):
    expected = worker.run_job(job := create_job())
    monkeypatch.setattr(jobs, "_MAX_SLICE_SECONDS", -1)
    monkeypatch.setattr(jobs, "_TRAIN_TO_SETUP_RATIO", -1)
    for step in range(1, STEP_COUNT + 1):
        result = worker.run_job(job)
        assert (result.state.steps, result.weights_bytes is None) == (step, step < STEP_COUNT)
        job = replace(job, state=result.state, trainer_bytes=result.trainer_bytes)
    assert result.weights_bytes == expected.weights_bytes
    assert result.state.losses == pytest.approx(expected.state.losses)


def test_run_job_reports_divergence(worker):
    result = worker.run_job(create_job(lr=1e30))
    assert (result.state.flaw, result.weights_bytes) == ("not finite", None)
    assert result.state.note.startswith("Training diverged")


def test_run_job_propagates_errors_other_than_lack_of_memory(worker):
    with fail_jobs(lambda job: True, MemoryError()):
        assert worker.run_job(create_job()).state.flaw == "broken"
    error = RuntimeError("shapes differ")
    with fail_jobs(lambda job: True, error), pytest.raises(RuntimeError, match="shapes differ"):
        worker.run_job(create_job())

import json
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pytest
import torch
from helpers.files import read_csv, snapshot_directory
from helpers.interruption import CallAfterSteps, raise_interrupt, send_sigint
from helpers.search import (
    MINIMAL_SEARCH,
    SMALL_IMAGE_SETS,
    TINY_TUNE,
    count_reported_steps,
    fail_jobs,
    find_process_ids,
    get_search_outcome,
    spy_on_training_steps,
    wait_until,
)
from helpers.settings import TINY_AUDIT, TINY_SEARCH

import ganbound
from ganbound import InputError
from ganbound.estimate.estimator import Estimator
from ganbound.methods.settings import MethodSettings
from ganbound.search import jobs
from ganbound.storage.tensors import load_metadata, load_tensors

# Its trial named `default` has a depth of 1, outside the space.
MINIMAL_TUNE = MINIMAL_SEARCH | {"resource": 3, "space": {"depth": [2, 3]}}


class WorkerKiller(CallAfterSteps):
    """Kills the worker processes of this test, once the search has made progress."""

    def __init__(self):
        super().__init__(2, self.kill_workers)
        self.messages = []

    def kill_workers(self):
        for pid in find_process_ids("LokyProcess", os.getpid()):
            os.kill(pid, signal.SIGKILL)

    def say(self, message):
        self.messages.append(message)

    def update(self, task, fraction, seconds_left=None):
        if fraction > 0:
            super().update(task, fraction)


@pytest.fixture
def ray_cluster(tmp_path_factory):
    """Two nodes on loopback. The head has no CPU, so all data must be transferred."""
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray queries cloud metadata services, even with usage reporting disabled.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # At the default niceness of 15, workers on a busy machine miss the timeout of wait_until.
        "RAY_worker_niceness": "0",
    }
    with mock.patch.dict(os.environ, environment):
        ray = pytest.importorskip("ray")
        from ray.cluster_utils import Cluster

        node_options = {"object_store_memory": 100 * 2**20, "node_ip_address": "127.0.0.1"}
        head_options = {"num_cpus": 0, "include_dashboard": False, **node_options}
        cluster = Cluster(initialize_head=True, head_node_args=head_options)
        try:
            node = cluster.add_node(num_cpus=2, **node_options)
            yield cluster.address, node.all_processes["raylet"][0].process.pid
        finally:
            ray.shutdown()
            cluster.shutdown()


def load_checkpoint_weights(result, name):
    return load_tensors(result.run / "checkpoints" / f"{name}.safetensors")[0]


def test_tune_follows_hyperband_schedule(tune_result):
    final_rungs = Counter((trial.bracket, round(3 * trial.share)) for trial in tune_result.trials)
    assert final_rungs == {(1, 1): 2, (1, 3): 1, (2, 3): 2}
    first_rung = [trial.rungs[0] for trial in tune_result.trials if trial.bracket == 1]
    first_rung.sort(key=lambda rung: rung.estimate)
    assert [rung.promoted for rung in first_rung] == [True, False, False]


def test_tune_selects_fully_trained_trial_with_lowest_estimate(tune_result):
    complete_trials = [trial for trial in tune_result.trials if trial.share == 1 and trial.usable]
    assert tune_result.best == min(complete_trials, key=lambda trial: trial.estimate).name
    assert [w.name for w in tune_result.witnesses if w.steps] == ["witness-1", "witness-2"]
    rows = read_csv(tune_result.run / "candidates.csv")
    assert len(rows) == len(read_csv(tune_result.run / "trials.csv")) == 5
    assert not (tune_result.run / "state").exists()


@pytest.mark.slow
def test_train_reproduces_trials_from_their_settings(tune_result, image_directories, tmp_path):
    [promoted] = [trial for trial in tune_result.trials if trial.bracket == 1 and trial.share == 1]
    settings = TINY_AUDIT | {"epochs": TINY_SEARCH["epochs"], "checkpoints": 1}
    overrides_by_name = {promoted.name: promoted.settings | {"seed": promoted.seed}}
    config = tune_result.run / "best.toml"
    for name, overrides in (overrides_by_name | {tune_result.best: {}}).items():
        result = ganbound.train(
            *image_directories, out=tmp_path / name, config=config, **settings, **overrides
        )
        actual = load_checkpoint_weights(result, result.candidates[-1].name)
        expected = load_checkpoint_weights(tune_result, name)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_tune_run_works_with_other_commands(
    tune_result, image_directories, source_images, true_outputs, tmp_path
):
    run, inputs, trial_count = tune_result.run, image_directories[0], len(tune_result.trials)
    trial = next(t for t in tune_result.trials if t.settings["halvings"] != 2)
    outputs = ganbound.translate(run, inputs, checkpoint=trial.name).outputs
    assert next(iter(outputs.values())).shape == source_images[0].shape
    assert ganbound.score(run, inputs).scored == tune_result.best
    assert ganbound.Monitor(run, source_images)(lambda images: 1 - images).estimate > 0
    agreement = ganbound.validate(tune_result, source_images, true_outputs).agreement
    expected_counts = {"configurations": trial_count, "images": 16}
    assert {row.over: row.count for row in agreement} == expected_counts
    audit_result = ganbound.audit(*image_directories, run, out=tmp_path, **TINY_AUDIT)
    assert [c.series for c in audit_result.candidates if c.estimate] == [None] * trial_count


def test_tune_never_selects_stopped_trial_or_default_outside_space(tmp_path):
    rank_candidates = Estimator.rank_candidates

    def favor_unselectable(estimator, inputs, candidates, eligibility, *arguments):
        ranking = rank_candidates(estimator, inputs, candidates, eligibility, *arguments)
        return replace(ranking, estimates=ranking.estimates.where(eligibility.is_selectable, 1e-3))

    with mock.patch.object(Estimator, "rank_candidates", favor_unselectable):
        result = ganbound.tune(*SMALL_IMAGE_SETS, out=tmp_path, **MINIMAL_TUNE)
    assert result.trial(result.best).share == 1 and result.best_settings["depth"] in (2, 3)
    stopped = [result.candidate(trial.name) for trial in result.trials if trial.share < 1]
    assert {(c.rank, round(c.estimate, 6), c.flaw) for c in stopped} == {
        (4, 1e-3, None),
        (5, 1e-3, None),
    }
    assert result.trial("default").share == 1
    assert result.notes[-1] == "The default settings, outside the space, rank higher."
    assert 'alt="input, default, winner"' in (tmp_path / "report.html").read_text(encoding="utf-8")
    stored_result = json.loads((tmp_path / "result.json").read_text())
    assert (len(stored_result["candidates"]), len(stored_result["trials"])) == (5, 6)
    depths = {MethodSettings(**load_metadata(p)).depth for p in tmp_path.glob("checkpoints/*")}
    assert depths == {2, 3}


def test_tune_reports_partially_trained_best_trial(tmp_path):
    def is_failing_job(job):
        """One trial survives, which is stopped at the first rung."""
        is_first_rung = job.rung_fraction < 1
        return not (job.network.is_witness or (is_first_rung and job.network.name != "trial-003"))

    with fail_jobs(is_failing_job, MemoryError()):
        result = ganbound.tune(*SMALL_IMAGE_SETS, out=tmp_path, **MINIMAL_TUNE)
    assert (result.status, result.reason) == ("ambiguous", "partially_trained")
    assert result.trial(result.best).share < 1
    assert [path.stem for path in tmp_path.glob("checkpoints/*")] == [result.best]


def test_tune_without_admissible_trial_has_no_best(tmp_path):
    settings = MINIMAL_TUNE | {"threshold": 1e-6}
    result = ganbound.tune(*SMALL_IMAGE_SETS, out=tmp_path, **settings)
    assert result.status == "no_admissible_candidate"
    assert result.best is None and result.best_settings is None
    assert result.candidate(result.scored).rank == 1
    assert sum(rung.promoted for trial in result.trials for rung in trial.rungs) == 1
    assert not (tmp_path / "best.toml").exists()


def test_tune_selects_trial_if_pool_diverges(tmp_path):
    settings = MINIMAL_TUNE | {"lr": 1e30, "space": {"lr": [1e-3, 2e-3]}}
    result = ganbound.tune(*SMALL_IMAGE_SETS, out=tmp_path, **settings)
    assert result.best and result.bound
    assert not any(witness.steps for witness in result.witnesses)
    note = "witness-1: Training diverged: the generator loss was not finite at step 1."
    assert note in result.notes
    assert "default" not in {candidate.name for candidate in result.candidates}


@pytest.mark.parametrize("witnesses", ["pool", "paper"])
def test_tune_reports_failure_of_all_trials(tmp_path, witnesses):
    with fail_jobs(lambda job: True, MemoryError()):
        result = ganbound.tune(*SMALL_IMAGE_SETS, out=tmp_path, witnesses=witnesses, **MINIMAL_TUNE)
    assert (result.status, result.best) == ("no_admissible_candidate", None)
    assert "ran out of memory" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_tune_resumes_without_repeating_steps(tune_result, image_directories, tmp_path):
    with spy_on_training_steps() as step_spy:
        for interrupt, report_count in [(send_sigint, 2), (raise_interrupt, 3)]:
            previous_count, progress = step_spy.call_count, CallAfterSteps(report_count, interrupt)
            with pytest.raises(KeyboardInterrupt):
                ganbound.tune(*image_directories, out=tmp_path, progress=progress, **TINY_TUNE)
            assert step_spy.call_count > previous_count and not (tmp_path / "result.json").exists()
        result = ganbound.tune(*image_directories, out=tmp_path, **TINY_TUNE)
    assert step_spy.call_count == count_reported_steps(tune_result)
    assert get_search_outcome(result) == get_search_outcome(tune_result)


def test_tune_leaves_finished_run_unchanged(tune_result, image_directories):
    run, expected_files = tune_result.run, snapshot_directory(tune_result.run)
    assert ganbound.tune(*image_directories, out=run, **TINY_TUNE | {"workers": 2}) == tune_result
    with pytest.raises(InputError, match="space was"):
        ganbound.tune(*image_directories, out=run, space={"depth": [1, 2]}, **TINY_TUNE)
    with pytest.raises(InputError, match="holds a run of `tune`"):
        ganbound.select(*image_directories, out=run, **TINY_SEARCH)
    assert snapshot_directory(run) == expected_files


def test_tune_divides_time_limit_among_trials(tmp_path):
    settings = MINIMAL_TUNE | {"epochs": None, "minutes": 0.05, "depth": 2}
    result = ganbound.tune(*SMALL_IMAGE_SETS, out=tmp_path, **settings)
    assert sorted(round(3 * trial.share) for trial in result.trials) == [1, 1, 3, 3, 3]
    assert result.best


def test_tune_pushes_paper_witness_from_its_own_trial(tmp_path):
    with (
        mock.patch.object(
            jobs, "set_repulsion_candidate", wraps=jobs.set_repulsion_candidate
        ) as spy,
        spy_on_training_steps() as step_spy,
    ):
        result = ganbound.tune(
            *SMALL_IMAGE_SETS,
            out=tmp_path,
            witnesses="paper",
            push=0.5,
            **MINIMAL_TUNE | {"depth": 2},
        )
    assert step_spy.call_count == 2 * sum(trial.steps for trial in result.trials)
    assert {call.args[2] for call in spy.call_args_list} == {0.5}
    [witness] = [witness for witness in result.witnesses if witness.steps]
    assert (witness.name, witness.push) == (f"{result.best}-witness", 0.5)
    assert [path.stem for path in tmp_path.glob("witnesses/*")] == [witness.name]
    assert result.paper_argmin == result.best
    assert result.bound == pytest.approx(result.estimate)
    assert ganbound.score(result, SMALL_IMAGE_SETS[0]).estimate > 0


@pytest.mark.slow
def test_tune_in_processes_survives_killed_workers(tune_result, image_directories, tmp_path):
    progress, settings = WorkerKiller(), TINY_TUNE | {"workers": 2}
    result = ganbound.tune(*image_directories, out=tmp_path, progress=progress, **settings)
    assert any("died. Retrying" in message for message in progress.messages)
    assert get_search_outcome(result) == get_search_outcome(tune_result)
    assert not find_process_ids("LokyProcess", os.getpid())


@pytest.mark.slow
def test_killed_tune_leaves_no_worker_and_resumes(tune_result, image_directories, tmp_path):
    # The script has no `__main__` guard, as is common in users' scripts.
    script, run, settings = tmp_path / "search.py", tmp_path / "run", TINY_TUNE | {"workers": 1}
    data_root = str(image_directories[0].parent)
    script.write_text(
        f"import ganbound\nganbound.tune({data_root!r}, out={str(run)!r}, **{settings})"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: any(run.glob("checkpoints/*.safetensors")) or process.poll() is not None)
        [worker_pid] = find_process_ids("LokyProcess", process.pid)
        process.kill()
    wait_until(lambda: worker_pid not in find_process_ids("LokyProcess"))
    assert not (run / "result.json").exists()
    result = ganbound.tune(*image_directories, out=run, **TINY_TUNE)
    assert get_search_outcome(result) == get_search_outcome(tune_result)
    assert {path.name for path in run.iterdir()} == {p.name for p in tune_result.run.iterdir()}


@pytest.mark.slow
def test_tune_on_ray_survives_killed_worker(
    tune_result, source_images, target_images, ray_cluster, tmp_path
):
    address, raylet_pid = ray_cluster

    def kill_busy_worker():
        worker_pids = wait_until(lambda: find_process_ids("ray::_run_job", raylet_pid))
        os.kill(worker_pids[0], signal.SIGKILL)

    settings, progress = TINY_TUNE | {"workers": None, "ray": address}, mock.Mock(ganbound.Progress)
    # From a thread, since all jobs could complete between two progress reports.
    with ThreadPoolExecutor() as thread_pool:
        kill_future = thread_pool.submit(kill_busy_worker)
        result = ganbound.tune(
            source_images, target_images, out=tmp_path, progress=progress, **settings
        )
    kill_future.result()
    progress.say.assert_any_call("Training 5 trials on Ray, 2 at a time.")
    assert get_search_outcome(result) == get_search_outcome(tune_result)
    assert address not in (tmp_path / "run.json").read_text()
    with pytest.raises(InputError, match="has no GPU"):
        ganbound.tune(source_images, target_images, out=tmp_path / "gpu", device="cuda", **settings)


def test_tune_rejects_ray_address_without_cluster(image_directories, tmp_path):
    pytest.importorskip("ray")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        settings = TINY_TUNE | {"workers": None, "ray": address}
        with pytest.raises(InputError, match="Cannot connect to Ray"):
            ganbound.tune(*image_directories, out=tmp_path, **settings)

"""Real processes that are killed, run out of disk space, or compete for one run directory.

All faults of a test hit the same run, each in the process that resumes it from the previous one.
"""

import json
import multiprocessing
import os
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from helpers.files import write_images
from helpers.settings import TINY_SEARCH, TINY_TRAINING, TINY_WITNESS_AUDIT
from helpers.small_runs import SOURCE_IMAGES, TARGET_IMAGES, TRUE_OUTPUTS
from safetensors.torch import load_file

import ganbound
from ganbound.report import page
from ganbound.storage.files import write_atomic
from ganbound.training import stage

resource = pytest.importorskip("resource", reason="requires POSIX signals and resource limits")

SEARCH_SPACE = {"lr": [0.001, 0.003], "depth": [1, 2]}
SETTINGS_BY_COMMAND = {
    "train": TINY_TRAINING | {"epochs": 2, "checkpoints": 2},
    "audit": TINY_WITNESS_AUDIT | {"pool_size": 2, "epochs": 2},
    "tune": TINY_SEARCH | {"batch_size": 4, "resource": 2, "eta": 2, "space": SEARCH_SPACE},
}
# A fault point is a file or directory of the run, or "commit" for the moves out of `.staging`.
# The fault comes just before the given number of files have been moved there by one process.
KILL_POINTS = {
    "run.json": 1,
    "estimator.safetensors": 1,
    "state": 3,
    "checkpoints": 1,
    "witnesses": 2,
    "consistency": 1,
    "outputs": 2,
    "commit": 2,
    "result.json": 1,
}
UNGROUPED_POINTS = ".staging", "result.json"
FULL_DISK_POINTS = {"state": 2, "outputs": 2, ".staging": 1}
OS_ERROR_EXIT_CODE, LOCKED_EXIT_CODE = 3, 4
TIMEOUT_SECONDS = 300

# Importing takes longer than a run, so every process is forked from one that has done it.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PROCESS_CONTEXT.set_forkserver_preload(
    ["pytest", "torch._dynamo", *(f"ganbound.workflows.{name}" for name in SETTINGS_BY_COMMAND)]
)


class Scenario(NamedTuple):
    command: str
    image_directories: list[Path]
    # `read_outcome` of the run without faults.
    expected: dict | None = None


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def simulate_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


def install_fault(out, fault, pending_points):
    """Call `fault` at the first of `pending_points` that is reached, and write its name."""
    move_counts, log_path = Counter(), out.with_suffix(".fault")

    def handle_audit_event(event, arguments):
        if event != "os.rename" or not Path(arguments[1]).is_relative_to(out) or log_path.exists():
            return
        source, destination = (Path(path).relative_to(out).parts[0] for path in arguments[:2])
        point = (
            "commit"
            if source == ".staging" and destination not in UNGROUPED_POINTS
            else destination
        )
        move_counts[point] += 1
        if move_counts[point] == pending_points.get(point):
            log_path.write_text(point)
            fault()

    log_path.unlink(missing_ok=True)
    sys.addaudithook(handle_audit_event)


def run_command(scenario, out, fault=None, pending_points=None):
    """The main function of each process."""
    torch.set_num_threads(1)
    stage._SAVE_INTERVAL_SECONDS = stage._TRAIN_TO_SAVE_RATIO = 0
    # Each process would compile the templates again.
    page.write_page = lambda directory, *_, **__: write_atomic(directory / "report.html", "-" * 99)
    if fault:
        install_fault(out, fault, pending_points)
    settings = SETTINGS_BY_COMMAND[scenario.command]
    try:
        getattr(ganbound, scenario.command)(*scenario.image_directories, out=out, **settings)
    except OSError:
        os._exit(OS_ERROR_EXIT_CODE)
    except ganbound.InputError as error:
        if "Another command" not in str(error):
            raise
        os._exit(LOCKED_EXIT_CODE)


def start_process(*arguments):
    process = PROCESS_CONTEXT.Process(target=run_command, args=arguments)
    process.start()
    return process


def wait_for_exit_code(process):
    """Return None, and kill `process`, if it times out."""
    process.join(TIMEOUT_SECONDS)
    if (exit_code := process.exitcode) is None:
        process.kill()
    return exit_code


def run_with_faults(scenario, out, fault, points, expected_exit_code):
    """Repeat the command until it succeeds. Return the `points` that it never reached."""
    pending_points = dict(points)
    while (code := wait_for_exit_code(start_process(scenario, out, fault, pending_points))) != 0:
        assert code == expected_exit_code, pending_points
        del pending_points[out.with_suffix(".fault").read_text()]
        assert not (out / "result.json").exists()
        for path in out.rglob("*.safetensors"):
            load_file(path)  # Raises if the file is truncated.
    return set(pending_points)


def read_outcome(out):
    result = json.loads((out / "result.json").read_text(encoding="utf-8"))
    weight_paths = [*out.glob("checkpoints/*"), *out.glob("witnesses/*")]
    return {key: result[key] for key in ("status", "best", "candidates", "witnesses", "images")} | {
        "weights": {path.name: path.read_bytes() for path in weight_paths},
        "files": sorted(path.relative_to(out) for path in out.rglob("*")),
    }


@pytest.fixture(scope="module", params=SETTINGS_BY_COMMAND)
def scenario(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    image_sets = {"source": SOURCE_IMAGES, "target": TARGET_IMAGES}
    if request.param == "audit":
        image_sets |= {"exact": TRUE_OUTPUTS, "dark": TRUE_OUTPUTS // 2}
    directories = [write_images(root / name, images) for name, images in image_sets.items()]
    scenario = Scenario(request.param, directories)
    assert wait_for_exit_code(start_process(scenario, root / "run")) == 0
    return scenario._replace(expected=read_outcome(root / "run"))


@pytest.mark.slow
def test_command_resumes_to_same_result_after_kills(scenario, tmp_path):
    out = tmp_path / "run"
    unreached_points = run_with_faults(scenario, out, kill_process, KILL_POINTS, -signal.SIGKILL)
    assert unreached_points == ({"checkpoints"} if scenario.command == "audit" else set())
    assert read_outcome(out) == scenario.expected


def test_command_resumes_to_same_result_after_full_disk(scenario, tmp_path):
    out = tmp_path / "run"
    assert not run_with_faults(
        scenario, out, simulate_full_disk, FULL_DISK_POINTS, OS_ERROR_EXIT_CODE
    )
    assert read_outcome(out) == scenario.expected


def test_concurrent_commands_do_not_corrupt_run(scenario, tmp_path):
    processes = [start_process(scenario, tmp_path / "run") for _ in range(3)]
    assert set(map(wait_for_exit_code, processes)) - {LOCKED_EXIT_CODE} == {0}
    assert read_outcome(tmp_path / "run") == scenario.expected

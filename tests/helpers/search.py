"""Observes and disturbs the jobs of a search."""

import subprocess
import time
from unittest import mock

from ganbound.images.shapes import draw_pairs
from ganbound.search.jobs import Worker
from ganbound.training.trainer import Trainer
from helpers.settings import TINY_SEARCH

# The settings of the `tune_result` fixture: 5 trials in 2 brackets.
TINY_TUNE = TINY_SEARCH | {"resource": 3}
# For searches that are not compared with that fixture: half its images, and 2 steps per trial.
SMALL_IMAGE_SETS = draw_pairs(8, seed=1)[0], draw_pairs(8, seed=2)[1]
MINIMAL_SEARCH = TINY_SEARCH | {"batch_size": 4, "depth": 1}

_TIMEOUT_SECONDS = 120


def spy_on_training_steps():
    """Return a patch whose `call_count` is the number of training steps in this process."""
    return mock.patch.object(Trainer, "run_step", autospec=True, side_effect=Trainer.run_step)


def fail_jobs(predicate, error):
    """Return a patch with which each job in this process that meets `predicate` raises `error`."""
    restore_trainer = Worker._restore_trainer

    def restore_or_raise(worker, job):
        if predicate(job):
            raise error
        return restore_trainer(worker, job)

    return mock.patch.object(Worker, "_restore_trainer", restore_or_raise)


def count_reported_steps(result):
    return sum(network.steps for network in [*result.trials, *result.witnesses])


def get_search_outcome(result):
    """Return everything that must not depend on the executor or on interruptions."""
    paths = [*result.run.glob("checkpoints/*"), *result.run.glob("witnesses/*")]
    return {
        "best": result.best,
        "weights": {path.name: path.read_bytes() for path in paths},
        "promotions": [[rung.promoted for rung in trial.rungs] for trial in result.trials],
        "estimates": [round(candidate.estimate, 5) for candidate in result.candidates],
    }


def find_process_ids(command_fragment, parent_pid=None):
    output = subprocess.check_output(["ps", "-eww", "-o", "pid=,ppid=,args="], text=True)
    rows = [line.split(maxsplit=2) for line in output.splitlines()]
    return [
        int(pid)
        for pid, ppid, command in rows
        if command_fragment in command and parent_pid in (None, int(ppid))
    ]


def wait_until(predicate):
    """Return the first truthy result of `predicate`."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not (value := predicate()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value

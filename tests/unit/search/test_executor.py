import math
from concurrent.futures import BrokenExecutor, Future

import pytest

from ganbound.errors import InputError
from ganbound.progress import Progress
from ganbound.search.executor import Executor
from ganbound.training.schedule import Schedule


def start_workers(errors):
    """Wait for one worker per item of `errors`, each of which fails with it unless it is None."""
    futures = [Future() for _ in errors]
    for future, error in zip(futures, errors, strict=True):
        future.set_exception(error)
    executor = Executor("", len(futures), None, futures, (BrokenExecutor,))
    executor.wait_until_ready(Schedule({}, math.inf, math.inf, Progress()))


@pytest.mark.parametrize(
    "errors", [[None, RuntimeError("device busy")], [BrokenExecutor("device busy")] * 2]
)
def test_wait_until_ready_reports_startup_failure(errors):
    with pytest.raises(InputError, match=r"cannot start.*device busy"):
        start_workers(errors)


@pytest.mark.parametrize("errors", [[None, BrokenExecutor()], [BrokenExecutor()]])
def test_wait_until_ready_tolerates_one_killed_worker(errors):
    start_workers(errors)

"""The interface through which the dispatcher runs jobs, and its in-process implementation."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass

from ganbound.errors import InputError
from ganbound.search.jobs import JobResult, TrainingJob, Worker, warm_up_device
from ganbound.training.schedule import Schedule

POLL_INTERVAL_SECONDS = 0.25


@dataclass(frozen=True)
class Executor:
    # Completes the sentence "Training 5 trials ...".
    description: str
    # The number of jobs that run concurrently.
    worker_count: int
    submit: Callable[[TrainingJob], Future[JobResult]]
    # One for each worker, which completes when the worker can start a job without delay.
    startup_futures: Sequence[Future[None]] = ()
    # What a job's future raises if its worker died. Such a job can be retried.
    crash_errors: tuple[type[Exception], ...] = ()

    def wait_until_ready(self, schedule: Schedule) -> None:
        """Raise InputError if a worker cannot start, since it would fail every trial."""
        while wait(self.startup_futures, POLL_INTERVAL_SECONDS).not_done:
            schedule.report_task_progress("Waiting for workers", 0)
        errors = [error for future in self.startup_futures if (error := future.exception())]
        for error in errors:
            # A worker that was killed is replaced, unless all of several were.
            if len(errors) == self.worker_count > 1 or not isinstance(error, self.crash_errors):
                cause = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
                raise InputError(
                    "A worker cannot start. Check that its device is available, and that it has "
                    f"this version of ganbound. {cause}"
                )


def create_inline_executor(worker: Worker) -> Executor:
    """Its `submit` runs the job in the calling thread, and returns a completed future."""

    def submit(job: TrainingJob) -> Future[JobResult]:
        future: Future[JobResult] = Future()
        future.set_result(worker.run_job(job))
        return future

    warm_up_device(worker.device)
    return Executor("in this process", 1, submit)

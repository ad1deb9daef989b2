"""Runs jobs in worker processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import loky
import numpy as np
import torch

from ganbound.images.batches import Domains
from ganbound.images.image_set import ImageSetLayout
from ganbound.images.proxies import MemoryMappedImageSet
from ganbound.search.executor import Executor
from ganbound.search.jobs import JobResult, TrainingJob, TrialState, Worker, warm_up_device

_PARENT_POLL_SECONDS = 0.5


@contextmanager
def open_process_executor(
    domains: Domains, devices: list[torch.device], scratch_directory: Path
) -> Iterator[Executor]:
    """Start one process for each item of `devices`.

    All of them memory-map one copy of the images, which is written to `scratch_directory`.
    """
    scratch_directory.mkdir(parents=True, exist_ok=True)
    image_sets = {
        scratch_directory / f"{role}.npy": images
        for role, images in domains.get_sets_by_role().items()
    }
    layouts = {path: images.layout for path, images in image_sets.items()}
    thread_count = max(1, torch.get_num_threads() // len(devices))
    processes: list[_WorkerProcess] = []

    def submit(job: TrainingJob) -> Future[JobResult]:
        return next(process for process in processes if process.is_idle).submit(job)

    try:
        for path, images in image_sets.items():
            np.save(path, images.to_memmap())
        for device in devices:
            config = _WorkerConfig(scratch_directory, layouts, device, thread_count, os.getpid())
            processes.append(_WorkerProcess(config))
        yield Executor(
            f"in {len(processes)} worker processes" if len(devices) > 1 else "in a worker process",
            len(processes),
            submit,
            [process.startup_future for process in processes],
            (BrokenExecutor,),
        )
    finally:
        for process in processes:
            process.close()
        for path in image_sets:
            path.unlink(missing_ok=True)


class _WorkerConfig(NamedTuple):
    scratch_directory: Path
    # By the path of each image set's array.
    layouts: dict[Path, ImageSetLayout]
    device: torch.device
    thread_count: int
    parent_pid: int


class _WorkerProcess:
    """A pool of one process, so that a crash fails no other job.

    Unlike the standard library's processes, loky's do not import the caller's script again.
    """

    def __init__(self, config: _WorkerConfig) -> None:
        self._config = config
        self._job_future: Future[JobResult] | None = None
        self._start_pool()

    @property
    def is_idle(self) -> bool:
        return self._job_future is None or self._job_future.done()

    def submit(self, job: TrainingJob) -> Future[JobResult]:
        try:
            future: Future[JobResult] = self._pool.submit(_run_job, job)
        except BrokenExecutor:
            self.close()
            self._start_pool()
            future = self._pool.submit(_run_job, job)
        self._job_future = future
        return future

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)

    def _start_pool(self) -> None:
        self._pool = loky.ProcessPoolExecutor(
            1, initializer=_initialize_process, initargs=(self._config,)
        )
        self.startup_future: Future[None] = self._pool.submit(_run_job, None)


# Set in worker processes only.
_worker_config: _WorkerConfig


def _initialize_process(config: _WorkerConfig) -> None:
    """Runs in each new process, also when loky replaces one whose memory use has grown."""
    global _worker_config
    _worker_config = config
    # The terminal sends SIGINT to the whole process group, and only the parent may handle it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(config.parent_pid,), daemon=True).start()


@cache
def _get_worker() -> Worker:
    config = _worker_config
    image_sets = (
        MemoryMappedImageSet(layout, np.load(path, mmap_mode="r"))
        for path, layout in config.layouts.items()
    )
    warm_up_device(config.device)
    return Worker(Domains.from_image_sets(*image_sets), config.device, config.thread_count)


def _exit_with_parent(parent_pid: int) -> None:
    """A parent that is killed cannot shut down its workers."""
    # On Windows, `os.getppid` still returns the PID of a parent that has exited.
    if sys.platform == "win32" and (parent := multiprocessing.parent_process()):
        parent.join()
    else:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _run_job(job: TrainingJob | None) -> "_SpooledResult | None":
    """With `job=None`, only initialize the worker."""
    worker = _get_worker()
    return _SpooledResult(worker.run_job(job), _worker_config.scratch_directory) if job else None


class _SpooledResult:
    """Unpickles as a `JobResult`, whose bytes are transferred through files.

    A process that is killed while it writes a long message to a pipe blocks the reader forever.
    """

    def __init__(self, result: JobResult, scratch_directory: Path) -> None:
        self._state, self._paths = result.state, []
        contents = filter(None, (result.trainer_bytes, result.weights_bytes))
        for index, content in enumerate(contents):
            self._paths.append(scratch_directory / f"result-{os.getpid()}-{index}")
            self._paths[-1].write_bytes(content)

    def __reduce__(self) -> tuple[Callable[..., JobResult], tuple[TrialState, list[Path]]]:
        return _read_spooled_result, (self._state, self._paths)


def _read_spooled_result(state: TrialState, paths: list[Path]) -> JobResult:
    result = JobResult(state, *(path.read_bytes() for path in paths))
    for path in paths:
        path.unlink()
    return result

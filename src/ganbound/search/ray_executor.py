"""Runs jobs as Ray tasks. All data goes through the object store, so no shared disk is needed."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import torch

from ganbound.errors import InputError, import_extra
from ganbound.images.batches import Domains
from ganbound.images.proxies import MemoryMappedImageSet
from ganbound.search.executor import Executor
from ganbound.search.jobs import JobResult, TrainingJob, Worker, warm_up_device

_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def open_ray_executor(
    address: str, domains: Domains, device: str, has_small_steps: bool, max_workers: int | None
) -> Iterator[Executor]:
    """Connect to the cluster at `address`.

    Args:
        device: A job reserves a GPU if this is a CUDA device, or "auto" and the cluster has one.
        has_small_steps: Whether a job without a GPU reserves one CPU. Otherwise it reserves as
            many as the smallest node has.
        max_workers: A limit on concurrent jobs. None uses the whole cluster.
    """
    with _connect_to_cluster(address) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        has_gpu = any("GPU" in node for node in nodes)
        uses_gpu = device.startswith("cuda") or (device == "auto" and has_gpu)
        resource = "GPU" if uses_gpu else "CPU"
        capacities = [int(node[resource]) for node in nodes if node.get(resource, 0) >= 1]
        if not capacities:
            raise InputError(
                f"The Ray cluster at {address} has no {resource}. Add a node that has one."
            )
        thread_count = 1 if has_small_steps or uses_gpu else min(capacities)
        worker_count = min(
            sum(capacity // thread_count for capacity in capacities), max_workers or sys.maxsize
        )
        # The dispatcher retries a job itself, as with any executor.
        remote_function = ray.remote(
            num_cpus=thread_count, num_gpus=int(uses_gpu), max_retries=0, max_calls=0
        )(_run_job)
        image_sets = domains.get_sets_by_role().values()
        images_ref = ray.put([(s.layout, np.asarray(s.to_memmap())) for s in image_sets])
        # Each task's object reference and future.
        pending_tasks: list[tuple[Any, Future[Any]]] = []

        def submit(job: TrainingJob | None) -> Future[Any]:
            task_device = "cuda" if uses_gpu else "cpu"
            task_ref = remote_function.remote(job, images_ref, task_device, thread_count)
            pending_tasks[:] = [task for task in pending_tasks if not task[1].done()]
            pending_tasks.append((task_ref, task_ref.future()))
            return pending_tasks[-1][1]

        crash_errors = (
            ray.exceptions.WorkerCrashedError,
            ray.exceptions.OutOfMemoryError,
            ray.exceptions.NodeDiedError,
            ray.exceptions.LocalRayletDiedError,
            ray.exceptions.ObjectLostError,
        )
        startup_futures = [submit(None) for _ in range(worker_count)]
        description = f"on Ray, {worker_count} at a time"
        try:
            yield Executor(description, worker_count, submit, startup_futures, crash_errors)
        finally:
            for task_ref, _ in pending_tasks:
                ray.cancel(task_ref)


def check_cluster(address: str) -> Any:
    """Return the `ray` module. Raise InputError if it is missing, or `address` has no cluster."""
    ray = import_extra("ray", "ray", "--ray")
    if ray.is_initialized():
        return ray
    _reject_new_cluster(address)
    try:
        url = urlsplit(address if "//" in address else f"//{address}")
        if url.port is not None:
            # Ray itself would retry for minutes.
            socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise _create_connection_error(address, error) from None
    return ray


def _reject_new_cluster(address: str) -> None:
    """Raise InputError if `ray.init(address)` would start a cluster.

    No option of `ray.init` prevents a new cluster's requests to cloud metadata services, and
    whether it listens on loopback only is decided when `ray` is first imported.
    """
    if address == "local" or (address == "auto" and os.environ.get("RAY_ADDRESS") == "local"):
        setting = "ray='local'" if address == "local" else "RAY_ADDRESS='local'"
        raise InputError(
            f"{setting} would start a Ray cluster, which queries cloud metadata services and can "
            "listen on every network interface. To train in parallel on this machine, use "
            "--workers N without --ray. Otherwise give the address of a running cluster."
        )


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Any]:
    """Yield the `ray` module. An existing connection is reused, and left open."""
    ray = check_cluster(address)
    if ray.is_initialized():
        yield ray
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise _create_connection_error(address, error) from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _run_job(
    job: TrainingJob | None, image_sets: list[Any], device: str, thread_count: int
) -> JobResult | None:
    """`image_sets` has each set's layout and array. With `job=None`, only initialize the worker."""
    domains = Domains.from_image_sets(*(MemoryMappedImageSet(*parts) for parts in image_sets))
    worker = Worker(domains, torch.device(device), thread_count)
    warm_up_device(worker.device)
    return worker.run_job(job) if job else None


def _create_connection_error(address: str, error: Exception) -> InputError:
    return InputError(f"Cannot connect to Ray at {address}: {error}. Check --ray.")

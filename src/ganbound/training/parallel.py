"""Thread-level parallelism for independent CPU tasks.

A small network's step gains little from a second intra-op thread, whereas two such steps on one
thread each have almost twice the throughput.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from ganbound.images.reader import create_thread_pool

# One image of this many values occupies all cores.
LARGE_IMAGE_VALUE_COUNT = 2**21

# More workers mostly contend for the GIL.
_MAX_WORKER_COUNT = 4
# A larger step saturates all cores by itself, and concurrent ones would multiply its memory use.
_MAX_SMALL_STEP_ACTIVATIONS = 2**22


@dataclass(frozen=True)
class ThreadPool:
    """Runs tasks on `executor`, or serially in the calling thread if it is None."""

    executor: ThreadPoolExecutor | None = None
    worker_count: int = 1

    def map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return the results in the order of `items`. A single item runs in the calling thread."""
        if self.executor is None or len(items) == 1:
            return [function(item) for item in items]
        return list(self.executor.map(function, items))


def is_small_step(activation_count: int) -> bool:
    """Return whether such steps should run concurrently.

    `activation_count` is batch size × pixels per image × network width.
    """
    return activation_count <= _MAX_SMALL_STEP_ACTIVATIONS


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Set PyTorch's intra-op thread count, and restore it on exit."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


@contextmanager
def open_thread_pool(device: torch.device, activation_count: int) -> Iterator[ThreadPool]:
    """Yield a pool whose workers divide PyTorch's threads among them.

    The pool is serial unless `device` is the CPU and `is_small_step(activation_count)`.
    """
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, _MAX_WORKER_COUNT)
    if device.type != "cpu" or not is_small_step(activation_count) or worker_count == 1:
        yield ThreadPool()
        return
    # A worker's thread count also becomes the default for new threads, so restore it on exit.
    with (
        use_torch_threads(thread_count),
        create_thread_pool(worker_count, thread_count // worker_count) as executor,
    ):
        yield ThreadPool(executor, worker_count)


def map_batches[Item, Result](
    function: Callable[[list[Item]], list[Result]],
    batches: Iterable[list[Item]],
    is_large: Callable[[Item], bool],
) -> Iterator[Result]:
    """Apply `function` to `batches` concurrently, and yield the flattened results in order.

    `batches` is consumed lazily. A batch with an item that `is_large` runs alone, on all cores.
    """
    pending_futures: deque[Future[list[Result]]] = deque()
    with open_thread_pool(torch.device("cpu"), activation_count=0) as pool:
        for batch in batches:
            if pool.executor and not any(map(is_large, batch)):
                pending_futures.append(pool.executor.submit(function, batch))
                if len(pending_futures) > pool.worker_count:
                    yield from pending_futures.popleft().result()
                continue
            while pending_futures:
                yield from pending_futures.popleft().result()
            yield from function(batch)
        while pending_futures:
            yield from pending_futures.popleft().result()

"""Process the images of a source in order, on a thread pool."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from ganbound.errors import InputError
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.file_counts import FileCounts
from ganbound.images.sources import ImageSource
from ganbound.progress import Progress

_MAX_WORKER_COUNT = 8
# Submitting a task takes as long as reading a small image, so each task is a chunk of images.
_TARGET_CHUNK_SECONDS = 0.02
_MAX_CHUNK_SECONDS = 4 * _TARGET_CHUNK_SECONDS
_MAX_CHUNK_SIZE = 64
# An image that takes longer than this is large, so fewer chunks are prefetched.
_SLOW_IMAGE_SECONDS = 0.5
_MIN_PREFETCH_COUNT = 2

# The result or error for each processed image, and the mean seconds per image.
type _ChunkResult[Result] = tuple[list[Result | UnreadableImageError], float]


class ImageReader:
    """One ordered pass over `source`. Unreadable images are skipped and reported to `progress`."""

    def __init__(self, source: ImageSource, progress: Progress) -> None:
        self.source = source
        self._progress = progress
        self._skip_reasons: dict[str, str] = {}
        self._last_skip: object = None

    @property
    def file_counts(self) -> FileCounts:
        found_count, skipped_count = len(self.source.names), len(self._skip_reasons)
        return FileCounts(
            found=found_count,
            used=found_count - skipped_count,
            skipped=skipped_count,
            skipped_files=self._skip_reasons,
        )

    @property
    def first_skip_message(self) -> str:
        """A sentence to append to an error message, with a leading space; "" without skips."""
        skips = self._skip_reasons.items()
        return next(
            (f" The first skipped image is {name}: {reason}." for name, reason in skips), ""
        )

    def map_images[Result](
        self, task: str, function: Callable[[int], Result]
    ) -> Iterator[tuple[str, Result]]:
        """Yield each image's name and `function(index)`, in order.

        Args:
            task: The description for progress updates.
            function: Runs on a worker thread. If it raises `UnreadableImageError`, the image is
                skipped.
        """
        names, thread_count = self.source.names, torch.get_num_threads()
        # A user's Dataset is not necessarily thread-safe.
        worker_count = min(thread_count, _MAX_WORKER_COUNT) if self.source.path else 1
        pending: deque[tuple[range, Future[_ChunkResult[Result]]]] = deque()
        submitted_count, completed_count = 0, 0
        chunk_size, prefetch_count = 1, _MIN_PREFETCH_COUNT
        with create_thread_pool(worker_count, thread_count) as executor:
            while completed_count < len(names):
                while submitted_count < len(names) and len(pending) < prefetch_count:
                    chunk = range(submitted_count, min(submitted_count + chunk_size, len(names)))
                    pending.append((chunk, executor.submit(_process_chunk, function, chunk)))
                    submitted_count = chunk.stop
                chunk, future = pending.popleft()
                results, seconds_per_image = future.result()
                if remainder := chunk[len(results) :]:
                    future = executor.submit(_process_chunk, function, remainder)
                    pending.appendleft((remainder, future))
                target_chunk_size = 1 + int(_TARGET_CHUNK_SECONDS / seconds_per_image)
                chunk_size = min(2 * chunk_size, _MAX_CHUNK_SIZE, target_chunk_size)
                is_slow = seconds_per_image > _SLOW_IMAGE_SECONDS
                prefetch_count = _MIN_PREFETCH_COUNT if is_slow else 2 * worker_count
                for result in results:
                    self._progress.update(task, completed_count / len(names))
                    if isinstance(result, UnreadableImageError):
                        self.skip_image(completed_count, str(result))
                    else:
                        yield names[completed_count], result
                    completed_count += 1

    def check_any_used(self, action: str) -> None:
        """Raise `InputError` if all images were skipped. `action` is a past participle: "read"."""
        if len(self._skip_reasons) == len(self.source.names):
            raise InputError(
                f"No image could be {action} in {self.source.label}.{self.first_skip_message}"
            )

    def skip_image(self, index: int, reason: str) -> None:
        """Record and report that image `index` is skipped. Repeated calls have no effect."""
        name, volume = self.source.names[index], self.source.get_volume(index)
        if name in self._skip_reasons:
            return
        self._skip_reasons[name] = reason
        # An unreadable volume is reported once, instead of once per slice.
        if volume is None or self._last_skip != (volume, reason):
            self._progress.say(
                f"Skipped {name} in {self.source.label}: {reason}. Replace or remove it."
            )
        self._last_skip = volume, reason


def create_thread_pool(worker_count: int, threads_per_worker: int) -> ThreadPoolExecutor:
    """Return a pool whose workers each use `threads_per_worker` PyTorch intra-op threads."""

    def initialize_worker() -> None:
        # A thread's first call resets its count to the last one set by any thread.
        torch.get_num_threads()
        torch.set_num_threads(threads_per_worker)

    return ThreadPoolExecutor(worker_count, initializer=initialize_worker)


def _process_chunk[Result](
    function: Callable[[int], Result], indices: range
) -> _ChunkResult[Result]:
    """Apply `function` to `indices`. Stop after _MAX_CHUNK_SECONDS, as the images are large."""
    start_time = time.perf_counter()
    results: list[Result | UnreadableImageError] = []
    for index in indices:
        try:
            results.append(function(index))
        except UnreadableImageError as error:
            # The original's traceback would keep the pixels in memory.
            results.append(UnreadableImageError(str(error)))
        if time.perf_counter() - start_time > _MAX_CHUNK_SECONDS:
            break
    return results, max(time.perf_counter() - start_time, 1e-6) / len(results)

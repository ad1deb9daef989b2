"""Loading a training set, against a single-threaded Pillow loop."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.speed import timing
from benchmarks.speed.trainers import load_image_set
from benchmarks.speed.workspace import Workspace

COLUMNS = {"images": "{}", **timing.SPEEDUP_COLUMNS, "cached_speedup": "{:.1f}"}
_WORKING_SIZE = 64
# (image count, size).
_CASES = (100, 64), (10_000, 256), (16, 2048)


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    for full_count, size in _CASES:
        image_count = workspace.scale_count(full_count)
        for role, file_format in (("source", "JPEG"), ("target", "PNG")):
            directory = workspace.generate_images(role, image_count, size)
            timers = (
                partial(timing.measure_seconds, partial(_load_with_pillow, directory)),
                partial(_measure_loading, workspace, directory, use_cache=False),
                partial(_measure_loading, workspace, directory, use_cache=True),
            )
            medians = timing.measure_medians(timers, workspace.repeat_count)
            baseline_seconds, seconds, cached_seconds = medians
            yield {
                "images": f"{image_count:,} {file_format}, {size} px",
                **timing.compute_speedup(baseline_seconds, seconds),
                "cached_speedup": baseline_seconds / cached_seconds,
            }


def _load_with_pillow(directory: Path) -> list[np.ndarray]:
    shape = _WORKING_SIZE, _WORKING_SIZE
    return [
        np.asarray(Image.open(path).convert("RGB").resize(shape, Image.BILINEAR))
        for path in sorted(directory.iterdir())
    ]


def _measure_loading(workspace: Workspace, directory: Path, use_cache: bool) -> float:
    """Exclude closing the set, which waits for the cache to be written in the background."""
    cache = workspace.directory / "cache" if use_cache else workspace.clear_path("cache")
    with mock.patch.dict(os.environ, GANBOUND_CACHE=str(cache)), ExitStack() as stack:
        return timing.measure_seconds(
            lambda: stack.enter_context(load_image_set(directory, _WORKING_SIZE))
        )

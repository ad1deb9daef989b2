"""Fréchet distance and KID of given features, against torchmetrics."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import KernelInceptionDistance

from benchmarks.speed import timing
from benchmarks.speed.workspace import Workspace
from ganbound.metrics.set_distances import compute_frechet_distance, compute_kid

COLUMNS = {"features": "{}", **timing.SPEEDUP_COLUMNS}
_FEATURE_COUNT = 2048


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    for row_count in map(workspace.scale_count, (200, 2000)):
        real, generated = torch.rand(2, row_count, _FEATURE_COUNT)
        timers = [
            partial(timing.measure_seconds, partial(function, real, generated))
            for function in (_compute_with_torchmetrics, _compute_with_ganbound)
        ]
        speedup = timing.compute_speedup(*timing.measure_medians(timers, workspace.repeat_count))
        yield {"features": f"2 x {row_count:,} x {_FEATURE_COUNT:,}", **speedup}


def _compute_with_ganbound(real: Tensor, generated: Tensor) -> tuple[float, float]:
    return compute_frechet_distance(real, generated), compute_kid(real, generated)


def _compute_with_torchmetrics(real: Tensor, generated: Tensor) -> None:
    extractor = torch.nn.Identity()
    extractor.num_features = _FEATURE_COUNT
    kid = KernelInceptionDistance(extractor, subsets=1, subset_size=len(real))
    for metric in (FrechetInceptionDistance(extractor), kid):
        metric.update(real, real=True)
        metric.update(generated, real=False)
        metric.compute()

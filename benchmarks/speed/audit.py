"""A default `audit` of stored outputs from the command line: its time, growth and later calls."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torchmetrics.image.kid import KernelInceptionDistance

from benchmarks.speed import timing
from benchmarks.speed.workspace import Workspace, format_options
from ganbound.nets.pretrained import PretrainedEncoder
from ganbound.training.devices import resolve_device

COLUMNS = {"case": "{}", "baseline": "{}", **timing.SPEEDUP_COLUMNS, "peak_gb": "{:.2f}"}
_IMAGE_SIZE = 256
# KID's cost is the same for every image, so its time is extrapolated from this many.
_KID_IMAGE_COUNT = 64
_ALL_CANDIDATES = slice(None)
# Imports PyTorch, loads the encoder, and encodes the images of each directory as an audit would.
_ENCODING_SCRIPT = """
import sys, cv2, numpy, torch
from pathlib import Path
from ganbound import Progress
from ganbound.evaluation.encoder_loading import load_encoder
encoder = load_encoder(None, torch.device(sys.argv[1]), Progress()).encoder
for directory in sys.argv[2:]:
    images = [cv2.resize(cv2.imread(p), [encoder.size] * 2) for p in Path(directory).iterdir()]
    encoder.extract_features(torch.from_numpy(numpy.stack(images)).movedim(3, 1) / 255)
"""


class AuditCase(NamedTuple):
    candidate_count: int
    input_count: int
    # Of each of the two sets.
    set_size: int

    @property
    def label(self) -> str:
        return f"{self.candidate_count} x {self.input_count}"


_SMALL_CASE, _LARGE_CASE = AuditCase(6, 24, 100), AuditCase(40, 500, 500)


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    small, large = (AuditCase(*map(workspace.scale_count, x)) for x in (_SMALL_CASE, _LARGE_CASE))
    small = small._replace(candidate_count=_SMALL_CASE.candidate_count)
    directories = _write_case(workspace, small)
    command = [sys.executable, "-c", _ENCODING_SCRIPT, workspace.device, *directories]
    seconds = timing.measure_seconds(partial(subprocess.run, command, check=True))
    yield from _measure_case(workspace, small, "importing and encoding", seconds)

    target = _write_case(workspace, large)[1]
    image_count = large.candidate_count * large.input_count + large.set_size
    seconds = image_count * _measure_kid_per_image(target, workspace.device)
    rows = [*_measure_case(workspace, large, "KID", seconds)]
    yield from rows

    fewer_candidates = large._replace(candidate_count=max(1, large.candidate_count // 10))
    fewer_images = fewer_candidates._replace(input_count=max(4, large.input_count // 10))
    larger_row = rows[0]
    for case in (fewer_candidates, fewer_images):
        cost = _measure_audit(workspace, case, workspace.clear_path("output"))
        yield (
            larger_row := _build_row(case.label, larger_row["case"], larger_row["seconds"], cost)
        )


def _measure_case(
    workspace: Workspace, case: AuditCase, baseline: str, baseline_seconds: float
) -> Iterator[dict]:
    """The first audit, and then later calls on it."""
    out, truth = workspace.clear_path("output"), workspace.clear_path("pair")
    truth.mkdir()
    shutil.copy(
        min(workspace.generate_images("truth", case.input_count, _IMAGE_SIZE).iterdir()), truth
    )
    first = _measure_audit(workspace, case, out)
    yield _build_row(case.label, baseline, baseline_seconds, first)
    for label, added_count, given, options in (
        ("a candidate", 1, slice(-1, None), ()),
        ("a candidate, with all given again", 2, _ALL_CANDIDATES, ()),
        ("a true pair", 2, slice(0), ("--truth", truth)),
    ):
        extended = case._replace(candidate_count=case.candidate_count + added_count)
        cost = _measure_audit(workspace, extended, out, *options, given=given)
        yield _build_row(f"{case.label}, adding {label}", "the first audit", first["seconds"], cost)


def _build_row(case: str, baseline: str, baseline_seconds: float, cost: dict[str, float]) -> dict:
    speedup = timing.compute_speedup(baseline_seconds, cost["seconds"])
    return {"case": case, "baseline": baseline} | speedup | cost


def _measure_audit(
    workspace: Workspace,
    case: AuditCase,
    out: Path,
    *options: object,
    given: slice = _ALL_CANDIDATES,
) -> dict[str, float]:
    """`given` selects the candidates of `case` that are passed to the command."""
    source, target, inputs, *candidates = _write_case(workspace, case)
    settings = format_options(workspace.run_settings | {"inputs": inputs, "out": out})
    return timing.measure_command("audit", source, target, *candidates[given], *settings, *options)


def _write_case(workspace: Workspace, case: AuditCase) -> list[Path]:
    """Return the directories of the source, the target, the inputs and each candidate."""
    truth = workspace.generate_images("truth", case.input_count, _IMAGE_SIZE)
    return [
        *workspace.generate_domains(case.set_size, _IMAGE_SIZE),
        workspace.generate_images("source", case.input_count, _IMAGE_SIZE),
        *(_write_faded_outputs(workspace, truth, index) for index in range(case.candidate_count)),
    ]


def _write_faded_outputs(workspace: Workspace, truth_directory: Path, index: int) -> Path:
    directory = workspace.directory / f"{truth_directory.name}-faded-{index:02d}"
    if not directory.exists():
        with workspace.stage_directory(directory) as staging_directory:
            for path in truth_directory.iterdir():
                faded = cv2.convertScaleAbs(cv2.imread(path), alpha=1 - index / 200, beta=index / 2)
                cv2.imwrite(staging_directory / path.name, faded)
    return directory


def _measure_kid_per_image(directory: Path, device: str) -> float:
    """KID through torchmetrics, on the audit's encoder at 224 px."""
    encoder = PretrainedEncoder("dinov2-small", resolve_device(device))

    class FeatureExtractor(torch.nn.Module):
        def forward(self, images: torch.Tensor) -> torch.Tensor:
            return encoder(images / 255)[0]

    paths = sorted(directory.iterdir())[:_KID_IMAGE_COUNT]
    metric = KernelInceptionDistance(FeatureExtractor(), subsets=1, subset_size=len(paths) // 2)

    def compute_kid_from_files() -> None:
        for index, batch in enumerate(batched(paths, len(paths) // 2)):
            images = np.stack([cv2.imread(path) for path in batch])
            metric.update(torch.from_numpy(images).movedim(3, 1), real=index == 0)
        metric.compute()

    return timing.measure_seconds(compute_kid_from_files) / len(paths)

"""`translate` and `score`, against only their decoding, forward passes and encoding."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import ganbound
from benchmarks.speed import timing
from benchmarks.speed.workspace import Workspace
from ganbound.candidates.checkpoints import load_translator
from ganbound.candidates.network import BatchMapping, NetworkMapping
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.runs.stored_run import StoredRun

COLUMNS = {"command": "`{}`", "images": "{}", **timing.SPEEDUP_COLUMNS}
_PIXELS_PER_BATCH = 2**16


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    for command in ("translate", "score"):
        yield _measure_case(workspace, command, workspace.scale_count(100), 64)
        yield _measure_case(workspace, command, workspace.scale_count(1000), 256)
        yield _measure_case(workspace, command, 2, 2048)


def _measure_case(workspace: Workspace, command: str, image_count: int, size: int) -> dict:
    fit = "crop" if size > 256 else "scale"
    run, inputs = workspace.train_run(fit), workspace.generate_images("source", image_count, size)
    stored_run = StoredRun.from_path(run, workspace.device)
    working_size = size if fit == "crop" else stored_run.manifest.settings.size
    mapping = _load_baseline_mapping(stored_run, command)

    def measure_call(function: Callable[..., object]) -> float:
        return timing.measure_seconds(partial(function, out=workspace.clear_path("output")))

    run_baseline = partial(_map_files, mapping, inputs, working_size)
    run_command = partial(getattr(ganbound, command), run, inputs, device=workspace.device)
    timers = partial(measure_call, run_baseline), partial(measure_call, run_command)
    speedup = timing.compute_speedup(*timing.measure_medians(timers, workspace.repeat_count))
    images = f"{image_count:,} of {size} px" + (", in tiles" if fit == "crop" else "")
    return {"command": command, "images": images, **speedup}


def _load_baseline_mapping(stored_run: StoredRun, command: str) -> BatchMapping:
    """Return the forward passes that `command` requires for each batch."""
    settings, device = stored_run.manifest.settings, stored_run.device
    path = stored_run.directory.get_checkpoint_path(stored_run.finished_result.best)
    domains = stored_run.preprocessor.source, stored_run.preprocessor.target
    translator = NetworkMapping(load_translator(path, settings, *domains, device))
    if command == "translate":
        return translator
    encoder = load_encoder(settings.encoder, device, ganbound.Progress()).encoder

    def encode_and_translate(images: Tensor) -> Tensor:
        encoder.extract_tokens(functional.interpolate(images, encoder.size))
        return translator(images)[:, :1]  # One channel costs as much to write as a heat map.

    return encode_and_translate


def _map_files(mapping: BatchMapping, input_directory: Path, working_size: int, out: Path) -> None:
    """Apply `mapping` in batches, with no tiling, validation or report."""
    out.mkdir()
    shape, batch_size = (working_size, working_size), max(1, _PIXELS_PER_BATCH // working_size**2)
    for paths in batched(sorted(input_directory.iterdir()), batch_size):
        images = [cv2.imread(path) for path in paths]
        inputs = np.stack([cv2.resize(x, shape, interpolation=cv2.INTER_AREA) for x in images])
        outputs = mapping(torch.from_numpy(inputs).movedim(3, 1) / 255)
        outputs = (outputs * 255).round().byte().movedim(1, 3).numpy()
        for path, image, output in zip(paths, images, outputs, strict=True):
            enlarged = cv2.resize(output, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
            cv2.imwrite(out / f"{path.stem}.png", enlarged)

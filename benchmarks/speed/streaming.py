"""`score` on many stored outputs, against only their decoding and the encoder's forward pass."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch

import ganbound
from benchmarks.speed import timing
from benchmarks.speed.workspace import Workspace
from ganbound.estimate.encoders import Encoder
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.runs.stored_run import StoredRun
from ganbound.training.parallel import use_torch_threads

COLUMNS = {"images": "{:,}", **timing.SPEEDUP_COLUMNS, "peak_gb": "{:.2f}"}
_SIZE, _BATCH_SIZE = 256, 8
# The baseline is linear in the images, so it is timed on every tenth.
_BASELINE_STRIDE = 10


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    run, image_count = workspace.train_run(), workspace.scale_count(10_000)
    inputs, outputs = (
        workspace.generate_images(r, image_count, _SIZE) for r in ("source", "truth")
    )
    stored_run = StoredRun.from_path(run, workspace.device)
    name = stored_run.manifest.settings.encoder
    encoder = load_encoder(name, stored_run.device, ganbound.Progress()).encoder
    pairs = [*zip(sorted(inputs.iterdir()), sorted(outputs.iterdir()), strict=True)]
    seconds = timing.measure_seconds(partial(_encode_files, encoder, pairs[::_BASELINE_STRIDE]))
    options = "--outputs", outputs, "--out", workspace.clear_path("output")
    cost = timing.measure_command("score", run, inputs, *options, "--device", workspace.device)
    speedup = timing.compute_speedup(_BASELINE_STRIDE * seconds, cost["seconds"])
    yield {"images": image_count, **speedup, "peak_gb": cost["peak_gb"]}


def _encode_files(encoder: Encoder, pairs: list[tuple[Path, Path]]) -> None:
    """Decode each input and output, and encode the input, on all cores."""

    def encode_batch(batch: tuple[tuple[Path, Path], ...]) -> None:
        inputs, _ = zip(*(map(cv2.imread, pair) for pair in batch), strict=True)
        shape = encoder.size, encoder.size
        thumbnails = np.stack([cv2.resize(x, shape, interpolation=cv2.INTER_AREA) for x in inputs])
        encoder.extract_tokens(torch.from_numpy(thumbnails).movedim(3, 1) / 255)

    with ThreadPoolExecutor(torch.get_num_threads()) as executor, use_torch_threads(1):
        list(executor.map(encode_batch, batched(pairs, _BATCH_SIZE)))

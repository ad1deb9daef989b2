"""The default `train`, against the paper's DiscoGAN with ten times the time budget, on a CPU.

The DiscoGAN has every advantage: it trains no witness, takes as many steps as its fastest step
rate allows, and true pairs select its best checkpoint. Only the first phase requires an idle
machine. The second counts steps, and resumes after an interruption.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import ganbound
from benchmarks.datasets import load_images, resize_images, split_unpaired
from benchmarks.speed import timing
from benchmarks.speed.paper_step import CYCLE_LENGTH
from benchmarks.speed.trainers import create_trainer, load_image_set
from benchmarks.speed.workspace import Workspace, format_options
from ganbound.candidates.network import NetworkMapping
from ganbound.images.batches import Domains
from ganbound.images.conversion import to_tensor
from ganbound.methods.settings import MethodSettings
from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.training.trainer import Trainer

COLUMNS = {
    "dataset": "{}",
    "seconds": "{:.0f}",
    "status": "`{}`",
    "true_error": "{:.4f}",
    "constant_error": "{:.4f}",
    "paper_steps": "{}",
    "paper_last_error": "{:.4f}",
    "paper_best_error": "{:.4f}",
}
_SIZE, _PAPER_TIME_FACTOR, _CHECKPOINT_COUNT = 64, 10, 20


def run_benchmark(
    workspace: Workspace, data_directory: Path, dataset_names: list[str], minutes: float, seed: int
) -> Iterator[dict]:
    settings = {"size": _SIZE, "minutes": minutes, "seed": seed, "device": "cpu"}
    options, rows = format_options(workspace.run_settings | settings), []
    for name in dataset_names:
        directory = workspace.directory / name
        split_unpaired(data_directory / name / "train", directory)
        image_paths = _get_image_paths(directory)
        cost = timing.measure_run_once(directory / f"seed-{seed}", "train", *image_paths, *options)
        step_count = round(_PAPER_TIME_FACTOR * 60 * minutes / _measure_paper_step(directory))
        rows.append({"dataset": name, "seed": seed, **cost, "paper_steps": step_count})
    print("Timing is complete. The machine no longer has to be idle.", file=sys.stderr)
    for row in rows:
        directory, pairs = (root / row["dataset"] for root in (workspace.directory, data_directory))
        inputs = load_images(f"{pairs}/val:left")
        truth = resize_images(load_images(f"{pairs}/val:right"), _SIZE)
        errors = _train_paper_discogan(directory, inputs, truth, row["paper_steps"], seed)
        paper_fields = {"paper_last_error": errors[-1], "paper_best_error": min(errors)}
        yield row | _evaluate_run(directory / f"seed-{seed}", inputs, truth) | paper_fields


def _get_image_paths(directory: Path) -> tuple[str, str]:
    return f"{directory}/source:left", f"{directory}/target:right"


def _evaluate_run(run: Path, inputs: np.ndarray, truth: np.ndarray) -> dict:
    """`true_error` is that of the selected checkpoint, or None if there is none."""
    result, true_error = json.loads((run / "result.json").read_text()), None
    if result["best"]:
        outputs = np.stack(list(ganbound.translate(run, inputs).outputs.values()))
        true_error = float(abs(resize_images(outputs, _SIZE) - truth).mean())
    # No constant image has a lower L1 error than the median of the true outputs.
    constant_error = float(abs(np.median(truth, 0) - truth).mean())
    return {"status": result["status"], "true_error": true_error, "constant_error": constant_error}


def _create_paper_trainer(directory: Path, seed: int = 0) -> Trainer:
    domains = Domains(*(load_image_set(path, _SIZE) for path in _get_image_paths(directory)))
    settings = MethodSettings(preset="paper", method="discogan")
    return create_trainer(settings, domains, torch.device("cpu"), seed)


def _measure_paper_step(directory: Path) -> float:
    """Return the seconds per step in the fastest of six cycles. A stored value is reused."""
    if not (path := directory / "paper_step_seconds.json").exists():
        trainer = _create_paper_trainer(directory)
        seconds = min(timing.measure_seconds(trainer.run_step, CYCLE_LENGTH) for _ in range(6))
        path.write_text(json.dumps(seconds))
    return json.loads(path.read_text())


def _train_paper_discogan(
    directory: Path, inputs: np.ndarray, truth: np.ndarray, step_count: int, seed: int
) -> list[float]:
    """Return the true error at each checkpoint."""
    trainer, errors = _create_paper_trainer(directory, seed), []
    if (state_path := directory / f"paper-{seed}.safetensors").exists():
        state, errors = load_tensors(state_path)
        trainer.load_state_dict(state)
    input_batch, truth_batch = to_tensor(resize_images(inputs, _SIZE)), to_tensor(truth)
    while len(errors) < _CHECKPOINT_COUNT:
        while trainer.step_count < step_count * (len(errors) + 1) / _CHECKPOINT_COUNT:
            trainer.run_step()
        outputs = NetworkMapping(trainer.translator)(input_batch)
        errors.append(float((outputs - truth_batch).abs().mean()))
        save_tensors(state_path, trainer.state_dict(), errors)
    return errors

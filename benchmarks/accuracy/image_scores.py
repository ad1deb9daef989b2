"""Measures how well `score` detects, by its mismatch, an output that belongs to another input."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ganbound
from benchmarks.accuracy.metrics import compute_auroc
from benchmarks.datasets import load_images
from benchmarks.tables import Row, format_table, write_rows
from benchmarks.tasks import find_tasks

SWAPPED_FRACTION, SWAP_DRAW_COUNT = 0.2, 5


def measure_collection(options: argparse.Namespace) -> None:
    """Exchange some true outputs, and report the AUROC with which `score` finds them."""
    rows = []
    for task_directory in find_tasks(options.collection, options.tasks):
        aurocs = measure_task(task_directory, options.seed, options.config)
        rows.append({"task": task_directory.name} | aurocs)
        print(task_directory.name, flush=True)
    if options.results:
        write_rows(options.results, rows)
    means = {"task": "**mean**"} | {
        "swapped_output": np.mean([row["swapped_output"] for row in rows])
    }
    column_formats = {"task": "{}", "swapped_output": "{:.3f}"}
    print(f"\n{format_table([*rows, means], column_formats)}")


def measure_task(task_directory: Path, seed: int, config: Path | None) -> Row:
    source, target, inputs, truth_directory = (
        task_directory / role for role in ("source", "target", "inputs", "truth")
    )
    truth, rng = load_images(truth_directory) / np.float32(255), np.random.default_rng(seed)
    with TemporaryDirectory() as run_directory:
        run = ganbound.audit(
            source, target, truth_directory, inputs=inputs, out=run_directory, config=config
        )

        def score_outputs(outputs: np.ndarray):
            return ganbound.score(run, inputs, outputs=(outputs * 255).round().astype(np.uint8))

        swap_aurocs = []
        for _ in range(SWAP_DRAW_COUNT):
            outputs, is_swapped = swap_outputs(truth, rng)
            mismatches = np.array([image.mismatch for image in score_outputs(outputs).images])
            swap_aurocs.append(compute_auroc(mismatches, is_swapped))
    return {"swapped_output": float(np.mean(swap_aurocs))}


def swap_outputs(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Permute `SWAPPED_FRACTION` of `truth`. Return the outputs and a mask (N,) of those moved."""
    indices = rng.permutation(len(truth))[: int(SWAPPED_FRACTION * len(truth))]
    outputs = truth.copy()
    outputs[indices] = truth[np.roll(indices, 1)]
    return outputs, np.isin(np.arange(len(truth)), indices)

"""Compares the built-in GANs that translate, and values of `boost`."""

import argparse
from itertools import product
from pathlib import Path

from benchmarks.accuracy.training_runs import count_epochs, ensure_run, evaluate_run
from benchmarks.datasets import save_images
from benchmarks.tables import format_table, write_rows
from benchmarks.tasks import find_tasks
from ganbound.images import shapes
from ganbound.methods.catalog import BUILTIN_METHODS

DEMO_TASK_NAME = "demo"
DEFAULT_TASK_NAMES = [DEMO_TASK_NAME, "lowlight", "shoes2edges", "maps"]
GAN_METHODS = [
    name for name, spec in BUILTIN_METHODS.items() if not (spec.from_noise or spec.has_teacher)
]
COLUMN_FORMATS = {
    "task": "{}",
    "method": "`{}`",
    "boost": "{:g}",
    "seed": "{}",
    "status": "`{}`",
    "true_error": "{:.4f}",
    "last_true_error": "{:.4f}",
    "constant_error": "{:.4f}",
    "estimate_ratio": "{:.2f}",
    "spearman": "{:.2f}",
    "regret": "{:.1%}",
}


def compare_methods(options: argparse.Namespace) -> None:
    """Run `train` with each method on each task, and report the true errors.

    The task `demo` is generated. Finished runs are reused.
    """
    rows = []
    cases = product(options.tasks, options.methods, options.boosts, options.seeds)
    for task_name, method, boost, seed in cases:
        # Both have as many pixels per step as the GANs' defaults.
        if task_name == DEMO_TASK_NAME:
            task_directory = write_demo_task(options.work / DEMO_TASK_NAME)
            size, batch_size = shapes.SIDE, 8
        else:
            [task_directory] = find_tasks(options.collection, [task_name])
            size, batch_size = 64, 2
        case = {"method": method, "boost": boost, "seed": seed}
        settings = case | {
            "size": size,
            "batch_size": batch_size,
            "epochs": count_epochs(task_directory, options.steps, batch_size),
            "checkpoints": options.checkpoints,
        }
        run_directory = options.work / f"{method}-boost{boost:g}-{task_name}-{seed}"
        ensure_run("train", task_directory, run_directory, settings)
        metrics = evaluate_run(run_directory, task_directory)
        metrics["last_true_error"] = next(reversed(metrics["true_errors"].values()), None)
        rows.append({"task": task_name} | case | metrics)
        print(run_directory.name, flush=True)
    if options.results:
        write_rows(options.results, rows)
    print(f"\n{format_table(rows, COLUMN_FORMATS)}")


def write_demo_task(task_directory: Path, image_count: int = 400) -> Path:
    """Write the demo's shapes with `image_count` images per domain, and half as many pairs."""
    if not (task_directory / "truth").exists():
        sources, targets = shapes.draw_pairs(2 * image_count, 1)
        inputs, truth = shapes.draw_pairs(image_count // 2, 3)
        for role, images in (
            ("source", sources[:image_count]),
            ("target", targets[image_count:]),
            ("inputs", inputs),
            ("truth", truth),
        ):
            names = [f"{index:03d}" for index in range(len(images))]
            save_images(task_directory / role, names, images / 255)
    return task_directory

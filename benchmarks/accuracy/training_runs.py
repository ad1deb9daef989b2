"""Evaluates the checkpoint that `train` selects, and the trial that a search selects."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import ganbound
from benchmarks.accuracy.metrics import compute_spearman
from benchmarks.tables import Row, format_table, write_rows
from benchmarks.tasks import find_tasks, load_tensor, write_task
from ganbound.estimate.tone_curve import apply_tone_curve, compute_tone_quantiles, fit_tone_curve
from ganbound.images.sources import open_source
from ganbound.schemas.run_settings import TrainSettings
from ganbound.search.plan import DEFAULT_TRIAL_NAME
from ganbound.storage.run_directory import FORMAT, RunDirectory

DEFAULT_STEP_COUNTS = {"train": 2000, "select": 700, "tune": 700}
_INPUT_COUNT = 64
COLUMN_FORMATS = {
    "task": "{}",
    "seed": "{}",
    "status": "`{}`",
    "selected": "{}",
    "true_error": "{:.4f}",
    "error_ratio": "{:.2f}",
    "regret": "{:.1%}",
    "baseline_regret": "{:.1%}",
    "spearman": "{:.2f}",
    "estimate_ratio": "{:.2f}",
    "bound_covers": "{}",
}


def write_native_tasks(options: argparse.Namespace) -> None:
    """Write a task without candidates for each paired dataset, at the files' own resolution."""
    for name in options.sets:
        write_task(options.data / name, options.output / name, None, _INPUT_COUNT)


def measure_collection(options: argparse.Namespace) -> None:
    """Run this ganbound command on each task, and evaluate its selection with the true outputs.

    Runs are WORK/COMMAND-TASK-SEED, and finished ones are reused whatever their settings. Nothing
    is trained in a WORK that has runs of an earlier format, so that a table has one estimator.
    The baseline is the last checkpoint of `train`, or the default trial of a search.
    """
    is_read_only = options.finished_only or _has_earlier_format(options.work)
    rows, batch_size = [], TrainSettings.from_config(options.config, {}).batch_size
    for task_directory in find_tasks(options.collection, options.tasks):
        for seed in options.seeds:
            run_directory = options.work / f"{options.command}-{task_directory.name}-{seed}"
            if is_read_only and not RunDirectory(run_directory).is_finished:
                print(f"{run_directory.name}: skipped, not finished", flush=True)
                continue
            settings = {"seed": seed, "config": options.config}
            if options.minutes is None:
                settings["epochs"] = count_epochs(task_directory, options.steps, batch_size)
            else:
                settings["minutes"] = options.minutes
            ensure_run(options.command, task_directory, run_directory, settings)
            metrics = evaluate_run(run_directory, task_directory)
            rows.append({"task": task_directory.name, "seed": seed} | metrics)
            print(run_directory.name, flush=True)
    if options.results:
        write_rows(options.results, rows)
    if rows:
        print(f"\n{format_table([*rows, _compute_mean_row(rows)], COLUMN_FORMATS)}")


def count_epochs(task_directory: Path, step_count: int, batch_size: int) -> int:
    image_count = len(open_source(task_directory / "source", "source").names)
    return max(1, round(step_count * batch_size / image_count))


def ensure_run(
    command: str, task_directory: Path, run_directory: Path, settings: dict[str, Any]
) -> None:
    """Start or resume `ganbound.<command>` in `run_directory`, unless it has finished."""
    if not RunDirectory(run_directory).is_finished:
        getattr(ganbound, command)(
            task_directory / "source", task_directory / "target", out=run_directory, **settings
        )


def evaluate_run(run_directory: Path, task_directory: Path) -> Row:
    """Compare a finished run's stored estimates with its candidates' true L1 errors."""
    directory = RunDirectory(run_directory)
    result = directory.read_result_json()
    truth = load_tensor(task_directory / "truth")
    true_errors = {}
    for name in (candidate["name"] for candidate in result["candidates"]):
        # A trial that diverged has no checkpoint.
        if directory.get_checkpoint_path(name).exists():
            translation = ganbound.translate(
                run_directory, task_directory / "inputs", checkpoint=name
            )
            outputs = load_tensor(np.stack([*translation.outputs.values()]), truth.shape[1])
            true_errors[name] = float((outputs - truth).abs().mean())
    row, trivial_errors = (
        score_selection(result, true_errors),
        compute_trivial_errors(task_directory),
    )
    return (
        row
        | trivial_errors
        | {
            "error_ratio": row["true_error"] and row["true_error"] / min(trivial_errors.values()),
            "true_errors": {name: round(error, 5) for name, error in true_errors.items()},
        }
    )


def compute_trivial_errors(task_directory: Path) -> dict[str, float]:
    """The true errors of the median target image, and of matching the two sets' histograms."""
    target = load_tensor(task_directory / "target")
    source, inputs, truth = (
        load_tensor(task_directory / role, target.shape[1]).movedim(1, 3)
        for role in ("source", "inputs", "truth")
    )
    target = target.movedim(1, 3)
    curve = fit_tone_curve(*(compute_tone_quantiles(x[:, ::3, ::3]) for x in (source, target)))
    return {
        "constant_error": float((truth - target.median(0).values).abs().mean()),
        "histogram_error": float((truth - apply_tone_curve(curve, inputs)).abs().mean()),
    }


def score_selection(result: dict[str, Any], true_errors: dict[str, float]) -> Row:
    """Score a run's `result.json`, given the true error of each candidate by name.

    Without an admissible candidate, the one whose images the run scored counts as selected.
    """
    candidates = {c["name"]: c for c in result["candidates"] if c["name"] in true_errors}
    selected_name = result["best"] or result["scored"]
    if selected_name not in candidates:
        return dict.fromkeys([*COLUMN_FORMATS][2:]) | {"status": result["status"]}
    baseline_name = DEFAULT_TRIAL_NAME if result["command"] == "tune" else next(iter(candidates))
    if result["command"] == "train":
        baseline_name = max(candidates, key=lambda name: candidates[name]["step"])
    estimates = {n: c["estimate"] for n, c in candidates.items() if c["estimate"] is not None}
    regrets = {name: error / min(true_errors.values()) - 1 for name, error in true_errors.items()}
    estimate, bound = (candidates[selected_name][key] for key in ("estimate", "bound"))
    true_error = true_errors[selected_name]
    return {
        "status": result["status"],
        "selected": selected_name,
        "true_error": true_error,
        "discrepancy": candidates[selected_name]["discrepancy"],
        "regret": regrets[selected_name],
        "baseline_regret": regrets.get(baseline_name),
        "spearman": compute_spearman([*estimates.values()], [true_errors[n] for n in estimates]),
        "estimate": estimate,
        "bound": bound,
        "estimate_ratio": None if estimate is None else estimate / true_error,
        "bound_covers": None if bound is None else bound >= true_error,
        "seconds": result["seconds"],
    }


def _has_earlier_format(work_directory: Path) -> bool:
    paths = work_directory.glob("*/run.json")
    return any(json.loads(path.read_text())["format"] < FORMAT for path in paths)


def _compute_mean_row(rows: list[Row]) -> Row:
    covered_count = sum(bool(row["bound_covers"]) for row in rows)
    mean_row = dict.fromkeys(COLUMN_FORMATS)
    for key in (
        "true_error",
        "error_ratio",
        "regret",
        "baseline_regret",
        "spearman",
        "estimate_ratio",
    ):
        if values := [row[key] for row in rows if row[key] is not None]:
            mean_row[key] = float(np.mean(values))
    return mean_row | {"task": "**mean**", "bound_covers": f"{covered_count} of {len(rows)}"}

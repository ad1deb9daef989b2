"""The commands of the accuracy suite."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from benchmarks.accuracy import (
    anomalies,
    anomaly_weights,
    audits,
    baselines,
    defects,
    gan_runs,
    image_errors,
    image_scores,
    invariance,
    methods,
    planted_faults,
    report,
    standalone,
    task_detection,
    training_runs,
    true_pairs,
    truth_faults,
    weights,
)
from benchmarks.datasets import DATASET_NAMES


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    def add_command(name: str, handler: Callable[..., None]) -> argparse.ArgumentParser:
        summary = handler.__doc__.splitlines()[0]
        parser = subparsers.add_parser(name, help=summary, description=handler.__doc__)
        parser.set_defaults(handler=handler, command=name)
        return parser

    _add_ranking_commands(add_command)
    _add_image_commands(add_command)
    _add_pair_commands(add_command)
    _add_training_commands(add_command)
    _add_collection_commands(add_command)


def _add_ranking_commands(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    handlers = {
        "audit": audits.audit_collections,
        "baselines": baselines.score_collections,
        "invariance": invariance.check_collections,
        "fit": weights.fit_variant,
        "metric": standalone.measure_metric,
        "report": report.report_results,
    }
    for name, handler in handlers.items():
        parser = add_command(name, handler)
        parser.add_argument("--work", type=Path, default=Path("runs/ranking"))
        if name in ("audit", "baselines", "invariance"):
            parser.add_argument("collections", nargs="+", type=Path)
            parser.add_argument("--tasks", nargs="+", help="default: all of each collection")
        if name in ("audit", "invariance", "fit", "metric"):
            parser.add_argument("--variant", choices=audits.VARIANTS, default="default")
        if name == "metric":
            parser.add_argument("--scores", nargs="+", help="default: those that Metric uses")
        if name in ("metric", "report"):
            _add_results_option(parser)

    parser = add_command("image-scores", image_scores.measure_collection)
    _add_collection_arguments(parser)
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--config", type=Path, help="a TOML file of settings for `audit`")


def _add_image_commands(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    # The weights are fitted on other faults, and mostly on other models, than they are tested on.
    for name, handler, seed in [
        ("anomaly-weights", anomaly_weights.fit_weights, 0),
        ("anomalies", anomalies.measure_anomalies, 1),
        ("defects", defects.measure_defects, 0),
    ]:
        parser = add_command(name, handler)
        parser.add_argument("collections", nargs="+", type=Path)
        parser.add_argument("--tasks", nargs="+", help="default: all of each collection")
        parser.add_argument("--seed", type=int, default=seed)
        _add_results_option(parser)

    parser = add_command("image-errors", image_errors.measure_image_errors)
    parser.add_argument("collections", nargs="+", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs/ranking"))
    _add_results_option(parser)


def _add_pair_commands(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_command("true-pairs", true_pairs.measure_true_pairs)
    parser.add_argument("--work", type=Path, default=Path("runs/ranking"))
    parser.add_argument("--variant", choices=("default", "pixels"), default="default")
    _add_results_option(parser)

    parser = add_command("truth-faults", truth_faults.measure_collections)
    parser.add_argument("collections", nargs="+", type=Path)
    parser.add_argument("--tasks", nargs="+", help="default: all of each collection")
    _add_results_option(parser)


def _add_training_commands(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    for name, step_count in training_runs.DEFAULT_STEP_COUNTS.items():
        parser = add_command(name, training_runs.measure_collection)
        _add_collection_arguments(parser)
        parser.add_argument("--work", type=Path, default=Path("runs/training"))
        parser.add_argument("--seeds", nargs="+", type=int, default=[5])
        length = parser.add_mutually_exclusive_group()
        length.add_argument("--steps", type=int, default=step_count, help="rounded to epochs")
        length.add_argument("--minutes", type=float)
        parser.add_argument("--config", type=Path, help=f"a TOML file of settings for `{name}`")
        parser.add_argument("--finished-only", action="store_true", help="train nothing")

    parser = add_command("detection", task_detection.measure_residuals)
    parser.add_argument("collections", nargs="+", type=Path)
    _add_results_option(parser)

    parser = add_command("methods", methods.compare_methods)
    _add_collection_arguments(parser, methods.DEFAULT_TASK_NAMES)
    parser.add_argument("--work", type=Path, default=Path("runs/methods"))
    parser.add_argument("--methods", nargs="+", default=methods.GAN_METHODS)
    parser.add_argument("--boosts", nargs="+", type=float, default=[0.0])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--steps", type=int, default=1000, help="rounded to epochs")
    parser.add_argument("--checkpoints", type=int, default=12)


def _add_collection_commands(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    planted_parser = add_command("planted-faults", planted_faults.write_collection)
    gan_parser = add_command("gan-runs", gan_runs.write_collection)
    native_parser = add_command("native-tasks", training_runs.write_native_tasks)
    for parser in (planted_parser, gan_parser, native_parser):
        parser.add_argument("data", type=Path, help="has SET/{train,val} with side-by-side pairs")
        parser.add_argument("output", type=Path)
        parser.add_argument("--sets", nargs="+", choices=DATASET_NAMES, default=DATASET_NAMES)
    gan_parser.add_argument("--scale", choices=gan_runs.SCALES, default="small")
    gan_parser.add_argument("--device", default="cpu")
    gan_parser.add_argument("--workers", type=int, default=2, help="processes of one thread each")
    gan_parser.add_argument("--seed", type=int, default=0)
    gan_parser.add_argument("--steps", type=int, help="per run; 0 writes only the image sets")
    gan_parser.add_argument("--minutes", type=float, default=math.inf, help="time limit per run")
    gan_parser.add_argument("--compile", action="store_true", help="compile the paper preset")


def _add_collection_arguments(
    parser: argparse.ArgumentParser, default_task_names: list[str] | None = None
) -> None:
    parser.add_argument("collection", type=Path, help="has TASK/{source,target,inputs,truth}")
    parser.add_argument(
        "--tasks",
        nargs="+",
        default=default_task_names,
        help=f"default: {' '.join(default_task_names or ['all'])}",
    )
    _add_results_option(parser)


def _add_results_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, help="write every row to this JSON file")

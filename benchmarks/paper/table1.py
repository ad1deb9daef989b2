"""Runs the paper's experiments, for its Table 1 and its Figures 2, 3, 5 and 7."""

import argparse
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

from benchmarks.paper import algorithms
from benchmarks.paper.cache import ExperimentCache
from benchmarks.paper.charts import write_charts
from benchmarks.paper.scales import SCALES, Experiment
from benchmarks.paper.summary import format_summary
from benchmarks.tables import Row, write_rows

ALGORITHMS = {
    1: algorithms.run_algorithm1,
    2: algorithms.run_algorithm2,
    3: algorithms.run_algorithm3,
    4: algorithms.run_algorithm4,
}

# A small network's step hardly gains from a second thread, and page faults slow it.
_WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1"} | dict.fromkeys(
    ["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], str(2**30)
)


def reproduce_table(options: argparse.Namespace) -> None:
    """Run Algorithms 1 to 4, print Table 1, and draw Figures 2, 3, 5 and 7.

    Everything is cached in --work, so the command can be interrupted and repeated.
    """
    cache = ExperimentCache(options.work / options.scale, SCALES[options.scale], options.device)
    experiments = [
        experiment
        for experiment in cache.scale.list_experiments()
        if experiment.model.dataset in options.sets and experiment.algorithm in options.algorithms
    ]
    rows = run_experiments(cache, experiments, options.data, options.workers)
    path = options.results or cache.directory / "table1.json"
    write_rows(path, rows)
    write_charts(rows, path.parent, path.stem)
    print(format_summary(rows))


def run_experiments(
    cache: ExperimentCache,
    experiments: Sequence[Experiment],
    data_directory: Path,
    worker_count: int,
) -> list[Row]:
    """Return a row for each of `experiments`. `worker_count=0` uses this process."""
    for dataset in dict.fromkeys(experiment.model.dataset for experiment in experiments):
        if not (data_directory / dataset).is_dir():
            raise SystemExit(f"{data_directory / dataset} is not a directory. Use --sets.")
        cache.prepare_dataset(data_directory / dataset)
    run_experiment = partial(_run_experiment, cache)
    if worker_count == 0:
        return list(map(run_experiment, experiments))
    with (
        mock.patch.dict(os.environ, _WORKER_ENVIRONMENT),
        ProcessPoolExecutor(worker_count, get_context("spawn")) as executor,
    ):
        # One algorithm at a time, since experiments of different ones can train the same model.
        groups = groupby(experiments, lambda experiment: experiment.algorithm)
        return [row for _, group in groups for row in executor.map(run_experiment, group)]


def _run_experiment(cache: ExperimentCache, experiment: Experiment) -> Row:
    model = experiment.model
    fields = ALGORITHMS[experiment.algorithm](cache, model)
    print(f"Algorithm {experiment.algorithm}: {model.dataset}/{model.name}", file=sys.stderr)
    return {
        "algorithm": experiment.algorithm,
        "method": model.method,
        "loss": model.loss_name,
        "dataset": model.dataset,
    } | fields

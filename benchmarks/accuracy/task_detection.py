"""Measures the statistic that tells a task that restores from one that redraws."""

import argparse

import torch

from benchmarks.tables import format_table, round_row, write_rows
from benchmarks.tasks import find_tasks
from ganbound import Progress
from ganbound.estimate.task_detection import compute_tone_map_residual
from ganbound.evaluation.encoder_loading import DEFAULT_ENCODER, load_encoder
from ganbound.images.sources import open_domains
from ganbound.runs.domains import read_domains
from ganbound.runs.training_defaults import resolve_size
from ganbound.schemas.run_settings import PIXEL_ENCODER, TrainSettings
from ganbound.teacher.fitting import read_thumbnail_set, sample_windows


def measure_residuals(options: argparse.Namespace) -> None:
    """Print each task's tone map residual, with each encoder."""
    encoders = {
        name: load_encoder(name, torch.device("cpu"), Progress()).encoder
        for name in (DEFAULT_ENCODER, PIXEL_ENCODER)
    }
    rows = []
    for directory in (task for path in options.collections for task in find_tasks(path)):
        sources = open_domains(directory / "source", directory / "target")
        with read_domains(
            sources, resolve_size(TrainSettings(), sources[1]), Progress()
        ) as domains:
            samples = sample_windows(domains)
            residuals = {
                name: compute_tone_map_residual(
                    *(read_thumbnail_set(x, encoder) for x in samples), encoder, False
                )
                for name, encoder in encoders.items()
            }
        rows.append(round_row({"task": f"{directory.parent.name}/{directory.name}"} | residuals))
    if options.results:
        write_rows(options.results, rows)
    print(format_table(rows, {"task": "{}"} | dict.fromkeys(encoders, "{:.2f}")))

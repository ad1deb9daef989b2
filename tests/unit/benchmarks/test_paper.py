"""The four algorithms at a tiny scale, and the ring experiment."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from helpers.files import snapshot_directory, write_images

from benchmarks.__main__ import main
from benchmarks.paper import ring
from benchmarks.paper.cache import ExperimentCache
from benchmarks.paper.charts import write_charts
from benchmarks.paper.scales import Experiment, ModelSpec, Scale
from benchmarks.paper.summary import format_summary, select_longest_trained, summarize_bound
from benchmarks.paper.table1 import run_experiments
from ganbound.images.shapes import draw_pairs
from ganbound.training import stage
from ganbound.training.trainer import Trainer

TINY_SCALE = Scale(
    size=32,
    settings={"depth": 1, "width": 4, "batch_size": 4, "lr": 1e-3},
    epoch_count=3,
    methods=("distancegan",),
    depths=(1, 2),
    space={"depth": (1, 2), "lr": (1e-3, 2e-3)},
    image_step_count=2,
    witness_image_count=2,
    image_count=8,
    input_count=4,
    resource=3,
)
PUBLISHED_EXPERIMENT = Experiment(1, ModelSpec("maps", "discogan", False))


@pytest.fixture
def cache(tmp_path):
    write_images(tmp_path / "maps" / "train", np.concatenate(draw_pairs(16, 0), 2))
    return ExperimentCache(tmp_path / "work", TINY_SCALE, "cpu")


@pytest.mark.charts
def test_table1_runs_every_algorithm_and_reuses_cache(cache, tmp_path):
    model = ModelSpec("maps", "distancegan", True)
    experiments = [Experiment(algorithm, model) for algorithm in (1, 2, 3, 4)]
    rows = run_experiments(cache, experiments, tmp_path, 0)
    assert [len(row["series"]["bound"]) for row in rows] == [3, 2, 2, 5]
    assert [evaluation["epochs"] for evaluation in rows[3]["evaluations"]] == [1, 1, 1, 3, 3]
    assert "| 3 | distancegan | with tones | maps |" in format_summary(rows)

    before = snapshot_directory(tmp_path)
    assert run_experiments(cache, experiments, tmp_path, 0) == rows
    assert snapshot_directory(tmp_path) == before
    with pytest.raises(SystemExit, match="another scale"):
        replace(cache, scale=replace(TINY_SCALE, size=64)).prepare_dataset(tmp_path / "maps")

    write_charts(rows, tmp_path, "tiny")
    assert sorted(path.stem[-1] for path in tmp_path.glob("tiny-figure-*.png")) == [*"2357"]


def test_table1_resumes_exactly(cache, tmp_path, monkeypatch):
    expected = run_experiments(cache, [PUBLISHED_EXPERIMENT], tmp_path, 0)
    run_step, call_numbers = Trainer.run_step, count(1)

    def run_step_or_interrupt(trainer, progress):
        # In the turns of the first witness, of the second, and of the candidate.
        if next(call_numbers) in (5, 13, 16):
            raise KeyboardInterrupt
        run_step(trainer, progress)

    monkeypatch.setattr(Trainer, "run_step", run_step_or_interrupt)
    monkeypatch.setattr(stage, "_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(stage, "_TRAIN_TO_SAVE_RATIO", 0)
    cache = replace(cache, directory=tmp_path / "resumed")
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run_experiments(cache, [PUBLISHED_EXPERIMENT], tmp_path, 0)
    assert run_experiments(cache, [PUBLISHED_EXPERIMENT], tmp_path, 0) == expected


def test_summarize_bound_selects_and_correlates_among_admissible_networks():
    row = {
        "algorithm": 1,
        "series": {"true_error": [9, 9, 2, 3, 4, 1], "bound": [0, 0, 5, 4, 3, 6]},
        "admissible": {"candidate": [0, 1, 1, 1, 1, 1], "bound": [1, 0, 1, 1, 1, 1]},
    }
    summary = summarize_bound(row, "bound")
    assert summary["r, both admissible"] == pytest.approx(-1)
    assert -1 < summary["r"] < -0.9
    assert (summary["regret"], summary["bound ≥ true error"]) == (3, 0.5)


def test_select_longest_trained_takes_lowest_bound_of_longest_admissible_trials():
    row = {
        "evaluations": [{"epochs": count} for count in (1, 3, 3, 9)],
        "series": {"bound": [0.1, 0.4, 0.3, 0.2]},
        "admissible": {"candidate": [1, 1, 1, 0], "bound": [1, 1, 1, 1]},
    }
    assert select_longest_trained(row) == 2


def test_report_prints_stored_results_beside_published(capsys):
    main(["paper", "report"])
    output = capsys.readouterr().out
    assert "| 1 | discogan | published | *mean* |" in output and " (0.96) |" in output
    assert "| adagan | minimax |" in output


def test_compute_mode_coverage_counts_only_points_near_modes():
    samples = torch.cat([ring.MODE_CENTERS[:3], torch.zeros(1, 2)])
    assert ring.compute_mode_coverage(samples) == {"mode_count": 3, "on_mode_fraction": 0.75}


@pytest.mark.parametrize("method", ["dcgan", "adagan"])
def test_ring_trains_both_methods(method):
    row = ring.measure_case(method, "minimax", seed=0, step_count=6, component_count=2)
    assert row["mode_count"] < ring.MODE_COUNT

"""The accuracy suite's metrics, and its commands on a tiny collection."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers.files import snapshot_directory, write_images

from benchmarks.__main__ import main
from benchmarks.accuracy import true_pairs
from benchmarks.accuracy.image_errors import compute_rejection_gain
from benchmarks.accuracy.local_faults import KINDS, plant_fault
from benchmarks.accuracy.metrics import compute_auroc, compute_regret, compute_spearman
from benchmarks.accuracy.planted_faults import write_planted_faults
from benchmarks.accuracy.training_runs import score_selection
from benchmarks.tasks import write_task
from ganbound.images.shapes import draw_pairs

TINY_CONFIG = 'size = 16\nwidth = 4\nthreshold = 50\nencoder = "pixels"\n'


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for split, count in (("train", 32), ("val", 16)):
        write_images(root / "maps" / split, np.concatenate(draw_pairs(count, count), 2))
    return root


@pytest.fixture(scope="module")
def collection(tmp_path_factory, data_directory):
    root = tmp_path_factory.mktemp("collections") / "planted"
    write_task(data_directory / "maps", root / "maps", 32, 16)
    write_planted_faults(root / "maps")
    return root


@pytest.fixture
def config_path(tmp_path):
    (path := tmp_path / "tiny.toml").write_text(TINY_CONFIG)
    return path


def run_command(*arguments):
    main(["accuracy", *map(str, arguments)])


def create_result(command, best, estimates):
    candidates = [
        {"name": name, "step": step, "estimate": estimate, "bound": 0.25, "discrepancy": 0.1}
        for step, (name, estimate) in enumerate(estimates.items())
    ]
    fields = {"status": "ok", "seconds": 1.0, "scored": "default"}
    return fields | {"command": command, "best": best, "candidates": candidates}


def test_metrics_match_hand_computed_values():
    true_errors = np.array([0.1, 0.4, 0.2])
    assert compute_regret(np.array([2, 3, 1]), true_errors) == pytest.approx(1)
    assert compute_spearman([2, 3, 1], true_errors) == pytest.approx(0.5)
    assert compute_spearman([1, 1, 1], true_errors) == 0
    assert compute_auroc(np.array([1, 2, 2, 3]), np.array([False, False, True, True])) == 0.875


@pytest.mark.parametrize(("command", "baseline_regret"), [("train", 3), ("tune", 2)])
def test_score_selection_compares_with_last_checkpoint_or_default_trial(command, baseline_regret):
    result = create_result(command, "b", {"default": 0.3, "a": 0.2, "b": 0.1, "c": None})
    row = score_selection(result, {"default": 0.3, "a": 0.1, "b": 0.2, "c": 0.4})
    expected = {"regret": 1, "baseline_regret": baseline_regret, "spearman": 0.5}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert (row["estimate_ratio"], row["bound_covers"]) == (0.5, True)


def test_score_selection_uses_scored_candidate_without_best():
    result = create_result("tune", None, {"default": 0.3, "a": 0.2})
    row = score_selection(result, {"default": 0.3, "a": 0.1})
    assert (row["selected"], row["bound_covers"]) == ("default", False)


def test_write_task_keeps_source_and_target_disjoint(collection):
    sources, targets = (
        {path.name for path in (collection / "maps" / role).iterdir()}
        for role in ("source", "target")
    )
    assert len(sources) == len(targets) == 16 and not sources & targets


@pytest.mark.slow
def test_audit_results_feed_fit_and_report(collection, tmp_path, capsys, monkeypatch):
    options = "--variant", "pixels", "--work", tmp_path
    run_command("audit", collection, *options)
    before = snapshot_directory(tmp_path)
    run_command("audit", collection, *options)
    assert snapshot_directory(tmp_path) == before
    # Cross-validation requires a second task.
    results_directory = tmp_path / "pixels" / "planted"
    shutil.copytree(results_directory / "maps", results_directory / "brain")
    run_command("fit", *options)
    run_command("report", "--work", tmp_path, "--results", tmp_path / "rows.json")
    rows = json.loads((tmp_path / "rows.json").read_text())
    regrets = {row["method"]: row["regret"] for row in rows if row["list"] == "maps/models"}
    assert regrets == {"pixels": 0, "pixels, task left out": 0}
    assert "| pixels, without texture |" in capsys.readouterr().out

    constants = {"PAIR_COUNTS": (1, 16), "SUBSET_COUNT": 1, "CHOICE_GRID": {"focus": (0, 1)}}
    constants |= {"INTERVAL_GRID": {}, "RANDOM_ORDER_COUNT": 2, "PLAIN_ORDER_COUNT": 2}
    for name, value in constants.items():
        monkeypatch.setattr(true_pairs, name, value)
    run_command("true-pairs", *options, "--results", tmp_path / "pairs.json")
    rows = json.loads((tmp_path / "pairs.json").read_text())
    assert {row["regret"][-1] for row in rows} == {0}
    assert {row["coverage"][-1] for row in rows if "coverage" in row} == {1}


def test_truth_faults_are_named_more_often_than_correct_pairs(collection, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.accuracy.truth_faults.MAX_INPUT_COUNT", 5)
    run_command("truth-faults", collection, "--results", tmp_path / "rows.json")
    [row] = json.loads((tmp_path / "rows.json").read_text())
    assert (row["pairs"], row["false_alarms"], row["repeated"]) == (4, [0, 0], [1, 1])


@pytest.mark.slow
def test_train_evaluates_every_checkpoint_and_reuses_run(collection, config_path, tmp_path):
    work_directory, results_path = tmp_path / "work", tmp_path / "rows.json"
    config_path.write_text(f"{TINY_CONFIG}checkpoints = 2")
    options = "--work", work_directory, "--config", config_path, "--results", results_path
    run_command("train", collection, "--steps", 16, *options)
    [row] = json.loads(results_path.read_text())
    assert [*row["true_errors"]] == ["step-0000008", "step-0000016"]
    assert row["true_error"] == pytest.approx(row["true_errors"][row["selected"]], abs=1e-5)
    before = snapshot_directory(work_directory)
    run_command("train", collection, *options)
    assert snapshot_directory(work_directory) == before
    assert json.loads(results_path.read_text()) == [row]


def test_train_leaves_work_directory_of_earlier_format_unchanged(collection, tmp_path, capsys):
    (tmp_path / "train-maps-5").mkdir()
    (tmp_path / "train-maps-5" / "run.json").write_text('{"format": 1}')
    before = snapshot_directory(tmp_path)
    run_command("train", collection, "--work", tmp_path)
    assert "train-maps-5: skipped" in capsys.readouterr().out
    assert snapshot_directory(tmp_path) == before


def test_image_scores_detect_planted_faults(collection, config_path, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.accuracy.image_scores.SWAP_DRAW_COUNT", 1)
    results_path = tmp_path / "rows.json"
    run_command("image-scores", collection, "--config", config_path, "--results", results_path)
    [row] = json.loads(results_path.read_text())
    assert row["swapped_output"] > 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_plant_fault_changes_only_its_own_pixels(kind):
    output, donor = np.random.default_rng(0).integers(60, 200, (2, 40, 48, 3), np.uint8)
    planted, fault = plant_fault(output, donor, (kind, 8, 0.2), np.random.default_rng(0))
    rows, columns = np.nonzero((planted != output).any(2))
    assert len(rows) > 20
    assert np.hypot(columns - fault.x, rows - fault.y).max() < fault.size
    assert fault.change == pytest.approx(0.2, abs=0.06)


def test_rejection_gain_is_relative_to_best_order():
    true_errors = torch.tensor([[1.0, 1, 1, 3, 4]])
    assert compute_rejection_gain(true_errors, true_errors) == 1
    assert compute_rejection_gain(torch.tensor([[0.0, 0, 0, 1, 0]]), true_errors) == 0.5


def test_command_rejects_collection_without_tasks(tmp_path):
    with pytest.raises(SystemExit, match="no directory TASK/truth"):
        run_command("audit", tmp_path)

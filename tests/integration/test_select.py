import pytest
import torch
from helpers.charts import configure_charts
from helpers.search import (
    MINIMAL_SEARCH,
    SMALL_IMAGE_SETS,
    count_reported_steps,
    fail_jobs,
    spy_on_training_steps,
)

import ganbound
from ganbound import InputError
from ganbound.estimate.admissibility import Admissibility
from ganbound.search import paper_evaluator

DEPTH_SEARCH = MINIMAL_SEARCH | {"space": {"depth": [1, 2, 3]}}


@pytest.fixture(scope="module")
def select_result(tmp_path_factory):
    out = tmp_path_factory.mktemp("selected")
    with configure_charts(True):
        return ganbound.select(*SMALL_IMAGE_SETS, out=out, **DEPTH_SEARCH)


def test_select_picks_lowest_estimate_and_marks_smallest_trial(select_result):
    candidates = sorted(select_result.candidates, key=lambda candidate: candidate.estimate)
    assert [candidate.rank for candidate in candidates] == [1, 2, 3]
    assert (select_result.best, select_result.simplest) == (candidates[0].name, "depth-1")
    assert "smallest admissible" in (select_result.run / "report.html").read_text(encoding="utf-8")


def test_select_excludes_inadmissible_trial(select_result, tmp_path):
    *closer, farthest = sorted(select_result.candidates, key=lambda c: c.discrepancy)
    threshold = (closer[-1].discrepancy + farthest.discrepancy) / 2
    settings = DEPTH_SEARCH | {"threshold": threshold}
    result = ganbound.select(*SMALL_IMAGE_SETS, out=tmp_path, **settings)
    excluded = result.candidate(farthest.name)
    assert (excluded.admissible, excluded.rank) == (False, 3)
    assert result.best == min(closer, key=lambda c: result.candidate(c.name).estimate).name
    assert result.simplest == min(candidate.name for candidate in closer)


def test_select_records_failed_trials_and_continues(source_images, true_outputs, tmp_path):
    configurations = [{"lr": 1e30}, {"depth": 8}, {"seed": 1}, {"seed": 1}]
    error = torch.OutOfMemoryError("CUDA out of memory")
    with fail_jobs(lambda job: job.network.method.depth == 8, error):
        result = ganbound.select(
            *SMALL_IMAGE_SETS, out=tmp_path, configurations=configurations, **MINIMAL_SEARCH
        )
    assert [(candidate.flaw, candidate.note) for candidate in result.candidates] == [
        ("not finite", "Training diverged: the generator loss was not finite at step 1."),
        ("broken", "Training ran out of memory."),
        (None, ""),
        (None, ""),
    ]
    assert result.best == result.simplest == "seed-1"
    # Identical trials must not confirm each other.
    assert result.candidate("seed-1_again-1").estimate == pytest.approx(result.estimate)
    assert result.estimate > 0.1
    assert ganbound.validate(result, source_images, true_outputs).true_error > 0


def test_select_trains_no_paper_witness_for_inadmissible_trials(tmp_path):
    settings = MINIMAL_SEARCH | {
        "space": {"depth": [1, 2]},
        "witnesses": "paper",
        "threshold": 1e-6,
    }
    with spy_on_training_steps() as step_spy:
        result = ganbound.select(*SMALL_IMAGE_SETS, out=tmp_path, **settings)
    assert step_spy.call_count == sum(trial.steps for trial in result.trials)
    assert (result.status, result.paper_argmin) == ("no_admissible_candidate", None)


@pytest.mark.parametrize(
    ("admissible_steps", "expected_step"), [({1, 2, 3, 4}, 4), ({1, 3}, 3), (set(), 4)]
)
def test_select_keeps_last_admissible_weights_of_paper_witness(
    admissible_steps, expected_step, tmp_path, monkeypatch
):
    # One for each distinct output, in the order of the witness's steps.
    checksums, checked_steps = [], []

    def check_outputs(sample, outputs):
        if (checksum := float(outputs.sum())) not in checksums:
            checksums.append(checksum)
        checked_steps.append(checksums.index(checksum) + 1)
        return Admissibility(0, checked_steps[-1] in admissible_steps, None)

    monkeypatch.setattr(paper_evaluator, "check_witness_outputs", check_outputs)
    settings = MINIMAL_SEARCH | {"space": {"depth": [1]}, "witnesses": "paper", "epochs": 2}
    result = ganbound.select(*SMALL_IMAGE_SETS, out=tmp_path, **settings)
    assert len(checksums) == 4
    # The last check is of the stored weights, for the bound.
    assert checked_steps[-1] == expected_step
    assert (result.candidates[0].bound is not None) == bool(admissible_steps)


def test_select_ranks_generators_from_noise_without_witnesses(target_images, tmp_path):
    settings = {"method": "dcgan", "size": 16, "epochs": 1, "threshold": 50, "workers": 0}
    with spy_on_training_steps() as step_spy:
        result = ganbound.select(
            target_images, out=tmp_path, space={"width": [4, 8]}, minutes=1, **settings
        )
    assert result.witnesses == [] and step_spy.call_count == count_reported_steps(result)
    assert result.best == min(result.trials, key=lambda trial: trial.frechet_distance).name


def test_select_rejects_invalid_space_before_reading_images(tmp_path):
    with pytest.raises(InputError, match="cannot have depth=99"):
        ganbound.select("missing-a", "missing-b", out=tmp_path / "run", space={"depth": [99]})
    assert not (tmp_path / "run").exists()

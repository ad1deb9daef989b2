"""Every command uses one estimator, so each gives the same estimate for the same output."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pytest
import torch
from helpers.files import read_csv, write_images
from helpers.models import (
    audit_models,
    create_brightening_model,
    write_brightening_model,
    write_task,
)

import ganbound
from ganbound.candidates.checkpoints import load_translator
from ganbound.candidates.network import NetworkMapping
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.results import RunResult

TOLERANCE = 0.02


class RunCase(NamedTuple):
    result: RunResult
    # The images that the run compared its candidates on, and their true outputs.
    inputs: Path
    truth: Path
    # From a candidate's name to the function that `Monitor` takes.
    load_model: Callable
    candidate_size: int | None = None


@pytest.fixture(scope="module")
def audit_case(tmp_path_factory):
    root = tmp_path_factory.mktemp("audit")
    task = write_task(root)
    gains = {"good.onnx": 1.0, "dim.onnx": 0.85}
    paths = [write_brightening_model(root / name, gain) for name, gain in gains.items()]
    result = audit_models(paths, root / "run", task.source, task.target, task.inputs)
    assert (result.status, result.best) == ("ok", "good.onnx")
    models = {name: create_brightening_model(gain) for name, gain in gains.items()}
    return RunCase(result, task.inputs, task.truth, models.get)


@pytest.fixture(scope="module")
def train_case(train_result, image_directories, true_outputs, tmp_path_factory):
    stored = StoredRun.from_path(train_result, "cpu")
    settings, preprocessor = stored.manifest.settings, stored.preprocessor

    def load_model(name):
        path, cpu = stored.directory.get_checkpoint_path(name), torch.device("cpu")
        domains = preprocessor.source, preprocessor.target
        return NetworkMapping(load_translator(path, settings, *domains, cpu))

    truth = write_images(tmp_path_factory.mktemp("truth"), true_outputs)
    return RunCase(train_result, image_directories[0], truth, load_model, settings.size)


@pytest.fixture(scope="module", params=["audit_case", "train_case"])
def case(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module", params=[0, -1], ids=["best", "worst"])
def candidate(request, case):
    return sorted(case.result.candidates, key=lambda candidate: candidate.rank)[request.param]


@pytest.fixture(scope="module")
def score_result(case, candidate):
    return ganbound.score(case.result.run, case.inputs, checkpoint=candidate.name)


@pytest.fixture(scope="module")
def validate_result(case, candidate):
    return ganbound.validate(case.result.run, case.inputs, case.truth, checkpoint=candidate.name)


def get_image_estimates(result):
    return {image.image: image.estimate for image in result.images}


def test_image_estimates_agree_among_commands(
    case, candidate, score_result, validate_result, tmp_path
):
    run, expected = case.result.run, get_image_estimates(score_result)
    translate_result = ganbound.translate(
        run, case.inputs, out=tmp_path, checkpoint=candidate.name, max_error=1.0
    )
    results = {
        "translate": translate_result,
        "score --outputs": ganbound.score(run, case.inputs, outputs=tmp_path),
        "validate": validate_result,
    }
    assert len(expected) == 16
    for command, result in results.items():
        # Written outputs are rounded to 8 bits.
        approximately = pytest.approx(expected, rel=TOLERANCE, abs=0.25 / 255)
        assert get_image_estimates(result) == approximately, command
    rows = [row for row in read_csv(run / "images.csv") if row["candidate"] == candidate.name]
    # `train` stores the rows of its best checkpoint only.
    if case.result.command == "audit" or candidate.rank == 1:
        stored_estimates = {row["image"]: float(row["estimate"]) for row in rows}
        assert stored_estimates == pytest.approx(expected, rel=TOLERANCE)


def test_mean_estimates_agree_among_commands(case, candidate, score_result, validate_result):
    monitor = ganbound.Monitor(case.result.run, case.inputs, candidate_size=case.candidate_size)
    means = {
        "score": score_result.estimate,
        "validate": fmean(get_image_estimates(validate_result).values()),
    }
    expected = dict.fromkeys(means, candidate.mean_image_estimate)
    assert means == pytest.approx(expected, rel=TOLERANCE)
    lone_mean = fmean(image.lone_estimate for image in score_result.images)
    monitored = monitor(case.load_model(candidate.name))
    assert monitored.mean_image_estimate == pytest.approx(lone_mean, rel=TOLERANCE)


def test_estimate_of_best_candidate_equals_its_mean_image_estimate(case):
    best = case.result.candidate(case.result.best)
    assert case.result.estimate == best.estimate
    assert best.estimate == pytest.approx(best.mean_image_estimate, rel=1e-3)

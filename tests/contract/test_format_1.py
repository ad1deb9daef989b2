"""Runs that release 0.1.0 wrote stay usable. tests/data/format-1/README.md describes them."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers.files import snapshot_directory
from PIL import Image
from safetensors.numpy import load_file
from typer.testing import CliRunner

import ganbound
from ganbound.cli.app import app

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "format-1"
SOURCE, TARGET, TRUTH = (DATA_DIRECTORY / "images" / name for name in ("source", "target", "truth"))

# The calls that wrote the runs. They name no encoder, as users' repeated commands do not.
COMMON_SETTINGS = {"size": 16, "width": 4, "batch_size": 4, "threshold": 50, "device": "cpu"}
SEARCH_SETTINGS = {"epochs": 4, "workers": 0}
TUNE_SETTINGS = {"resource": 2, "eta": 2, "space": {"lr": {"low": 5e-4, "high": 2e-3}}}
COMMANDS = {
    "run": ("train", {"epochs": 8, "checkpoints": 2}),
    "audit": ("audit", {"epochs": 1, "pool_size": 2}),
    "select": ("select", SEARCH_SETTINGS | {"space": {"depth": [1, 2]}}),
    "tune": ("tune", SEARCH_SETTINGS | TUNE_SETTINGS),
    "tune-interrupted": ("tune", SEARCH_SETTINGS | TUNE_SETTINGS),
    "interrupted": ("train", {"epochs": 4, "checkpoints": 4}),
    "train-paper": ("train", {"epochs": 2, "witnesses": "paper"}),
    "noise": ("train", {"method": "dcgan", "epochs": 4, "checkpoints": 2}),
}
# Finished runs with a translator -> a checkpoint other than the best one.
OTHER_CHECKPOINTS = {
    "run": "step-0000016",
    "select": "depth-2",
    "tune": "trial-001",
    "train-paper": "step-0000010",
}
TRANSLATOR_RUNS = [*OTHER_CHECKPOINTS]


@pytest.fixture(scope="module")
def expected():
    with np.load(DATA_DIRECTORY / "expected.npz") as arrays:
        return dict(arrays)


def copy_run(name, tmp_path):
    return shutil.copytree(DATA_DIRECTORY / name, tmp_path / name)


def read_result(directory):
    return json.loads((directory / "result.json").read_bytes())


def load_images(directory, run_name):
    """Return the images (N, 32, 32, C), with the count and channels that the run was given."""
    images = np.stack([np.asarray(Image.open(path)) for path in sorted(directory.glob("*.png"))])
    if run_name in ("run", "audit"):
        return images[:16]
    return images[..., :1] if run_name == "train-paper" else images


def repeat_command(run, *candidates):
    command, settings = COMMANDS[run.name]
    image_sets = [TARGET] if run.name == "noise" else [SOURCE, TARGET]
    if run.name in ("run", "audit", "train-paper"):
        image_sets = [load_images(directory, run.name) for directory in image_sets]
    return getattr(ganbound, command)(
        *image_sets, *candidates, out=run, **COMMON_SETTINGS, **settings
    )


def stack_outputs(result):
    return np.stack(list(result.outputs.values()))


@contextmanager
def assert_unchanged(directory):
    files = snapshot_directory(directory)
    yield
    assert snapshot_directory(directory) == files


def assert_images_match(actual, expected):
    """Another CPU may round a pixel differently."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.astype(int), expected.astype(int), atol=1)


def assert_weights_match(checkpoint_path, expected, prefix):
    expected_weights = {
        key.removeprefix(prefix): array for key, array in expected.items() if key.startswith(prefix)
    }
    weights = load_file(checkpoint_path)
    assert weights.keys() == expected_weights.keys()
    for name, array in weights.items():
        # The tolerance is for other CPUs. One step moves a weight by up to lr=1e-3.
        np.testing.assert_allclose(array, expected_weights[name], atol=2e-5, err_msg=name)


def assert_scores_plausible(result, image_count):
    assert len(result.images) == image_count
    for image in result.images:
        assert 0 < image.estimate <= 1
        assert image.estimate <= image.bound < 3
        assert 0 <= image.mismatch <= 1


@pytest.mark.parametrize("name", [*TRANSLATOR_RUNS, "noise"])
def test_repeated_command_returns_stored_result(name, tmp_path):
    run = copy_run(name, tmp_path)
    stored_result = read_result(run)
    with assert_unchanged(run):
        result = repeat_command(run)
    for key in ("status", "best", "estimate", "bound"):
        assert getattr(result, key) == stored_result[key]
    for table in ("candidates", "images"):
        estimates = [row.estimate for row in getattr(result, table)]
        assert estimates == [row["estimate"] for row in stored_result[table]]


def test_repeated_audit_keeps_best_candidate_and_adds_another(tmp_path):
    """A candidate in memory is always measured again, so its estimate may change."""
    run, truth = copy_run("audit", tmp_path), load_images(TRUTH, "audit")
    result = repeat_command(run, {"true": truth, "dark": truth // 2})
    assert {candidate.name for candidate in result.candidates} == {"true", "dark"}
    assert result.best == "true"
    assert (read_result(run)["format"], result.settings["encoder"]) == (2, "pixels")


def test_stored_result_with_outclassed_candidate_is_readable(tmp_path):
    run = copy_run("select", tmp_path)
    stored_result = read_result(run)
    stored_result["candidates"][1]["flaw"] = "outclassed"
    (run / "result.json").write_text(json.dumps(stored_result))
    assert repeat_command(run).candidate("depth-2").usable


@pytest.mark.parametrize("name", TRANSLATOR_RUNS)
def test_translate_gives_outputs_of_release(name, expected, tmp_path):
    run, inputs = copy_run(name, tmp_path), load_images(SOURCE, name)[:2]
    checkpoint = OTHER_CHECKPOINTS[name]
    with assert_unchanged(run):
        best_outputs = stack_outputs(ganbound.translate(run, inputs))
        other_outputs = stack_outputs(ganbound.translate(run, inputs, checkpoint=checkpoint))
    assert_images_match(best_outputs, expected[f"{name}/translate"])
    assert_images_match(other_outputs, expected[f"{name}/translate/{checkpoint}"])


def test_translate_writes_file_of_release(tmp_path):
    run = copy_run("run", tmp_path)
    with assert_unchanged(run):
        ganbound.translate(run, DATA_DIRECTORY / "input.png", out=tmp_path / "out")
    output = np.asarray(Image.open(tmp_path / "out" / "input.png"))
    assert_images_match(output, np.asarray(Image.open(DATA_DIRECTORY / "output.png")))


def test_translate_uses_named_checkpoint_of_unfinished_run(tmp_path):
    run = copy_run("interrupted", tmp_path)
    with assert_unchanged(run):
        result = ganbound.translate(run, SOURCE / "00.png", checkpoint="step-0000010")
    assert (result.status, stack_outputs(result).shape) == (None, (1, 32, 32, 3))


def test_translate_rejects_audit_of_in_memory_candidate(tmp_path):
    run = copy_run("audit", tmp_path)
    with assert_unchanged(run), pytest.raises(ganbound.InputError, match="outputs"):
        ganbound.translate(run, SOURCE)


# An export takes seconds, and these runs' weights are loaded by the tests of `translate` too.
@pytest.mark.slow
@pytest.mark.parametrize("name", TRANSLATOR_RUNS)
def test_export_gives_outputs_of_release(name, expected, tmp_path):
    pytest.importorskip("onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    run, model_path = copy_run(name, tmp_path), tmp_path / "model.onnx"
    with assert_unchanged(run):
        ganbound.export(run, out=model_path)
    inputs = load_images(SOURCE, name)[:2, ::2, ::2].transpose(0, 3, 1, 2) / np.float32(255)
    [outputs] = onnxruntime.InferenceSession(model_path).run(["outputs"], {"images": inputs})
    np.testing.assert_allclose(outputs, expected[f"{name}/export"], atol=1e-4)


def test_generate_gives_outputs_of_release(expected, tmp_path):
    run = copy_run("noise", tmp_path)
    with assert_unchanged(run):
        result = ganbound.generate(run, count=4, seed=3)
    assert_images_match(stack_outputs(result), expected["noise/generate"])


@pytest.mark.parametrize("name", TRANSLATOR_RUNS)
def test_score_evaluates_best_checkpoint(name, tmp_path):
    run = copy_run(name, tmp_path)
    with assert_unchanged(run):
        result = ganbound.score(run, load_images(SOURCE, name)[:4], out=tmp_path / "out")
    assert result.scored == read_result(run)["best"]
    assert_scores_plausible(result, image_count=4)
    assert read_result(tmp_path / "out")["format"] == 2


@pytest.mark.parametrize("name", ["run", "select", "audit"])
def test_score_prefers_true_outputs_to_inverted_ones(name, tmp_path):
    run, inputs, truth = copy_run(name, tmp_path), *(load_images(d, name) for d in (SOURCE, TRUTH))
    with assert_unchanged(run):
        true_result = ganbound.score(run, inputs, outputs=truth)
        inverted_result = ganbound.score(run, inputs, outputs=255 - truth)
    assert_scores_plausible(true_result, len(inputs))
    assert true_result.estimate < inverted_result.estimate
    # Only the current estimator has named scores.
    assert true_result.candidates[0].scores["nearest_patch"] > 0


@pytest.mark.parametrize("name", TRANSLATOR_RUNS)
def test_validate_measures_true_error_of_best_checkpoint(name, tmp_path):
    run, inputs, truth = copy_run(name, tmp_path), *(load_images(d, name) for d in (SOURCE, TRUTH))
    with assert_unchanged(run):
        result = ganbound.validate(run, inputs, truth, out=tmp_path / "out")
    outputs = stack_outputs(ganbound.translate(run, inputs))
    true_error = np.abs(outputs / 255 - truth / 255).mean()
    assert result.true_error == pytest.approx(true_error, rel=0.01)
    assert_scores_plausible(result, len(inputs))
    mean_estimate = np.mean([image.estimate for image in result.images])
    # A paper witness of ten steps is close to its candidate, whatever their error.
    assert name == "train-paper" or true_error / 3 < mean_estimate < true_error * 3


def test_validate_measures_in_memory_candidate_of_audit(tmp_path):
    run = copy_run("audit", tmp_path)
    inputs, truth = load_images(SOURCE, "audit"), load_images(TRUTH, "audit")
    with assert_unchanged(run):
        result = ganbound.validate(run, inputs, truth, candidates={"true": truth})
    assert (result.scored, result.true_error) == ("true", pytest.approx(0, abs=1e-6))
    assert (result.status, result.best) == (read_result(run)["status"], "true")
    assert_scores_plausible(result, len(inputs))


def test_interrupted_train_resumes_to_weights_of_release(expected, tmp_path):
    run = copy_run("interrupted", tmp_path)
    # Training again from step 0 would give the same weights, but would rewrite these files.
    modification_times = {path: path.stat().st_mtime_ns for path in run.glob("checkpoints/*")}
    result = repeat_command(run)
    assert sorted(candidate.step for candidate in result.candidates) == [5, 10, 15, 20]
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    checkpoint_path = run / "checkpoints" / "step-0000020.safetensors"
    assert_weights_match(checkpoint_path, expected, "interrupted/step-0000020/")
    assert_scores_plausible(ganbound.score(run, SOURCE / "00.png"), image_count=1)
    assert (read_result(run)["format"], result.settings["encoder"]) == (2, "pixels")


def test_interrupted_tune_keeps_promotion_and_resumes_to_weights_of_release(expected, tmp_path):
    run = copy_run("tune-interrupted", tmp_path)
    result = repeat_command(run)
    steps = {trial.name: trial.steps for trial in result.trials}
    assert steps == {"trial-001": 10, "trial-002": 20, "trial-003": 20, "default": 20}
    checkpoint_path = run / "checkpoints" / "default.safetensors"
    assert_weights_match(checkpoint_path, expected, "tune-interrupted/default/")
    assert_scores_plausible(ganbound.score(run, SOURCE / "00.png"), image_count=1)
    assert (read_result(run)["format"], result.settings["encoder"]) == (2, "pixels")


def test_score_rejects_old_calibration_with_command_that_renews_it(tmp_path):
    run, calibration = copy_run("run", tmp_path), copy_run("calibration", tmp_path)
    with assert_unchanged(tmp_path), pytest.raises(ganbound.InputError) as error:
        ganbound.score(run, SOURCE, calibration=calibration, out=tmp_path / "scores")
    message = str(error.value)
    assert f"ganbound validate {run}" in message

    options = re.findall(r"(--checkpoint|--coverage) ([\w.-]*\w)", message)
    arguments = ["validate", run, SOURCE, TRUTH, "--out", tmp_path / "renewed", *sum(options, ())]
    with assert_unchanged(run):
        invocation = CliRunner().invoke(app, [*map(str, arguments)])
        assert invocation.exit_code == 0, invocation.stderr
        result = ganbound.score(run, SOURCE, calibration=tmp_path / "renewed")
    assert result.coverage == 0.9
    # The true errors do not depend on the estimator, and the calibrated median ratio is 1.
    true_errors = {row["image"]: row["true_error"] for row in read_result(calibration)["images"]}
    ratios = [true_errors[image.image] / image.estimate for image in result.images]
    assert np.median(ratios) == pytest.approx(1, abs=0.02)

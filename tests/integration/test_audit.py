"""`audit`, at the default threshold unless witnesses are trained or networks are untrained."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from helpers.encoders import save_vision_model, use_unresponsive_hub
from helpers.files import read_csv, snapshot_directory, write_images
from helpers.interruption import CallAfterSteps, raise_interrupt, send_sigint
from helpers.models import (
    IMAGE_SIZE,
    INPUTS,
    MODEL_OUTPUTS,
    SOURCE,
    TARGET,
    audit_models,
    compute_true_error,
    create_brightening_model,
    to_uint8,
    write_task,
)
from helpers.settings import TINY_AUDIT, TINY_WITNESS_AUDIT
from PIL import Image

import ganbound
from ganbound import InputError
from ganbound.formats.codec import decode_image
from ganbound.nets import model_hub
from ganbound.training import stage
from ganbound.training.trainer import Trainer

INPUT_PIXELS, GOOD_PIXELS, DIM_PIXELS = (
    to_uint8(images) for images in (INPUTS, MODEL_OUTPUTS["good"], MODEL_OUTPUTS["dim"])
)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def output_directories(tmp_path_factory):
    root = tmp_path_factory.mktemp("outputs")
    return write_images(root / "good", GOOD_PIXELS), write_images(root / "dim", DIM_PIXELS)


@pytest.fixture(scope="module")
def run_audit(task):
    def run_audit(candidates, out, inputs=task.inputs, **settings):
        return audit_models(candidates, out, task.source, task.target, inputs, **settings)

    return run_audit


@pytest.fixture(scope="module")
def audit_result(run_audit, output_directories, tmp_path_factory):
    return run_audit(output_directories, tmp_path_factory.mktemp("audit"))


@pytest.fixture(scope="module")
def pushed_pool_result(run_audit, output_directories, tmp_path_factory):
    out = tmp_path_factory.mktemp("audit")
    return run_audit(output_directories, out, push=1.0, **TINY_WITNESS_AUDIT)


def read_witness_files(result):
    return {path.name: path.read_bytes() for path in (result.run / "witnesses").iterdir()}


def add_name_prefix(directory, prefix):
    for path in list(directory.iterdir()):
        path.rename(path.with_name(prefix + path.name))
    return directory


def test_audit_writes_result_json(audit_result):
    stored = json.loads((audit_result.run / "result.json").read_text())
    assert (stored["command"], stored["status"], stored["best"]) == ("audit", "ok", "good")
    assert (stored["tied_candidates"], stored["files"]["inputs"]["used"]) == (["good"], 16)
    assert 0.5 < stored["estimate"] / compute_true_error(MODEL_OUTPUTS["good"]) < 2.5
    assert [baseline["name"] for baseline in stored["baselines"]] == ["unchanged input"]


def test_audit_writes_candidates_csv(audit_result):
    rows = read_csv(audit_result.run / "candidates.csv")
    header = (
        "name rank estimate estimate_lower estimate_upper bound discrepancy admissible mismatch"
    )
    assert [*rows[0]][:9] == header.split()
    assert {"kid", "frechet_distance", "mean_image_estimate"} < {*rows[0]}
    assert [(row["name"], row["rank"]) for row in rows] == [("good", "1"), ("dim", "2")]


def test_audit_writes_image_rows_of_every_candidate_and_heat_maps(audit_result):
    rows = read_csv(audit_result.run / "images.csv")
    for candidate in audit_result.candidates:
        estimates = [float(row["estimate"]) for row in rows if row["candidate"] == candidate.name]
        assert len(estimates) == 16
        assert np.mean(estimates) == pytest.approx(candidate.mean_image_estimate, rel=0.01)
    assert all(float(row["estimate"]) <= float(row["bound"]) for row in rows)
    assert {row["best_candidate"] for row in rows} == {"good"}
    heat_map = decode_image(audit_result.run / "heatmaps" / "07.png")
    assert heat_map.shape == (IMAGE_SIZE, IMAGE_SIZE, 1)


def test_repeated_audit_changes_nothing(audit_result, run_audit, task, output_directories):
    run, files = audit_result.run, snapshot_directory(audit_result.run)
    assert run_audit(output_directories, run) == audit_result
    with pytest.raises(InputError, match="seed was 0, now 1"):
        run_audit(output_directories, run, seed=1)
    with pytest.raises(InputError, match="other inputs"):
        run_audit(output_directories, run, inputs=task.target)
    with pytest.raises(InputError, match="a run of `audit`"):
        ganbound.train(task.source, task.target, out=run)
    assert snapshot_directory(run) == files


def test_repeated_audit_detects_added_inputs_and_changed_outputs(run_audit, tmp_path):
    inputs = write_images(tmp_path / "inputs", INPUT_PIXELS[:8])
    outputs = write_images(tmp_path / "model", GOOD_PIXELS)
    assert len(run_audit(outputs, tmp_path / "run", inputs).images) == 8
    write_images(inputs, INPUT_PIXELS)
    result = run_audit(outputs, tmp_path / "run", inputs=None)
    assert (result.status, result.best, len(result.images)) == ("ok", "model", 16)
    write_images(outputs, 0 * GOOD_PIXELS)
    result = run_audit(outputs, tmp_path / "run", inputs=None)
    assert (result.best, [c.flaw for c in result.candidates]) == (None, ["constant"])


@pytest.mark.slow
@pytest.mark.parametrize(("added_name", "expected_step_count"), [("good", 2), ("dim", 0)])
def test_added_candidate_reuses_witness_pool(
    added_name, expected_step_count, pushed_pool_result, run_audit, output_directories, tmp_path
):
    first, added = sorted(output_directories, key=lambda path: path.name == added_name)
    run_audit(first, tmp_path, push=1.0, **TINY_WITNESS_AUDIT)
    with mock.patch.object(Trainer, "run_step", autospec=True, side_effect=Trainer.run_step) as spy:
        result = run_audit(added, tmp_path)
    # Only a new best candidate requires a new push: one step for each of two witnesses.
    assert (result.best, spy.call_count) == ("good", expected_step_count)
    for expected in pushed_pool_result.candidates:
        actual = result.candidate(expected.name)
        assert actual.rank == expected.rank
        assert (actual.estimate, actual.bound) == pytest.approx(
            (expected.estimate, expected.bound), rel=1e-4
        )
    assert read_witness_files(result) == read_witness_files(pushed_pool_result)


@pytest.mark.parametrize("interrupt", [send_sigint, raise_interrupt])
def test_interrupted_audit_resumes_to_same_result(
    interrupt, pushed_pool_result, run_audit, output_directories, tmp_path, monkeypatch
):
    monkeypatch.setattr(stage, "_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(stage, "_TRAIN_TO_SAVE_RATIO", 0)
    settings = TINY_WITNESS_AUDIT | {"push": 1.0}
    for step_count in (2, 4, 4):
        progress = CallAfterSteps(step_count, interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_audit(output_directories, tmp_path, progress=progress, **settings)
    result = run_audit(output_directories, tmp_path, **settings)
    expected = pushed_pool_result.model_dump(exclude={"seconds"})
    assert result.model_dump(exclude={"seconds"}) == expected
    assert read_witness_files(result) == read_witness_files(pushed_pool_result)


def test_paper_mode_trains_one_pushed_witness_per_candidate(
    run_audit, task, output_directories, tmp_path
):
    settings = TINY_WITNESS_AUDIT | {"witnesses": "paper", "push": 0.5}
    result = run_audit(output_directories, tmp_path, **settings)
    assert [witness.push for witness in result.witnesses if witness.steps] == [0.5, 0.5]
    assert [c.estimate for c in result.candidates] == [c.bound for c in result.candidates]
    assert (
        result.paper_argmin == result.best == min(result.candidates, key=lambda c: c.estimate).name
    )
    assert len(ganbound.score(result, task.inputs, outputs=output_directories[0]).images) == 16


def test_audit_reports_faulty_candidates_and_continues(run_audit, output_directories, tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("garbage.pth", "garbage.onnx"):
        (tmp_path / name).write_bytes(b"garbage")
    write_images(tmp_path / "float", 100 * GOOD_PIXELS.astype(np.float32), ".tif")
    write_images(tmp_path / "few", GOOD_PIXELS[:5])
    write_images(tmp_path / "partial constant", 0 * GOOD_PIXELS[:10])
    nan_directory = write_images(tmp_path / "one nan", GOOD_PIXELS)
    (nan_directory / "03.png").unlink()
    Image.fromarray(np.full((32, 32), np.nan, np.float32)).save(nan_directory / "03.tif")
    functions = {
        "raises": lambda images: 1 / 0,
        "nan": lambda images: images * torch.nan,
        "flat": lambda images: images.flatten(1),
        "bytes": lambda images: images * 255,
    }
    result = run_audit([functions, *tmp_path.iterdir(), output_directories[0]], tmp_path / "run")
    # Candidates that cannot be the best do not reduce the inputs of the comparison.
    assert (result.status, result.best, result.compared_on) == ("ok", "good", 16)
    expected = {
        "raises": ("broken", "ZeroDivisionError"),
        "nan": ("not finite", "not finite"),
        "flat": ("broken", "must return a batch of images"),
        "bytes": ("broken", "expected 0 to 1"),
        "empty": ("broken", "contains no images"),
        "garbage.pth": ("broken", "is corrupt"),
        "garbage.onnx": ("broken", "cannot be loaded"),
        "float": ("broken", "float32"),
        "one nan": ("not finite", "03.png"),
        "few": ("incomplete", "missing for 11 of 16"),
        "partial constant": ("constant", "missing for 6 of 16"),
    }
    for name, (flaw, note) in expected.items():
        candidate = result.candidate(name)
        assert (candidate.flaw, candidate.estimate) == (flaw, None), name
        assert note in candidate.note


def test_audit_compares_candidates_on_common_inputs(run_audit, output_directories, tmp_path):
    partial_directory = write_images(tmp_path / "partial", GOOD_PIXELS[:12])
    (partial_directory / "00.png").write_bytes(b"truncated")
    result = run_audit([output_directories[0], partial_directory], tmp_path / "run")
    complete, partial = result.candidates
    assert (result.status, result.compared_on) == ("ok", 11)
    assert partial.discrepancy == complete.discrepancy
    assert partial.scores["nearest_patch"] == complete.scores["nearest_patch"]
    assert "missing for 4 of 16" in partial.note
    assert "00.png" in partial.note


def test_best_candidate_that_was_in_memory_keeps_its_scores(run_audit, tmp_path):
    run = run_audit([{"good": GOOD_PIXELS}], tmp_path / "run").run
    result = run_audit(write_images(tmp_path / "partial", DIM_PIXELS[:12]), run, minutes=1)
    assert (result.status, result.best) == ("ok", "good")
    assert (result.compared_on, len(result.images)) == (12, 24)
    assert any("was in memory" in note for note in result.notes)
    assert len(list((run / "heatmaps").iterdir())) == 16


@pytest.mark.parametrize(
    ("apply_fault", "flaw"), [(lambda x: x / 0, "not finite"), (lambda x: 1 / 0, None)]
)
def test_audit_detects_fault_outside_sample(apply_fault, flaw, run_audit, tmp_path):
    def apply_model(images):
        return apply_fault(images) if images.shape[2] == 24 else create_brightening_model()(images)

    inputs = [*INPUT_PIXELS, INPUT_PIXELS[0, :24]]
    result = run_audit({"model": apply_model}, tmp_path, inputs, sample=4)
    assert "000016" not in json.loads((tmp_path / "run.json").read_text())["sample"]
    assert (result.candidate("model").flaw, result.best) == (flaw, None if flaw else "model")
    if flaw is None:
        assert "ZeroDivisionError" in result.files["inputs"].skipped_files["000016"]


def test_output_bit_depth_does_not_change_estimate(task, tmp_path):
    candidates = {"8-bit": GOOD_PIXELS, "16-bit": GOOD_PIXELS.astype(np.uint16) * 257}
    target = to_uint8(TARGET[:16]).astype(np.uint16) * 257
    result = audit_models(candidates, tmp_path, task.source, target, task.inputs)
    first, second = result.candidates
    assert (result.status, first.estimate) == ("ok", pytest.approx(second.estimate, rel=1e-3))


def test_audit_detects_constant_outputs_that_are_not_square(tmp_path):
    source, target = (np.tile(images[:16], (1, 1, 2, 1)) for images in (SOURCE, TARGET))
    result = audit_models(target[[0] * 16], tmp_path, source, target, inputs=None)
    assert (result.status, result.candidates[0].flaw) == ("no_admissible_candidate", "constant")


def test_audit_reports_wrong_direction(task, output_directories, tmp_path):
    target = add_name_prefix(shutil.copytree(task.target, tmp_path / "target"), "b")
    reverse_outputs = add_name_prefix(shutil.copytree(task.source, tmp_path / "reverse"), "b")
    candidates = [reverse_outputs, {"same names": to_uint8(SOURCE[:16])}, output_directories[0]]
    result = audit_models(candidates, tmp_path / "run", task.source, target, task.inputs)
    assert (result.status, result.best, result.candidate("good").note) == ("ok", "good", "")
    assert result.candidate("reverse").flaw == "in the wrong direction"
    assert "wrong direction" in result.candidate("same names").note


def test_file_format_resolution_and_suffix_hardly_change_distance(
    audit_result, run_audit, tmp_path
):
    (directory := tmp_path / "large").mkdir()
    for index, pixels in enumerate(DIM_PIXELS):
        image = Image.fromarray(pixels).resize((144, 96), Image.Resampling.LANCZOS)
        image.save(directory / f"{index:02d}_fake_B.JPG", quality=98, subsampling=0)
    result = run_audit(directory, tmp_path / "run")
    expected = pytest.approx(audit_result.candidate("dim").distance, rel=0.02)
    assert result.candidate("large").distance == expected


def test_models_score_same_as_their_stored_outputs(run_audit, tmp_path):
    # Its outputs have the target's mean and deviation, for inputs of any range.
    normalization = torch.nn.InstanceNorm2d(1, affine=True).requires_grad_(False)
    normalization.weight.fill_(0.12)
    normalization.bias.fill_(0.5)
    module = torch.nn.Sequential(normalization, torch.nn.Dropout())
    candidates = {
        "module": module,
        "stored": normalization(torch.tensor(INPUT_PIXELS)[:, None] / 255).clamp(0, 1),
        "signed": lambda images: normalization((images + 1) / 2) * 2 - 1,
    }
    result = run_audit(candidates, tmp_path)
    distances = [candidate.distance for candidate in result.candidates]
    assert (result.status, distances) == ("ok", pytest.approx([distances[0]] * 3, rel=1e-3))
    assert module[1].training


def test_audit_of_training_run_ranks_its_checkpoints(train_result, image_directories, tmp_path):
    result = ganbound.audit(*image_directories, train_result.run, out=tmp_path, **TINY_AUDIT)
    for checkpoint in train_result.candidates:
        candidate = result.candidate(f"{train_result.run.name}/{checkpoint.name}")
        assert (candidate.step, candidate.series) == (checkpoint.step, train_result.run.name)
        assert candidate.discrepancy == pytest.approx(checkpoint.discrepancy, abs=0.01)
        assert candidate.distance == pytest.approx(checkpoint.distance, rel=0.02)


def test_audit_aggregates_groups_and_disambiguates_directory_names(run_audit, tmp_path):
    for group, rows in {"p1": slice(8), "p2": slice(8, 16)}.items():
        write_images(tmp_path / "inputs" / group, INPUT_PIXELS[rows])
        write_images(tmp_path / "a" / "out" / group, GOOD_PIXELS[rows])
        write_images(tmp_path / "b" / "out" / group, DIM_PIXELS[rows])
    candidates = [tmp_path / "a" / "out", tmp_path / "b" / "out"]
    result = run_audit(candidates, tmp_path / "run", tmp_path / "inputs")
    assert [candidate.name for candidate in result.candidates] == ["a/out", "b/out"]
    assert (result.status, result.best) == ("ok", "a/out")
    worse, better = result.groups
    assert {worse.group, better.group} == {"p1", "p2"}
    assert worse.estimate >= better.estimate
    assert (worse.estimate + better.estimate) / 2 == pytest.approx(result.estimate, rel=0.01)
    assert (result.run / "heatmaps" / "p2" / "00.png").exists()


@pytest.mark.parametrize(
    ("candidate", "out", "message"),
    [
        ("absent", "run", "absent does not exist"),
        ("renamed", "run", r"x00.png, x01.png.* matches an input name .*00.png"),
        ("empty", "run", "No candidate can be used"),
        ("renamed", "renamed/run", "is inside the input directory"),
        (GOOD_PIXELS[:5], "run", "5 outputs for 16 inputs"),
    ],
)
def test_audit_rejects_bad_input_without_writing(
    candidate, out, message, run_audit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    add_name_prefix(write_images(tmp_path / "renamed", to_uint8(TARGET[:15])), "x")
    with pytest.raises(InputError, match=message):
        run_audit(candidate, out)
    assert not (tmp_path / out).exists()


def test_format_1_audit_accepts_added_candidate(
    source_images, target_images, true_outputs, tmp_path
):
    stored_run = Path(__file__).parents[1] / "data" / "format-1" / "audit"
    run = shutil.copytree(stored_run, tmp_path / "run")
    files, candidates = snapshot_directory(run), {"dark": true_outputs // 2}
    with pytest.raises(InputError, match="'true' was in memory"):
        audit_models(candidates, run, source_images, target_images, inputs=None)
    assert files.items() <= snapshot_directory(run).items()
    candidates["true"] = true_outputs
    result = audit_models(candidates, run, source_images, target_images, inputs=None)
    assert ([c.name for c in result.candidates], result.best) == (["true", "dark"], "true")
    assert [witness.steps > 0 for witness in result.witnesses] == [False, False, True, True]


def test_unavailable_default_encoder_falls_back_to_pixels_permanently(run_audit, tmp_path):
    progress, run = mock.Mock(ganbound.Progress), tmp_path / "run"
    with use_unresponsive_hub(tmp_path / "cache"):
        result = run_audit({"dim": DIM_PIXELS}, run, encoder=None, progress=progress)
        assert "Continuing with --encoder pixels" in progress.say.mock_calls[0].args[0]
        assert result.settings["encoder"] == "pixels"
        assert "encoder=pixels" in result.notes[0]
        model_directory = str(save_vision_model(tmp_path / "model"))
        with mock.patch.dict(model_hub.MODELS, {"dinov2-small": model_directory}):
            result = run_audit({"good": GOOD_PIXELS}, run, encoder=None)
    assert (result.settings["encoder"], result.best) == ("pixels", "good")


def test_audit_rejects_unavailable_named_encoder_without_writing(run_audit, tmp_path):
    with use_unresponsive_hub(tmp_path), pytest.raises(InputError, match="encoder='dinov2-small'"):
        run_audit(GOOD_PIXELS, tmp_path / "run", encoder="dinov2-small")
    assert not (tmp_path / "run").exists()


def test_later_commands_require_same_encoder(run_audit, task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_directory = save_vision_model(tmp_path / "model")
    result = run_audit(GOOD_PIXELS, tmp_path / "run", encoder="model")
    assert result.status == "ok"
    monkeypatch.chdir(task.source)
    score_result = ganbound.score(result, task.inputs, outputs=GOOD_PIXELS)
    assert score_result.estimate == pytest.approx(result.estimate, rel=0.01)
    with pytest.raises(InputError, match="now pixels"):
        run_audit(GOOD_PIXELS, result.run, encoder="pixels")
    save_vision_model(model_directory, seed=1)
    with pytest.raises(InputError, match="have changed"):
        run_audit(DIM_PIXELS, result.run, encoder=None)
    shutil.rmtree(model_directory)
    with use_unresponsive_hub(tmp_path), pytest.raises(InputError, match="Cannot load encoder"):
        ganbound.score(result, task.inputs, outputs=GOOD_PIXELS)
    assert (result.run / "result.json").exists()

"""`audit --truth`, and `validate` after it. The truth is darker than the target set is."""

import shutil
from unittest import mock

import numpy as np
import pytest
from helpers.files import read_csv, snapshot_directory, write_images
from helpers.models import (
    INPUTS,
    MODEL_OUTPUTS,
    TRUE_OUTPUTS,
    audit_models,
    create_brightening_model,
    to_uint8,
    write_task,
)
from PIL import Image

import ganbound
from ganbound import InputError
from ganbound.auditing import pair_errors
from ganbound.cli.results import print_run, print_validation
from ganbound.evaluation.evaluation_set import EvaluationSet

TRUTH = to_uint8(TRUE_OUTPUTS * 0.82)
OUTPUTS = {name: to_uint8(MODEL_OUTPUTS[name]) for name in ("good", "dim", "dark")}
SAMPLE_SIZE = 12


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    task = write_task(tmp_path_factory.mktemp("task"))
    for name, images in OUTPUTS.items():
        write_images(task.inputs.with_name(name), images)
    return task


@pytest.fixture(scope="module")
def run_audit(task):
    def run_audit(out, names=("good", "dim"), **settings):
        candidates = [task.inputs.with_name(name) for name in names]
        return audit_models(candidates, out, *task[:3], sample=SAMPLE_SIZE, **settings)

    return run_audit


@pytest.fixture(scope="module")
def label_free_result(run_audit, task):
    return run_audit(task.inputs.with_name("label-free"))


@pytest.fixture(scope="module")
def labeled_indices(label_free_result):
    """Three suggested inputs, and one outside the compared sample."""
    suggested = [int(name[:2]) for name in label_free_result.inputs_to_label]
    return sorted([*suggested[:3], min({*range(len(TRUTH))} - {*suggested})])


@pytest.fixture(scope="module")
def labeled_result(run_audit, label_free_result, labeled_indices, task):
    run = shutil.copytree(label_free_result.run, task.inputs.with_name("labeled"))
    truth = write_truth(task.inputs.with_name("some-truth"), labeled_indices)
    with mock.patch.object(EvaluationSet, "measure_candidate", side_effect=AssertionError):
        return run_audit(run, truth=truth)


@pytest.fixture
def labeled_run(labeled_result, task, request):
    """A copy, beside the candidates so that its relative paths hold."""
    return shutil.copytree(labeled_result.run, task.inputs.with_name(request.node.originalname))


def write_truth(directory, indices, images=TRUTH):
    directory.mkdir()
    for index in indices:
        Image.fromarray(images[index]).save(directory / f"{index:02d}.png")
    return directory


def compute_error(name, indices):
    return abs(OUTPUTS[name].astype(float) - TRUTH)[indices].mean() / 255


def test_audit_without_truth_suggests_inputs_and_adds_no_column(label_free_result):
    assert (label_free_result.best, label_free_result.labeled_inputs) == ("good", [])
    assert len({*label_free_result.inputs_to_label}) == SAMPLE_SIZE
    assert "pair_error" not in read_csv(label_free_result.run / "candidates.csv")[0]


def test_true_pairs_overrule_label_free_ranking(
    label_free_result, labeled_result, labeled_indices, capsys
):
    assert (labeled_result.status, labeled_result.best, labeled_result.scored) == (
        "ok",
        "dim",
        "dim",
    )
    assert labeled_result.labeled_inputs == [f"{index:02d}.png" for index in labeled_indices]
    assert not {*labeled_result.labeled_inputs} & {*labeled_result.inputs_to_label}
    for row in read_csv(labeled_result.run / "candidates.csv"):
        before = label_free_result.candidate(row["name"])
        assert int(row["label_free_rank"]) == before.rank == 3 - int(row["rank"])
        assert float(row["label_free_estimate"]) == pytest.approx(before.estimate)
        assert float(row["pair_error"]) == pytest.approx(
            compute_error(before.name, labeled_indices)
        )
    print_run(labeled_result, labeled_result.run)
    assert "given 4 true pairs" in (stdout := capsys.readouterr().out) and "on pairs" in stdout
    assert "Without the pairs, good would rank first" in labeled_result.explanation


def test_repeated_audit_keeps_pairs_for_added_candidate(
    run_audit, labeled_result, labeled_run, labeled_indices, task
):
    files = snapshot_directory(labeled_run)
    for truth in (None, task.inputs.with_name("some-truth")):
        assert run_audit(labeled_run, truth=truth).candidates == labeled_result.candidates
    assert snapshot_directory(labeled_run) == files
    with mock.patch.object(
        pair_errors, "compute_true_error", wraps=pair_errors.compute_true_error
    ) as spy:
        result = run_audit(labeled_run, ["dark"])
    assert (result.labeled_inputs, spy.call_count) == (labeled_result.labeled_inputs, 4)
    expected = compute_error("dark", labeled_indices)
    assert result.candidate("dark").pair_error == pytest.approx(expected)


def test_all_pairs_give_true_errors(run_audit, labeled_run):
    result = run_audit(labeled_run, truth=TRUTH[..., None].repeat(3, -1))
    for candidate in result.candidates:
        expected = compute_error(candidate.name, slice(None))
        assert (candidate.estimate, candidate.estimate_upper) == pytest.approx([expected] * 2)
    assert (result.tied_candidates, result.inputs_to_label) == (["dim"], [])


def test_audit_names_faulty_and_replaced_true_outputs(run_audit, labeled_run, labeled_indices):
    kept, faulty, *_ = labeled_indices
    truth = {kept: TRUTH[kept], f"{faulty:02d}.png": TRUTH[faulty, :, ::-1]}
    result = run_audit(labeled_run, truth=truth)
    assert result.labeled_inputs == [f"{kept:02d}.png"]
    assert "(3 in all) are no longer used" in (notes := " ".join(result.notes))
    assert f"{faulty:02d}.png is mirrored left to right" in notes
    assert len([*labeled_run.glob("true-pairs/*.safetensors")]) == 1
    assert len(run_audit(labeled_run, truth=truth, keep_suspect_truth=True).labeled_inputs) == 2


def test_audit_rejects_unusable_truth_and_changes_nothing(run_audit, labeled_run, task):
    files = snapshot_directory(labeled_run)
    for truth, message in [
        ({3: TRUTH[4]}, "03.png shows the input 04.png"),
        ({"missing.png": TRUTH[0]}, "'missing.png'; expected input names"),
        ([TRUTH[0]], "pass a dictionary"),
        ({0: np.full((48, 48, 2), 0.5)}, "2 channels"),
        (task.inputs, "are both"),
    ]:
        with pytest.raises(InputError, match=message):
            run_audit(labeled_run, truth=truth)
    assert snapshot_directory(labeled_run) == files
    shutil.rmtree(labeled_run / "true-pairs")
    with pytest.raises(InputError, match="Pass --truth again"):
        run_audit(labeled_run)


def test_pair_without_output_is_named_and_unsettled_choice_requests_inputs(task, tmp_path):
    partial = write_images(tmp_path / "partial", OUTPUTS["good"][:15])
    candidates = [partial, {"model": create_brightening_model()}]
    truth = {index: TRUE_OUTPUTS[index] for index in (0, 15)}
    result = audit_models(candidates, tmp_path / "run", *task[:3], truth=truth)
    assert result.labeled_inputs == ["00.png"]
    assert any("not used (15.png), since outputs of partial" in note for note in result.notes)
    expected = abs(create_brightening_model()(to_uint8(INPUTS)[0] / 255) - truth[0][..., 0]).mean()
    assert result.candidate("model").pair_error == pytest.approx(expected, rel=1e-4)
    assert len(result.tied_candidates) == 2
    assert all(name in result.advice for name in result.inputs_to_label[:3])


def test_validate_excludes_audited_and_faulty_pairs(
    labeled_result, labeled_indices, task, tmp_path, capsys
):
    faulty, *held_out = sorted({*range(len(TRUTH))} - {*labeled_indices})
    images = TRUTH.copy()
    images[faulty] = np.roll(TRUTH[faulty], 4, 1)
    result = ganbound.validate(
        labeled_result, task.inputs, write_images(tmp_path / "truth", images)
    )
    assert [image.image for image in result.images] == [f"{index:02d}.png" for index in held_out]
    assert result.candidate("good").true_error == pytest.approx(compute_error("good", held_out))
    assert "shifted by x=+4" in result.files["pairs"].skipped_files[f"{faulty:02d}.png"]
    print_validation(result, tmp_path)
    assert "show that dim is best" in (stdout := capsys.readouterr().out)
    assert "used 4 of the 16 pairs" in stdout and "SSIM" in stdout


def test_validate_recognizes_renamed_or_converted_audited_pairs(
    labeled_result, labeled_indices, tmp_path
):
    inputs, truth = to_uint8(INPUTS), TRUTH
    renamed = [*inputs[labeled_indices]], [*truth[labeled_indices]]
    converted = (
        write_truth(tmp_path / name, labeled_indices, images + 1)
        for name, images in (("inputs", inputs), ("truth", truth))
    )
    for pairs in (renamed, converted):
        with pytest.raises(InputError, match="none is held out"):
            ganbound.validate(labeled_result, *pairs)

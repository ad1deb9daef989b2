import json
import re
import shutil
from unittest import mock

import numpy as np
import pytest
from helpers.files import read_csv, snapshot_directory, write_images
from helpers.settings import TINY_AUDIT
from scipy import stats

import ganbound
from ganbound import InputError
from ganbound.cli.results import print_validation
from ganbound.images.shapes import draw_pairs
from ganbound.report.validation import write_validation_report
from ganbound.runs.stored_run import StoredRun

NOISE_LEVELS = 5, 20, 40, 80


@pytest.fixture(scope="module")
def pairs():
    return draw_pairs(60, seed=5)


@pytest.fixture(scope="module")
def few_pairs(pairs):
    return pairs[0][:8], pairs[1][:8]


@pytest.fixture(scope="module")
def pair_directories(tmp_path_factory, pairs):
    return write_pairs(tmp_path_factory.mktemp("pairs"), pairs)


@pytest.fixture(scope="module")
def validation_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("validation")


@pytest.fixture(scope="module")
def validate_result(train_result, pair_directories, validation_directory):
    snapshot = snapshot_directory(train_result.run)
    result = ganbound.validate(train_result, *pair_directories, out=validation_directory)
    assert snapshot_directory(train_result.run) == snapshot
    return result


@pytest.fixture(scope="module")
def audit_result(image_directories, pair_directories, pairs, tmp_path_factory):
    """Its candidates are the true outputs with noise. A CSV file must escape their names."""
    root, inputs = tmp_path_factory.mktemp("audit"), pair_directories[0]
    outputs = [write_images(root / f"={std}", add_noise(pairs[1], std)) for std in NOISE_LEVELS]
    return ganbound.audit(
        *image_directories, *outputs, inputs=inputs, out=root / "run", **TINY_AUDIT
    )


def add_noise(images, std):
    noise = np.random.default_rng(std).normal(0, std, images.shape)
    return (images + noise).clip(0, 255).astype(np.uint8)


def write_pairs(root, pairs):
    return write_images(root / "inputs", pairs[0]), write_images(root / "truth", pairs[1])


def write_grouped_pairs(root, pairs, group_count, group_size):
    """Each group's directory contains copies of one pair."""
    for name, images in zip(("inputs", "truth"), pairs, strict=True):
        for index in range(group_count):
            write_images(root / name / f"patient-{index}", images[[index] * group_size])
    return root / "inputs", root / "truth"


def get_agreement(result, over):
    [agreement] = [row for row in result.agreement if row.over == over]
    return agreement


def get_other_candidate_name(result):
    return next(candidate.name for candidate in result.candidates if candidate.name != result.best)


def test_validate_true_errors_match_translate_outputs(
    train_result, pairs, validate_result, validation_directory
):
    errors = {}
    for candidate in validate_result.candidates:
        outputs = ganbound.translate(train_result, pairs[0], checkpoint=candidate.name).outputs
        differences = np.stack([*outputs.values()]).astype(float) - pairs[1]
        errors[candidate.name] = abs(differences).mean((1, 2, 3)) / 255
        assert candidate.true_error == pytest.approx(errors[candidate.name].mean(), abs=1e-3)
    stored = [float(row["true_error"]) for row in read_csv(validation_directory / "images.csv")]
    assert stored == pytest.approx(errors[validate_result.best], abs=1e-3)


def test_validate_image_estimates_match_score(train_result, pair_directories, validate_result):
    expected = [
        image.estimate for image in ganbound.score(train_result, pair_directories[0]).images
    ]
    assert [image.estimate for image in validate_result.images] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("over", "field"), [("checkpoints", "candidates"), ("images", "images")])
def test_validate_agreement_matches_scipy(validate_result, over, field):
    rows, agreement = getattr(validate_result, field), get_agreement(validate_result, over)
    estimates, bounds, errors = np.array([(r.estimate, r.bound, r.true_error) for r in rows]).T
    expected = stats.pearsonr(estimates, errors)
    assert agreement.count == len(rows)
    assert (agreement.pearson.value, agreement.p_value) == pytest.approx(tuple(expected))
    assert agreement.r_squared.value == pytest.approx(expected.statistic**2)
    assert agreement.spearman.value == pytest.approx(stats.spearmanr(estimates, errors).statistic)
    assert agreement.coverage.value == pytest.approx((bounds >= errors).mean())
    assert agreement.tightness.value == pytest.approx(np.median(bounds / errors))


def test_validate_reports_regret_and_intervals(train_result, validate_result):
    pearson = get_agreement(validate_result, "images").pearson
    assert pearson.low < pearson.value < pearson.high
    min_error = min(candidate.true_error for candidate in validate_result.candidates)
    selected_error = validate_result.candidate(train_result.best).true_error
    regret = get_agreement(validate_result, "checkpoints").regret
    assert regret.value == pytest.approx(selected_error / min_error - 1)
    assert regret.low <= regret.value <= regret.high


def test_runs_report_precision_and_recall(train_result, audit_result):
    assert all(0 <= c.precision <= 1 and 0 <= c.recall <= 1 for c in train_result.candidates)
    assert audit_result.candidate("=80").precision < 0.2
    assert audit_result.candidate("=5").recall > 0.5
    assert "<div>Precision <b>" in (train_result.run / "report.html").read_text(encoding="utf-8")


def test_validate_writes_report_with_paper_charts(
    train_result, validate_result, validation_directory
):
    page = (validation_directory / "report.html").read_text(encoding="utf-8")
    assert all(f"(Figure {number})" in page for number in (2, 3, 4, 5))
    assert (page.count("<svg"), page.count("<img")) == (8, 4)
    stored = json.loads((validation_directory / "result.json").read_bytes())
    assert (stored["status"], stored["best"]) == (train_result.status, train_result.best)
    assert stored["rejection"]["kept_errors"][0] == pytest.approx(stored["true_error"])
    assert stored["pairs"] == 60 and stored["seconds"] > 0
    steps = [candidate.step for candidate in train_result.candidates]
    assert [curve.steps for curve in validate_result.courses] == [steps] * 4


def test_calibrated_bound_covers_new_images(train_result, validate_result, validation_directory):
    assert validate_result.calibration.splits == 200
    assert 0.88 <= validate_result.calibration.held_out_coverage <= 0.95
    inputs, truth = draw_pairs(150, seed=6)
    errors = [image.true_error for image in ganbound.validate(train_result, inputs, truth).images]
    result = ganbound.score(train_result, inputs, calibration=validation_directory)
    estimates, bounds = np.array([(image.estimate, image.bound) for image in result.images]).T
    assert result.coverage == 0.9 and (estimates <= bounds).all()
    # The coverage has a standard deviation of 0.04 from 60 pairs, and 0.02 from 150 images.
    assert 0.8 <= np.mean(bounds >= errors) < 0.99
    assert np.median(estimates) == pytest.approx(np.median(errors), rel=0.15)
    from_result = ganbound.score(train_result, inputs[:2], calibration=validate_result)
    assert from_result.images[0].bound == pytest.approx(bounds[0], rel=1e-4)


@pytest.mark.usefixtures("validate_result")
def test_score_rejects_inapplicable_calibration(
    train_result, audit_result, pair_directories, validation_directory, tmp_path
):
    inputs, truth = pair_directories
    (tmp_path / "calibration.json").write_text("{")
    for run, options, message in [
        (train_result, {"checkpoint": get_other_candidate_name(train_result)}, "no other model"),
        (train_result, {"outputs": truth}, "no other model"),
        (train_result, {"exact": True}, "--exact"),
        (audit_result, {"outputs": truth}, "another run"),
        (train_result, {"calibration": tmp_path}, "is corrupt"),
        (train_result, {"calibration": inputs}, "does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            ganbound.score(run, inputs, **{"calibration": validation_directory} | options)


@pytest.mark.parametrize(
    ("pair_count", "missing"), [(1, "a correlation"), (4, "intervals"), (19, "calibrate")]
)
def test_validate_notes_too_few_pairs(train_result, pairs, pair_count, missing, tmp_path):
    inputs, truth = ([*images[:pair_count]] for images in pairs)
    result = ganbound.validate(train_result, inputs, truth, out=tmp_path)
    assert any("too few" in note and missing in note for note in result.notes)
    assert result.calibration is None and not (tmp_path / "calibration.json").exists()
    assert (get_agreement(result, "images").pearson.low is None) == (pair_count < 5)
    assert (result.contradictions is None) == (pair_count < 5)
    with pytest.raises(InputError, match="no calibration"):
        ganbound.score(train_result, inputs, calibration=result)


def test_validate_treats_images_of_one_directory_as_dependent(train_result, pairs, tmp_path):
    directories = write_grouped_pairs(tmp_path, pairs, 12, 6)
    grouped, ungrouped = (
        ganbound.validate(train_result, *directories, groups=groups) for groups in (True, False)
    )
    wide, narrow = (get_agreement(result, "images") for result in (grouped, ungrouped))
    assert wide.pearson.high - wide.pearson.low > 1.5 * (narrow.pearson.high - narrow.pearson.low)
    assert wide.p_value > narrow.p_value
    assert grouped.calibration.groups == 12
    assert grouped.calibration.bound_factor > ungrouped.calibration.bound_factor


def test_validate_omits_calibration_for_few_directories(train_result, pairs, tmp_path):
    result = ganbound.validate(train_result, *write_grouped_pairs(tmp_path, pairs, 4, 5))
    assert result.calibration is None and get_agreement(result, "images").pearson.low is None
    assert any("4 directories" in note and "--no-groups" in note for note in result.notes)


def test_validate_measures_and_calibrates_audited_outputs(
    audit_result, pair_directories, pairs, tmp_path
):
    result = ganbound.validate(audit_result, *pair_directories, out=tmp_path)
    for std in NOISE_LEVELS:
        expected = abs(add_noise(pairs[1], std).astype(float) - pairs[1]).mean() / 255
        assert result.candidate(f"={std}").true_error == pytest.approx(expected, rel=1e-4)
        squared_errors = ((add_noise(pairs[1], std).astype(float) - pairs[1]) ** 2).mean((1, 2, 3))
        psnr = (10 * np.log10(255**2 / squared_errors)).mean()
        assert result.candidate(f"={std}").psnr == pytest.approx(psnr, rel=1e-4)
    ssim_values = [float(row["ssim"]) for row in read_csv(tmp_path / "candidates.csv")]
    assert ssim_values == sorted(ssim_values, reverse=True) and 0 < ssim_values[-1] < 1
    assert [row.name for row in result.comparison.others] == ["=20", "=40", "=80"]
    assert get_agreement(result, "configurations").count == 4 and result.courses == []
    assert read_csv(tmp_path / "candidates.csv")[0]["name"] == "'=5"

    inputs, outputs = pair_directories[0], audit_result.run.parent / audit_result.best
    scored = ganbound.score(audit_result, inputs, outputs=outputs, calibration=tmp_path)
    bounds = np.array([image.bound for image in scored.images])
    assert 0.85 <= np.mean(bounds >= [image.true_error for image in result.images]) < 1
    other_outputs = outputs.with_name(get_other_candidate_name(audit_result))
    with pytest.raises(InputError, match="no other model"):
        ganbound.score(audit_result, inputs, outputs=other_outputs, calibration=tmp_path)


def test_validate_requires_in_memory_candidates_again(image_directories, few_pairs, tmp_path):
    models = {"dark": lambda images: images * 0.5, "light": lambda images: images.sqrt()}
    run = ganbound.audit(*image_directories, models, out=tmp_path, **TINY_AUDIT)
    with pytest.raises(InputError, match="as `candidates`"):
        ganbound.validate(run, *few_pairs)
    result = ganbound.validate(run, *few_pairs, candidates=models)
    expected = abs(few_pairs[0] / 255 * 0.5 - few_pairs[1] / 255).mean()
    assert result.candidate("dark").true_error == pytest.approx(expected, rel=1e-4)
    partial_result = ganbound.validate(run, *few_pairs, candidates={run.scored: models[run.scored]})
    assert any("is excluded" in note for note in partial_result.notes)


def test_validate_rejects_images_that_match_only_by_name(
    train_result, audit_result, pair_directories, tmp_path
):
    other_inputs, other_truth = write_pairs(tmp_path, draw_pairs(24, seed=7))
    with pytest.raises(InputError, match="not true outputs"):
        ganbound.validate(train_result, pair_directories[0], other_truth)
    with pytest.raises(InputError, match="inputs that were audited"):
        ganbound.validate(audit_result, other_inputs, other_truth)
    with pytest.raises(InputError, match="are both"):
        ganbound.validate(train_result, other_inputs, other_inputs)


def test_validate_excludes_stored_outputs_of_other_inputs(image_directories, few_pairs, tmp_path):
    models = {"dark": lambda images: images * 0.5}
    inputs, truth = write_pairs(tmp_path / "audited", few_pairs)
    run = ganbound.audit(
        *image_directories, truth, models, inputs=inputs, out=tmp_path / "run", **TINY_AUDIT
    )
    other_pairs = write_pairs(tmp_path, draw_pairs(8, seed=7))
    result = ganbound.validate(run, *other_pairs, checkpoint="dark", candidates=models)
    assert result.candidate("truth").true_error is None
    assert any("inputs that were audited" in note for note in result.notes)


def test_validate_counts_missing_and_corrupt_true_outputs(train_result, few_pairs, tmp_path):
    inputs, truth = write_pairs(tmp_path, few_pairs)
    (truth / "03.png").unlink()
    (truth / "04.png").write_bytes(b"no image")
    (truth / "05.png").rename(truth / "05.PNG")
    counts = ganbound.validate(train_result, inputs, truth).files["pairs"]
    assert (counts.found, counts.used, list(counts.skipped_files)) == (8, 6, ["03.png", "04.png"])
    assert all("true output" in reason for reason in counts.skipped_files.values())


def test_validate_rejects_output_inside_truth_directory(train_result, pair_directories):
    with pytest.raises(InputError, match="inside the input directory"):
        ganbound.validate(train_result, *pair_directories, out=pair_directories[1] / "out")


def test_validate_rejects_arrays_of_different_lengths(train_result, pairs):
    with pytest.raises(InputError, match="59 true outputs for 60"):
        ganbound.validate(train_result, pairs[0], pairs[1][1:])


def test_validate_contradicts_wrong_selection(audit_result, pair_directories):
    inputs, root, selected = pair_directories[0], audit_result.run.parent, audit_result.best
    assert ganbound.validate(audit_result, inputs, root / selected).contradictions == []
    other = get_other_candidate_name(audit_result)
    contradictions = ganbound.validate(audit_result, inputs, root / other).contradictions
    expected = f"{other} is better than the selected candidate, {selected}"
    assert any(expected in sentence for sentence in contradictions)


def test_score_recognizes_calibrated_model_by_outputs_for_new_images(
    audit_result, pair_directories, tmp_path
):
    ganbound.validate(audit_result, *pair_directories, checkpoint="=5", out=tmp_path / "checked")
    new_inputs, new_truth = draw_pairs(30, seed=8)
    inputs = write_images(tmp_path / "inputs", new_inputs)
    # Each directory has the name of the other model.
    same = write_images(tmp_path / "=20", add_noise(new_truth, 5))
    other = write_images(tmp_path / "=5", add_noise(new_truth, 20))
    options = {"calibration": tmp_path / "checked", "out": tmp_path / "scores"}
    with pytest.raises(InputError, match="no other model"):
        ganbound.score(audit_result, inputs, outputs=other, **options)
    assert not options["out"].exists()
    assert ganbound.score(audit_result, inputs, outputs=same, **options).coverage == 0.9


def test_score_rejects_format_1_calibration_before_loading_estimator(
    train_result, validate_result, pairs
):
    calibration = validate_result.calibration.model_copy(update={"format": 1})
    with (
        mock.patch.object(StoredRun, "load_estimator", side_effect=AssertionError),
        pytest.raises(InputError, match="format 1"),
    ):
        ganbound.score(train_result, pairs[0], calibration=calibration)


def test_validate_and_curves_exclude_deleted_checkpoint(train_result, few_pairs, tmp_path):
    run, name = (
        shutil.copytree(train_result.run, tmp_path / "run"),
        get_other_candidate_name(train_result),
    )
    (run / "checkpoints" / f"{name}.safetensors").unlink()
    result = ganbound.validate(run, *few_pairs, out=tmp_path / "checked")
    assert any(name in note and "missing" in note for note in result.notes)
    assert result.candidate(name).true_error is None
    assert name not in ganbound.score(run, few_pairs[0][:2], curves=True).curves.candidates


def test_validate_excludes_deleted_checkpoint_of_audited_run(
    train_result, image_directories, few_pairs, tmp_path
):
    run = shutil.copytree(train_result.run, tmp_path / "run")
    audit = ganbound.audit(*image_directories, run, out=tmp_path / "audit", **TINY_AUDIT)
    name = next(c.name for c in audit.candidates if c.name != audit.scored)
    (run / "checkpoints" / f"{name.removeprefix('run/')}.safetensors").unlink()
    assert any(f"{name} is excluded" in note for note in ganbound.validate(audit, *few_pairs).notes)


def test_validate_notes_true_outputs_among_target_images(train_result, validate_result, pairs):
    assert not any("target images" in note for note in validate_result.notes)
    seen_pairs = draw_pairs(16, seed=2)
    inputs, truth = ([*new[:7], *seen[:3]] for new, seen in zip(pairs, seen_pairs, strict=True))
    note = ganbound.validate(train_result, inputs, truth).notes[0]
    assert "3 of the 10 true outputs are among the run's target images: 000007" in note


def test_contradiction_precedes_run_status_with_five_pairs(
    audit_result, pair_directories, pairs, tmp_path, capsys
):
    std = int(get_other_candidate_name(audit_result).removeprefix("="))
    truth = write_images(tmp_path / "truth", add_noise(add_noise(pairs[1], std), 2)[:5])
    result = ganbound.validate(audit_result, pair_directories[0], truth)
    assert result.pairs == 5 and get_agreement(result, "configurations").regret.low > 0.15
    result.status = "ambiguous"
    print_validation(result, tmp_path)
    stdout = capsys.readouterr().out
    assert stdout.startswith("The true pairs contradict the run") and "ambiguous: " in stdout
    write_validation_report(tmp_path, result, {result.images[0].image: ""})
    headings = re.findall("<h1>(.*)</h1>", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert headings[0] == "The true pairs contradict the run"
    assert headings[1].startswith("<code>ambiguous</code>")

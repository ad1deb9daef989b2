import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers.files import read_csv, snapshot_directory, write_images
from helpers.interruption import CallAfterSteps, send_sigint
from helpers.models import (
    IMAGE_SIZE,
    INPUTS,
    MODEL_OUTPUTS,
    SOURCE,
    TARGET,
    TRUE_OUTPUTS,
    audit_models,
    compute_true_error,
)

import ganbound
from ganbound import InputError
from ganbound.candidates.translations import TiledNetwork
from ganbound.formats.codec import decode_image
from ganbound.images.shapes import draw_pairs
from ganbound.training.trainer import Trainer

# For `train_result`, which has not seen them.
SHAPE_INPUTS, SHAPE_OUTPUTS = draw_pairs(40, seed=5)


@pytest.fixture(scope="module")
def audit_result(tmp_path_factory):
    return audit_models({"good": MODEL_OUTPUTS["good"]}, tmp_path_factory.mktemp("audit"))


def get_column(result, field="estimate"):
    return np.array([getattr(image, field) for image in result.images])


def test_score_writes_tables_and_heat_maps_at_input_size(train_result, tmp_path):
    inputs = write_images(tmp_path / "in", [SHAPE_INPUTS[0], np.tile(SHAPE_INPUTS[1], (1, 3, 1))])
    (inputs / "broken.png").touch()
    result = ganbound.score(train_result.run, inputs, out=(out := tmp_path / "out"))
    shapes = [decode_image(path).shape for path in result.heatmaps.values()]
    assert shapes == [(32, 32, 1), (32, 96, 1)]
    expected_names = {"result.json", "report.html", "candidates.csv", "images.csv", "heatmaps"}
    assert {path.name for path in out.iterdir()} - {"overlays"} == {*expected_names, "review.csv"}
    stored = json.loads((out / "result.json").read_text())
    assert (stored["best"], stored["files"]["inputs"]["skipped"]) == (train_result.best, 1)
    assert [float(row["estimate"]) for row in read_csv(out / "images.csv")] == [*get_column(result)]


def test_image_score_is_independent_of_other_images(train_result):
    batch_result, single_result = (ganbound.score(train_result, SHAPE_INPUTS[:n]) for n in (12, 1))
    for field in ("estimate", "bound", "mismatch"):
        expected = get_column(batch_result, field)[0]
        assert get_column(single_result, field)[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "status"), [("good", "ok"), ("dim", "ok"), ("dark", "no_admissible_candidate")]
)
def test_score_estimates_error_of_outputs(audit_result, name, status):
    result = ganbound.score(audit_result, INPUTS, outputs={name: MODEL_OUTPUTS[name]})
    assert (result.status, result.best) == (status, name if status == "ok" else None)
    true_error = compute_true_error(MODEL_OUTPUTS[name])
    assert 0.5 < result.estimate / true_error < 2
    assert result.bound > true_error


def test_score_reports_outputs_unrelated_to_inputs(audit_result):
    # The mean mismatch is reliable from about 24 pairs, and INPUTS has fewer.
    result = ganbound.score(audit_result, SOURCE, outputs={"shuffled": TARGET})
    assert (result.status, result.best) == ("no_admissible_candidate", None)
    assert "shuffled is unrelated to its input" in result.explanation


def test_score_estimates_single_output_without_selecting_it(audit_result):
    result = ganbound.score(audit_result, INPUTS[:1], outputs=MODEL_OUTPUTS["good"][:1])
    assert (result.status, result.best) == ("ok", None)
    assert "too few" in result.explanation
    assert result.estimate == pytest.approx(audit_result.images[0].estimate, rel=0.02)


def test_mismatch_and_estimate_detect_swapped_outputs(audit_result):
    outputs = np.concatenate([np.roll(TRUE_OUTPUTS[:4], 1, 0), TRUE_OUTPUTS[4:]])
    result = ganbound.score(audit_result, INPUTS, outputs=outputs)
    for field in ("mismatch", "estimate"):
        values = get_column(result, field)
        assert values[:4].min() > values[4:].max()


def test_heat_map_locates_invented_shape(audit_result):
    outputs = TRUE_OUTPUTS.copy()
    outputs[0, 4:10, 36:42] = 0
    heat_map = ganbound.score(audit_result, INPUTS, outputs=outputs).heatmaps["000000"]
    row, column = np.argwhere(heat_map == heat_map.max()).mean(0)
    assert 3 <= row <= 10
    assert 35 <= column <= 42


def test_masked_estimate_covers_only_masked_pixels(audit_result):
    outputs, mask = MODEL_OUTPUTS["good"].copy(), np.zeros((IMAGE_SIZE, IMAGE_SIZE), np.uint8)
    outputs[:, :, : IMAGE_SIZE // 2], mask[:, : IMAGE_SIZE // 2] = 1, 1
    result = ganbound.score(audit_result, INPUTS, outputs=outputs, mask=[mask] * len(INPUTS))
    assert result.in_mask.estimate > 1.4 * result.estimate


def test_score_flags_inputs_unlike_source(train_result):
    noise = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    result = ganbound.score(train_result, np.concatenate([noise, SHAPE_OUTPUTS[:2], SHAPE_INPUTS]))
    assert get_column(result, "unfamiliar")[:4].all()
    assert get_column(result, "unfamiliar")[4:].mean() < 0.1
    assert "unlike the source" in result.notes[0]


def test_curves_give_each_image_an_estimate_per_checkpoint(train_result):
    result = ganbound.score(train_result, SHAPE_INPUTS[:3], curves=True)
    names = result.curves.candidates
    assert names == [candidate.name for candidate in train_result.candidates]
    for image in result.images:
        curve = result.curves.estimates[image.image]
        assert len(set(curve)) == 4
        assert curve[names.index(train_result.best)] == pytest.approx(image.estimate)
        assert image.best_candidate == names[np.argmin(curve)]


def test_curves_translate_each_image_once_per_checkpoint(train_result):
    with mock.patch.object(
        TiledNetwork, "__call__", autospec=True, side_effect=TiledNetwork.__call__
    ) as spy:
        ganbound.score(train_result, SHAPE_INPUTS[:3])
        plain_call_count = spy.call_count
        spy.reset_mock()
        ganbound.score(train_result, SHAPE_INPUTS[:3], curves=True)
    assert spy.call_count - plain_call_count == 3 * (len(train_result.candidates) - 1)


def test_exact_pushes_one_witness_per_image_and_resumes(train_result, tmp_path):
    def score_exactly(**options):
        return ganbound.score(train_result, SHAPE_INPUTS[:2], exact=True, epochs=8, **options)

    expected = score_exactly(push=50.0)
    assert (get_column(expected) > 1.2 * get_column(score_exactly(push=0.0))).all()
    with mock.patch.object(Trainer, "run_step", autospec=True, side_effect=Trainer.run_step) as spy:
        with pytest.raises(KeyboardInterrupt):
            score_exactly(push=50.0, out=tmp_path, progress=CallAfterSteps(36, send_sigint))
        assert score_exactly(push=50.0, out=tmp_path).images == expected.images
    # No step is repeated: 8 epochs of 4 steps, and a quarter of that for each image.
    assert spy.call_count == 32 + 2 * 8
    assert not [*tmp_path.glob(".*")]


def test_exact_requires_image_sets_of_run(audit_result):
    def score_exactly(**image_sets):
        options = {"outputs": TRUE_OUTPUTS[:1], "exact": True, "epochs": 1}
        return ganbound.score(audit_result, INPUTS[:1], **options, **image_sets)

    with pytest.raises(InputError, match="--source and --target"):
        score_exactly()
    with pytest.raises(InputError, match="other target images"):
        score_exactly(source=SOURCE, target=TARGET[1:])


def test_exact_accepts_image_sets_of_format_1_run(source_images, target_images, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "data" / "format-1" / "run", tmp_path / "run")
    image_sets = {"source": source_images, "target": target_images}
    result = ganbound.score(run, source_images[:1], exact=True, epochs=1, **image_sets)
    # Algorithm 3, with the absolute loss.
    assert result.bound == result.estimate > 0


def test_score_rejects_output_directory_that_holds_other_data(
    train_result, image_directories, tmp_path
):
    inputs = write_images(tmp_path / "in", SHAPE_INPUTS[:8])
    outputs = write_images(tmp_path / "outputs", SHAPE_OUTPUTS[:8])
    run = shutil.copytree(train_result.run, tmp_path / "run")
    files = snapshot_directory(tmp_path)
    for out, message in [
        (outputs / "scores", "is inside the input directory"),
        (image_directories[1] / "scores", "is inside the input directory"),
        (run, "is not empty"),
    ]:
        with pytest.raises(InputError, match=message):
            ganbound.score(train_result, inputs, outputs=outputs, out=out)
    assert snapshot_directory(tmp_path) == files

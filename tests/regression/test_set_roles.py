"""Sets that were passed in the wrong role, or that are unusual in a way that is no fault."""

import tracemalloc

import numpy as np
import pytest
import torch
from helpers.candidates import write_visuals
from helpers.files import write_images
from helpers.models import (
    INPUTS,
    MODEL_OUTPUTS,
    SOURCE,
    TARGET,
    TRUE_OUTPUTS,
    add_noise,
    audit_models,
    blur_images,
    create_brightening_model,
    darken_images,
    draw_photos,
    to_uint8,
    write_task,
)
from helpers.settings import TINY_TRAINING
from PIL import Image

import ganbound
from ganbound.images.resizing import resize_pixels


def resize_images(images, side):
    return np.stack([resize_pixels(image, side, side) for image in images]).clip(0, 1)


@pytest.fixture(scope="module")
def audit_result(tmp_path_factory):
    models = {name: MODEL_OUTPUTS[name] for name in ("good", "dark")}
    return audit_models(models, tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(
    "degrade",
    [darken_images, lambda images: add_noise(images, 0.04, seed=0)],
    ids=["dark", "noisy"],
)
def test_audit_rejects_swapped_sets(degrade, tmp_path):
    source, inputs = degrade(draw_photos(32, seed=3)), degrade(TRUE_OUTPUTS)
    with pytest.raises(ganbound.InputError, match="swap the two"):
        audit_models({"true": TRUE_OUTPUTS}, tmp_path / "run", TARGET, source, inputs)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("common_count", [3, len(SOURCE)])
def test_audit_rejects_target_that_contains_source_images(common_count, tmp_path):
    source = write_images(tmp_path / "source", to_uint8(SOURCE))
    target = write_images(tmp_path / "target", to_uint8(np.r_[TARGET[:9], SOURCE[:common_count]]))
    with pytest.raises(ganbound.InputError, match=rf"{common_count} images of the target.*09\.png"):
        audit_models({"true": TRUE_OUTPUTS}, tmp_path / "run", source, target)


def test_audit_advises_swap_for_results_directory(tmp_path):
    roles = {"real_A": to_uint8(INPUTS), "fake_B": to_uint8(TRUE_OUTPUTS)}
    results = write_visuals(tmp_path / "results", "{index:02d}_{role}.png", **roles)
    sets = {"target": TARGET, "source": SOURCE}
    paths = [write_images(tmp_path / name, to_uint8(images)) for name, images in sets.items()]
    with pytest.raises(ganbound.InputError, match="swap SOURCE and TARGET"):
        audit_models([results], tmp_path / "run", *paths, inputs=None)


def test_audit_names_outputs_that_are_target_images(tmp_path):
    task = write_task(tmp_path)
    target = write_images(tmp_path / "leaky", to_uint8(np.r_[TARGET[:8], TRUE_OUTPUTS]))
    candidates = [task.truth, write_images(tmp_path / "good", to_uint8(MODEL_OUTPUTS["good"]))]
    result = audit_models(candidates, tmp_path / "run", task.source, target, task.inputs)
    assert "8 of 8 checked outputs are identical to target images" in result.candidate("truth").note
    assert not result.candidate("good").note


def test_train_rejects_target_that_is_copy_of_source(tmp_path):
    with pytest.raises(ganbound.InputError, match="also in the source"):
        ganbound.train(SOURCE, SOURCE[::-1].copy(), out=tmp_path / "run", **TINY_TRAINING)


def test_audit_accepts_blank_slices_in_both_sets(tmp_path):
    source, target = (np.r_[images, np.zeros_like(images[:3])] for images in (SOURCE, TARGET))
    assert audit_models({"good": MODEL_OUTPUTS["good"]}, tmp_path, source, target).best == "good"


def test_similar_frames_are_not_constant_unless_their_outputs_are(tmp_path):
    truth = add_noise(TRUE_OUTPUTS[:1].repeat(16, 0), 0.003, seed=0)
    for index, frame in enumerate(truth):
        frame[20:24, 2 * index : 2 * index + 4] = 0.9
    models = {"true": truth, "frozen": truth[:1].repeat(16, 0)}
    result = audit_models(models, tmp_path, inputs=darken_images(truth))
    assert [candidate.flaw for candidate in result.candidates] == [None, "constant"]


def test_frames_that_differ_only_by_noise_are_related_to_their_true_outputs(tmp_path):
    scene = TRUE_OUTPUTS[:1].repeat(16, 0)
    models = {"true": add_noise(scene, 0.003, seed=1)}
    result = audit_models(models, tmp_path, inputs=darken_images(scene))
    assert result.candidate("true").flaw is None
    assert result.candidate("true").mismatch < 0.1


def test_small_change_at_native_resolution_is_not_a_copy(tmp_path):
    source, inputs = (blur_images(images, 0.6) for images in (draw_photos(32, 3), TRUE_OUTPUTS))
    models = {"true": TRUE_OUTPUTS, "copy": inputs, "small copy": resize_images(inputs, 16)}
    result = audit_models(models, tmp_path, source, inputs=inputs, size=16)
    flaws = [candidate.flaw for candidate in result.candidates]
    assert (result.best, flaws) == ("true", [None, "a copy of its input", "a copy of its input"])


def test_low_resolution_outputs_lose_to_true_ones(tmp_path):
    models = {"small": resize_images(TRUE_OUTPUTS, 16), "true": TRUE_OUTPUTS}
    assert audit_models(models, tmp_path).best == "true"


def test_one_image_in_subdirectory_does_not_hide_unfamiliar_inputs(tmp_path):
    source = write_images(tmp_path / "source", to_uint8(SOURCE))
    (source / "other").mkdir()
    (source / "00.png").rename(source / "other" / "00.png")
    inputs = INPUTS.copy()
    inputs[0] = np.random.default_rng(0).random(inputs.shape[1:])
    result = audit_models({"true": TRUE_OUTPUTS}, tmp_path / "run", source, inputs=inputs)
    assert [image.unfamiliar for image in result.images] == [True] + [False] * 15


def test_audit_skips_corrupt_first_file_of_each_set(tmp_path):
    sets = {"source": SOURCE, "target": TARGET}
    paths = [write_images(tmp_path / name, to_uint8(images)) for name, images in sets.items()]
    for path in paths:
        (path / "00.png").write_bytes(b"not an image")
    result = audit_models({"good": MODEL_OUTPUTS["good"]}, tmp_path / "run", *paths)
    assert (result.best, result.files["target"].skipped) == ("good", 1)


def test_score_does_not_recommend_external_outputs(audit_result):
    result = ganbound.score(audit_result, INPUTS, outputs={"other": MODEL_OUTPUTS["dim"]})
    assert "Use " not in result.explanation
    assert "lowest" not in result.explanation
    assert result.estimate > audit_result.estimate


def test_score_evaluates_large_image_at_limited_size(audit_result, tmp_path, monkeypatch):
    monkeypatch.setattr("ganbound.evaluation.run_estimator._MAX_EVALUATED_PIXELS", 48**2)
    inputs, outputs = (resize_images(images[:1], 480) for images in (INPUTS, TRUE_OUTPUTS))
    result = ganbound.score(audit_result, inputs, outputs=outputs, out=tmp_path / "out")
    expected = ganbound.score(audit_result, INPUTS[:1], outputs=TRUE_OUTPUTS[:1])
    assert result.images[0].distance == pytest.approx(expected.images[0].distance, rel=0.15)
    [heat_map_path] = result.heatmaps.values()
    assert Image.open(heat_map_path).size == (480, 480)


def test_score_never_holds_large_input_and_output_together(audit_result, monkeypatch):
    monkeypatch.setattr("ganbound.evaluation.run_estimator._MAX_EVALUATED_PIXELS", 48**2)
    monkeypatch.setattr("ganbound.images.resizing._MAX_BAND_VALUE_COUNT", 2**14)
    side = 2000
    inputs, outputs = (resize_images(images[:1], side) for images in (INPUTS, TRUE_OUTPUTS))
    tracemalloc.start()
    try:
        ganbound.score(audit_result, inputs, outputs=outputs)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * side**2 * np.float32().itemsize


def test_false_color_counts_as_error_for_gray_target(tmp_path):
    # Both have the true luma.
    colored = TRUE_OUTPUTS + np.float32([0.14, -0.0985, 0.14])
    tinted = MODEL_OUTPUTS["good"] + np.float32([0.004, -0.002, 0])
    result = audit_models({"colored": colored.clip(0, 1), "tinted": tinted.clip(0, 1)}, tmp_path)
    assert (result.status, result.best) == ("ok", "tinted")
    assert result.candidate("colored").estimate > 1.5 * result.estimate


def test_false_color_of_model_counts_as_error(tmp_path):
    brighten, offsets = create_brightening_model(), torch.tensor([0.14, -0.0985, 0.14])
    models = {
        "colored": lambda images: (brighten(images) + offsets[:, None, None]).clip(0, 1),
        "dim": create_brightening_model(0.93),
    }
    assert audit_models(models, tmp_path).best == "dim"

"""Audits of generated models whose true errors are known. Only the encoder is not the default."""

import cv2
import numpy as np
import pytest
from helpers.models import (
    IMAGE_SIZE,
    INPUTS,
    MODEL_OUTPUTS,
    SOURCE,
    TARGET,
    TRUE_OUTPUTS,
    add_noise,
    audit_models,
    blur_images,
    compute_true_error,
    draw_photos,
)

from ganbound.images.shapes import draw_pairs

SHAPE_INPUTS, SHAPE_OUTPUTS = draw_pairs(16, seed=1)
SHAPE_TARGET = draw_pairs(16, seed=2)[1]


@pytest.fixture(scope="module")
def audit_result(tmp_path_factory):
    return audit_models(MODEL_OUTPUTS, tmp_path_factory.mktemp("audit"))


@pytest.fixture(scope="module")
def dark_model_result(tmp_path_factory):
    return audit_models({"dark": MODEL_OUTPUTS["dark"]}, tmp_path_factory.mktemp("audit"))


def test_audit_selects_best_model_without_training(audit_result):
    assert (audit_result.status, audit_result.tied_candidates) == ("ok", ["good"])
    assert (audit_result.best, audit_result.reason) == ("good", "clear_winner")
    assert [witness.steps for witness in audit_result.witnesses] == [0, 0]
    assert audit_result.baselines[0].estimate > 3 * audit_result.estimate


@pytest.mark.parametrize("name", MODEL_OUTPUTS)
def test_estimate_is_near_true_error_and_bound_covers_it(audit_result, name):
    candidate, true_error = audit_result.candidate(name), compute_true_error(MODEL_OUTPUTS[name])
    assert 0.4 < candidate.estimate / true_error < 2.5
    assert candidate.bound > true_error


def test_selection_is_independent_of_order_names_and_copies(audit_result, tmp_path):
    copies = {f"copy {seed}": add_noise(MODEL_OUTPUTS["dim"], 1 / 255, seed) for seed in range(8)}
    renamed = {name[::-1]: outputs for name, outputs in reversed(MODEL_OUTPUTS.items())}
    result = audit_models(copies | renamed | {"duplicate": MODEL_OUTPUTS["noisy"]}, tmp_path)
    assert (result.status, result.best) == ("ok", "doog")
    assert result.estimate == pytest.approx(audit_result.estimate, rel=0.15)


@pytest.mark.parametrize("worse_name", ["dim", "noisy", "blurred"])
def test_audit_selects_better_of_two_models(worse_name, tmp_path):
    result = audit_models({name: MODEL_OUTPUTS[name] for name in (worse_name, "good")}, tmp_path)
    assert (result.status, result.best) == ("ok", "good")


def test_single_admissible_model_gets_estimate_near_true_error(tmp_path):
    result = audit_models({"dim": MODEL_OUTPUTS["dim"]}, tmp_path)
    assert (result.status, result.best) == ("ok", "dim")
    assert 0.5 < result.estimate / compute_true_error(MODEL_OUTPUTS["dim"]) < 2


def test_single_inadmissible_model_gets_estimate_near_true_error(dark_model_result):
    assert (dark_model_result.status, dark_model_result.best) == ("no_admissible_candidate", None)
    estimate = dark_model_result.candidate("dark").estimate
    assert 0.5 < estimate / compute_true_error(MODEL_OUTPUTS["dark"]) < 2


def test_squared_loss_gives_squared_units(dark_model_result, tmp_path):
    squared_result = audit_models({"dark": MODEL_OUTPUTS["dark"]}, tmp_path, loss="l2")
    absolute_estimate = dark_model_result.candidate("dark").estimate
    assert 1 <= squared_result.candidate("dark").estimate / absolute_estimate**2 < 1.5


def test_audit_detects_error_common_to_all_epochs(tmp_path):
    epochs = {f"epoch_{n}": TRUE_OUTPUTS * gain for n, gain in enumerate([0.7, 0.85, 0.74, 0.78])}
    result = audit_models(epochs, tmp_path)
    assert (result.status, result.best) == ("ok", "epoch_1")
    assert 0.5 < result.estimate / compute_true_error(epochs["epoch_1"]) < 2


def test_nearly_equal_outputs_tie(tmp_path):
    copies = {str(seed): add_noise(MODEL_OUTPUTS["good"], 0.0005, seed) for seed in range(3)}
    result = audit_models(copies, tmp_path)
    assert (result.status, sorted(result.tied_candidates)) == ("ok", ["0", "1", "2"])


def test_audit_penalizes_checkerboard_that_downscaling_removes(tmp_path):
    signs = (-1) ** np.indices((IMAGE_SIZE, IMAGE_SIZE)).sum(0)[..., None]
    candidates = {"checkerboard": (TRUE_OUTPUTS + 0.05 * signs).clip(0, 1), "true": TRUE_OUTPUTS}
    result = audit_models(candidates, tmp_path, size=IMAGE_SIZE // 2)
    assert (result.status, result.best) == ("ok", "true")


def test_small_true_change_is_not_reported_as_copy(tmp_path):
    source, inputs = (blur_images(x, 0.5) for x in (draw_photos(32, seed=3), TRUE_OUTPUTS))
    result = audit_models({"copy": inputs, "true": TRUE_OUTPUTS}, tmp_path, source, TARGET, inputs)
    assert (result.status, result.best) == ("ok", "true")
    assert result.candidate("copy").flaw == "a copy of its input"


def test_audit_compares_outputs_at_target_resolution(tmp_path):
    source, inputs, small = (images[:, ::2, ::2] for images in (SOURCE, INPUTS, TRUE_OUTPUTS))
    result = audit_models({"small": small, "true": TRUE_OUTPUTS}, tmp_path, source, TARGET, inputs)
    assert (result.status, result.best) == ("ok", "true")


def test_audit_selects_true_outputs_among_injected_faults(tmp_path):
    median = np.broadcast_to(np.median(SHAPE_TARGET, 0), SHAPE_OUTPUTS.shape).astype(np.uint8)
    candidates = {
        "shuffled": np.roll(SHAPE_OUTPUTS, 1, 0),
        "mirrored": SHAPE_OUTPUTS[:, :, ::-1],
        "shifted": np.roll(SHAPE_OUTPUTS, 3, 2),
        "blurred": np.stack([cv2.blur(image, (5, 5)) for image in SHAPE_OUTPUTS]),
        "blended": SHAPE_OUTPUTS // 2 + median // 2,
        "inverted": 255 - SHAPE_OUTPUTS,
        "median": median,
        "input": SHAPE_INPUTS,
        "true": SHAPE_OUTPUTS,
    }
    result = audit_models(candidates, tmp_path, SHAPE_INPUTS, SHAPE_TARGET, inputs=None)
    assert (result.status, result.best) == ("ok", "true")
    flaws = [result.candidate(name).flaw for name in ("shuffled", "median", "input")]
    assert flaws == ["unrelated to its input", "constant", "a copy of its input"]


@pytest.mark.parametrize(("source_channels", "target_channels"), [(17, 17), (1, 3), (5, 2)])
def test_audit_ranks_any_channel_counts(source_channels, target_channels, tmp_path):
    def add_channels(images, channel_count):
        return list(images[:8] * np.linspace(1, 0.6, channel_count, dtype=np.float32))

    models = {name: add_channels(MODEL_OUTPUTS[name], target_channels) for name in ("dark", "good")}
    source, inputs = (add_channels(images, source_channels) for images in (SOURCE, INPUTS))
    result = audit_models(models, tmp_path, source, add_channels(TARGET, target_channels), inputs)
    assert (result.status, result.best) == ("ok", "good")
    # The unchanged input is a baseline only if its channels convert to the target's.
    assert len(result.baselines) == (0 if source_channels == 5 else 1)


def test_near_copy_does_not_bound_error(tmp_path):
    outputs = (SHAPE_OUTPUTS / 255).astype(np.float32)
    candidates = {"true": outputs, "copy": add_noise(outputs, 0.002, seed=0)}
    result = audit_models(candidates, tmp_path, SHAPE_INPUTS, SHAPE_TARGET, inputs=None)
    assert not any(witness.admissible for witness in result.witnesses)
    assert (result.status, result.candidate("true").admissible) == ("no_admissible_witness", True)

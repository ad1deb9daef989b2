"""What `train` learns and selects, at the default threshold."""

import pytest
import torch
from helpers.images import COLOR_TABLE_ERROR

import ganbound
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.images.shapes import SIDE, draw_pairs

IMAGE_COUNT = 24


def to_batch(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


@pytest.fixture(scope="module")
def demo_result(tmp_path_factory):
    return ganbound.demo(out=tmp_path_factory.mktemp("demo"), epochs=5, checkpoints=4)


@pytest.mark.slow
def test_demo_has_ok_status(demo_result):
    assert demo_result.status == "ok"
    # Rounding differs between PyTorch builds, and training amplifies that to as much as 0.1.
    min_discrepancy = min(candidate.discrepancy for candidate in demo_result.candidates)
    assert min_discrepancy < demo_result.settings["threshold"] - 0.1


@pytest.mark.slow
def test_demo_beats_constant_image_and_color_table(demo_result):
    assert demo_result.true_error < 0.6 * demo_result.constant_image_error
    assert demo_result.true_error < COLOR_TABLE_ERROR


@pytest.mark.slow
def test_demo_selects_checkpoint_with_small_regret(demo_result):
    true_errors = [candidate.true_error for candidate in demo_result.candidates]
    assert demo_result.true_error < 1.1 * min(true_errors) < max(true_errors)


@pytest.mark.slow
def test_demo_estimate_is_near_true_error(demo_result):
    assert 1 < demo_result.estimate / demo_result.true_error < 2.5


@pytest.mark.slow
def test_demo_bound_covers_true_error(demo_result):
    assert demo_result.true_error <= demo_result.bound


@pytest.mark.parametrize(
    ("related_contrasts", "expected_best"),
    [({"step-0000001": 0.7, "step-0000002": 0.9}, "step-0000002"), ({}, None)],
    ids=["last-unrelated", "all-unrelated"],
)
def test_train_never_selects_checkpoint_that_is_unrelated_to_its_input(
    related_contrasts, expected_best, tmp_path, monkeypatch
):
    """Checkpoints are replaced by lookup tables. The unrelated ones return real target images."""
    source_images, true_outputs = draw_pairs(IMAGE_COUNT, seed=1)
    target_images = draw_pairs(IMAGE_COUNT, seed=2)[1]
    inputs, load_mapping = to_batch(source_images).flatten(1), NetworkEvaluator.load_mapping

    def load_lookup_table(evaluator, path):
        if path.parent.name != "checkpoints":
            return load_mapping(evaluator, path)
        table = to_batch(target_images)
        if contrast := related_contrasts.get(path.stem):
            # Faded, so that these fit the target set worse than the unrelated ones.
            table = 0.5 + contrast * (to_batch(true_outputs) - 0.5)
        return lambda images: table[torch.cdist(images.flatten(1), inputs).argmin(1)]

    monkeypatch.setattr(NetworkEvaluator, "load_mapping", load_lookup_table)
    settings = {"size": SIDE, "width": 4, "batch_size": 8, "epochs": 1, "checkpoints": 3}
    result = ganbound.train(
        source_images, target_images, out=tmp_path, encoder="pixels", **settings
    )
    last = result.candidates[-1]
    assert (last.admissible, last.flaw) == (True, "unrelated to its input")
    assert last.discrepancy == min(candidate.discrepancy for candidate in result.candidates)
    assert result.best == expected_best

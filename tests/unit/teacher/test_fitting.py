import numpy as np
import pytest
from helpers.images import create_image_set
from scipy import ndimage

from ganbound import Progress
from ganbound.estimate.encoders import PixelEncoder
from ganbound.images.batches import Domains
from ganbound.images.shapes import SIDE, draw_pairs
from ganbound.teacher.fitting import fit_teacher_data
from ganbound.teacher.windows import WindowSample


def fit_teacher(source, target, task="auto", **arguments):
    with create_image_set(source, SIDE) as source_set, create_image_set(target, SIDE) as target_set:
        domains = Domains(source_set, target_set)
        return fit_teacher_data(domains, PixelEncoder(), {task}, False, Progress(), **arguments)


def draw_textures(seed):
    noise = np.random.default_rng(seed).normal(0, 1, (16, SIDE, SIDE, 3))
    return (128 + 250 * ndimage.gaussian_filter(noise, (0, 2, 2, 0))).clip(0, 255).astype(np.uint8)


def test_darkened_images_are_restored():
    tensors = fit_teacher(draw_textures(1) // 3, draw_textures(2))
    assert tensors["is_restoration"]
    assert "redrawing/palette" not in tensors


def test_shapes_are_redrawn_from_layouts_near_their_true_outputs():
    (source, truth), target = draw_pairs(32, seed=1), draw_pairs(32, seed=2)[1]
    tensors = fit_teacher(source, target)
    assert not tensors["is_restoration"]
    layouts = tensors["redrawing/source_layouts"].movedim(1, 3) / 255
    colors = (layouts @ tensors["redrawing/palette"]).numpy()
    expected = truth[tensors["redrawing/source_windows"][:, 0], ::2, ::2] / 255
    assert abs(colors - expected).mean() < 0.7 * abs(np.median(expected, 0) - expected).mean()


def test_time_limit_reduces_number_of_encoded_windows(source_images, target_images):
    tensors = fit_teacher(source_images, target_images, "redrawing", max_encoding_seconds=-1)
    names = "source_windows", "source_layouts", "target_windows", "target_layouts"
    assert {len(tensors[f"redrawing/{name}"]) for name in names} == {8}


@pytest.mark.parametrize("value", [0, 255])
def test_teacher_is_finite_for_blank_source_and_two_target_colors(value, target_images):
    blank = np.full_like(target_images, value)
    blank[0, 0, 0] = 128
    tensors = fit_teacher(blank, (target_images > 128).astype(np.uint8) * 255, "redrawing")
    assert [name for name, tensor in tensors.items() if not tensor.isfinite().all()] == []


def test_window_sample_takes_several_tiles_of_each_large_image():
    with create_image_set(np.random.default_rng(0).random((8, 16, 64), np.float32), 16) as images:
        sample = WindowSample.from_image_set(images, 20)
        assert [image.shape for image in sample.iterate_images()] == [(1, 1, 16, 16)] * 20


def test_window_sample_of_mixed_shapes_takes_each_small_image_once():
    rng = np.random.default_rng(0)
    arrays = [rng.random((16, width), np.float32) for width in (64, *[16] * 7)]
    with create_image_set(arrays, 16) as images:
        indices = WindowSample.from_image_set(images, 20).windows[:, 0]
    assert indices.bincount().tolist() == [4, *[1] * 7]

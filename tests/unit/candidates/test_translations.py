import numpy as np
import pytest
import torch
from helpers.candidates import RGB_DOMAIN

from ganbound.candidates.translations import (
    OUTPUT_NOT_FINITE,
    ModelInputSpec,
    TiledNetwork,
    WholeImageModel,
    wrap_model,
)
from ganbound.errors import CandidateError
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.settings import ImageSettings

IMAGE = np.random.default_rng(0).random((16, 16, 3), np.float32)


def run_model(function, is_signed=False):
    return WholeImageModel(function, ModelInputSpec(), RGB_DOMAIN, is_signed)("name", lambda: IMAGE)


@pytest.mark.parametrize(
    ("input_spec", "expected"),
    [
        (ModelInputSpec(), (101, 50)),
        (ModelInputSpec(shape=(8, 12)), (8, 12)),
        (ModelInputSpec(max_short_side=256), (101, 50)),
        (ModelInputSpec(max_short_side=10), (20, 10)),
        (ModelInputSpec(stride=16), (96, 48)),
        (ModelInputSpec(stride=256), (256, 256)),
    ],
)
def test_compute_input_shape_applies_limits_and_stride(input_spec, expected):
    assert input_spec.compute_input_shape(101, 50) == expected


def test_whole_image_model_converts_signed_range():
    np.testing.assert_allclose(run_model(torch.neg, is_signed=True), 1 - IMAGE, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda batch: batch * 255, "value_range='signed'"),
        (lambda batch: batch * torch.nan, OUTPUT_NOT_FINITE),
        (lambda batch: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_whole_image_model_skips_unusable_output(function, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        run_model(function)


def test_whole_image_model_rejects_unbatched_output():
    with pytest.raises(CandidateError, match="channels first"):
        run_model(lambda batch: batch[0])


def test_wrap_model_uses_evaluation_mode_and_restores_training_flags():
    module = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Identity().eval())
    batch = torch.ones(1, 3, 4, 4)
    assert torch.equal(wrap_model(module)(batch), batch)
    assert [layer.training for layer in module.modules()] == [True, True, False]


def test_tiled_network_converts_to_and_from_training_range():
    training_domain = RGB_DOMAIN.model_copy(update={"high": 510.0})
    network = TiledNetwork(
        lambda batch: batch + 0.1, ImageSettings(size=16), (training_domain,) * 2, (RGB_DOMAIN,) * 2
    )
    np.testing.assert_allclose(network("name", lambda: IMAGE / 2), IMAGE / 2 + 0.2, atol=1e-5)

"""Estimates on a GPU agree with those on the CPU."""

import pytest
from helpers.encoders import save_vision_model
from helpers.methods import skip_if_unavailable
from helpers.settings import TINY_AUDIT, TINY_SEARCH, TINY_TRAINING

import ganbound


@pytest.fixture(params=["cuda", "mps"])
def device(request):
    skip_if_unavailable(request.param)
    return request.param


def test_score_estimate_on_gpu_matches_cpu(device, train_result, image_directories):
    gpu_result, cpu_result = (
        ganbound.score(train_result, image_directories[0], device=name) for name in (device, "cpu")
    )
    assert gpu_result.estimate == pytest.approx(cpu_result.estimate, rel=0.01)


def test_train_estimate_on_gpu_matches_cpu(device, image_directories, tmp_path):
    gpu_result, cpu_result = (
        ganbound.train(*image_directories, out=tmp_path / name, device=name, **TINY_TRAINING)
        for name in (device, "cpu")
    )
    assert gpu_result.estimate == pytest.approx(cpu_result.estimate, rel=0.01)


def test_tune_estimate_on_gpu_matches_cpu(device, image_directories, tmp_path):
    settings = TINY_SEARCH | {"resource": 3, "workers": 2}
    gpu_result, cpu_result = (
        ganbound.tune(*image_directories, out=tmp_path / name, device=name, **settings)
        for name in (device, "cpu")
    )
    assert gpu_result.estimate == pytest.approx(cpu_result.estimate, rel=0.01)


@pytest.mark.parametrize("is_pretrained", [False, True], ids=["pixels", "pretrained"])
def test_audit_estimate_on_gpu_matches_cpu(
    device, is_pretrained, image_directories, true_outputs, tmp_path
):
    encoder = str(save_vision_model(tmp_path / "encoder")) if is_pretrained else "pixels"
    settings = TINY_AUDIT | {"encoder": encoder}
    gpu_result, cpu_result = (
        ganbound.audit(
            *image_directories, true_outputs, out=tmp_path / name, device=name, **settings
        )
        for name in (device, "cpu")
    )
    assert gpu_result.estimate == pytest.approx(cpu_result.estimate, rel=0.01)

import pytest
import torch
from torch.nn import functional

from ganbound.methods.degradation import compute_power_ratios, degrade_crops


def draw_crops(seed, blur_size):
    noise = torch.rand(64, 3, 24, 24, generator=torch.Generator().manual_seed(seed))
    return functional.avg_pool2d(
        functional.pad(noise, [blur_size // 2] * 4, "circular"), blur_size, 1
    )


def compute_roughness(crops):
    return float(crops.diff().abs().mean())


@pytest.mark.parametrize(("source_blur", "target_blur"), [(1, 3), (3, 1)], ids=["noise", "blur"])
def test_degrade_crops_gives_targets_the_roughness_of_the_source(source_blur, target_blur):
    source, target = draw_crops(0, source_blur), draw_crops(1, target_blur)
    degraded = degrade_crops(target, source, compute_power_ratios(source, target))
    assert compute_roughness(degraded) == pytest.approx(compute_roughness(source), rel=0.15)
    assert torch.corrcoef(torch.stack([degraded.flatten(), target.flatten()]))[0, 1] > 0.2


def test_degrade_crops_changes_nothing_if_spectra_are_equal():
    target = draw_crops(0, 3)
    degraded = degrade_crops(target, draw_crops(1, 3), compute_power_ratios(target, target))
    torch.testing.assert_close(degraded, target)

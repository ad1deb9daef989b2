import pytest
import torch
from torchmetrics.functional.image import structural_similarity_index_measure

from ganbound.metrics.image_quality import MAX_PSNR, compute_psnr, compute_ssim


def test_compute_psnr_is_finite_for_exact_output():
    truth = torch.zeros(2, 1, 4, 4)
    outputs = truth + torch.tensor([0.1, 0])[:, None, None, None]
    assert compute_psnr(outputs, truth).tolist() == pytest.approx([20, MAX_PSNR])


@pytest.mark.parametrize("height", [6, 33])
def test_compute_ssim_equals_torchmetrics(height):
    truth, noise = torch.rand(2, 2, 3, height, 12, generator=torch.Generator().manual_seed(0))
    outputs = (truth + noise) / 2
    expected = structural_similarity_index_measure(outputs, truth, data_range=1.0, reduction="none")
    assert compute_ssim(outputs, truth).tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_compute_ssim_is_nan_for_image_smaller_than_window():
    assert compute_ssim(torch.zeros(1, 1, 5, 20), torch.zeros(1, 1, 5, 20)).isnan().all()

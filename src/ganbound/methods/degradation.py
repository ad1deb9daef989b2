"""Degrades target crops until their power spectrum is that of the source set."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_POWER_FLOOR = 1e-4


def compute_power_ratios(source_crops: Tensor, target_crops: Tensor) -> Tensor:
    """Return (C, S, S / 2 + 1) for two samples (N, C, S, S) that have the same tones."""
    ratios = _compute_power_spectrum(source_crops) / _compute_power_spectrum(target_crops)
    ratios[:, 0, 0] = 1
    return ratios[..., : ratios.shape[2] // 2 + 1]


def degrade_crops(target_crops: Tensor, source_crops: Tensor, power_ratios: Tensor) -> Tensor:
    """Attenuate the frequencies that the source set lacks, and add those that it has in excess.

    The excess comes from the unrelated `source_crops`, so it is real noise, rain or speckle.
    """
    basis = _create_channel_basis(target_crops.shape[1]).to(target_crops.device)
    target, source = (
        torch.fft.rfft2(_mix_channels(basis, crops)) for crops in (target_crops, source_crops)
    )
    spectrum = target * power_ratios.clamp(max=1).sqrt()
    spectrum += source * (1 - 1 / power_ratios).clamp(min=0).sqrt()
    return _mix_channels(basis.T, torch.fft.irfft2(spectrum, target_crops.shape[2:])).clamp(0, 1)


def _compute_power_spectrum(crops: Tensor) -> Tensor:
    window = torch.hann_window(crops.shape[2])
    centered = crops - crops.mean((2, 3), keepdim=True)
    mixed = _mix_channels(_create_channel_basis(crops.shape[1]), centered)
    power = torch.fft.fft2(mixed * window[:, None] * window).abs().square().mean(0)
    smoothed = functional.avg_pool2d(functional.pad(power[None], [1] * 4, "circular"), 3, 1)
    return smoothed[0] + _POWER_FLOOR


def _create_channel_basis(channel_count: int) -> Tensor:
    """The orthonormal cosine basis, which separates brightness from colour."""
    indices = torch.arange(channel_count)
    basis = (indices[:, None] * (indices + 0.5) * math.pi / channel_count).cos()
    return functional.normalize(basis, dim=1)


def _mix_channels(matrix: Tensor, images: Tensor) -> Tensor:
    return torch.einsum("ij,njhw->nihw", matrix, images)

"""PSNR and SSIM of outputs against their true outputs, both (N, C, H, W) in 0..1, on the CPU."""

from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

# In decibels. An exact output would make a mean over images infinite.
MAX_PSNR = 100.0

# The Gaussian window and the constants of Wang et al. (2004).
_SSIM_RADIUS, _SSIM_SIGMA = 5, 1.5
_SSIM_C1, _SSIM_C2 = 0.01**2, 0.03**2


def compute_psnr(outputs: Tensor, true_outputs: Tensor) -> Tensor:
    """Return each image's peak signal-to-noise ratio (N,) in decibels, at most MAX_PSNR."""
    return (-10 * (outputs - true_outputs).square().mean((1, 2, 3)).log10()).clamp(max=MAX_PSNR)


def compute_ssim(outputs: Tensor, true_outputs: Tensor) -> Tensor:
    """Return each image's structural similarity (N,); NaN if it is too small for the window."""
    if min(outputs.shape[2:]) <= _SSIM_RADIUS:
        return torch.full((len(outputs),), torch.nan)
    planes = (images.flatten(0, 1).numpy() for images in (outputs, true_outputs))
    return torch.tensor([*map(_compute_plane_ssim, *planes)]).view(len(outputs), -1).mean(1)


def _compute_plane_ssim(x: np.ndarray, y: np.ndarray) -> float:
    """Equals torchmetrics' value. OpenCV's separable filter is several times faster."""
    blur = partial(cv2.GaussianBlur, ksize=(2 * _SSIM_RADIUS + 1,) * 2, sigmaX=_SSIM_SIGMA)
    mean_x, mean_y = blur(x), blur(y)
    mean_product, mean_gap = mean_x * mean_y, (mean_x - mean_y) ** 2
    # Twice the covariance; with the variance of x - y, it gives the sum of both variances.
    structure = 2 * (blur(x * y) - mean_product) + _SSIM_C2
    luminance = 2 * mean_product + _SSIM_C1
    denominator = (luminance + mean_gap) * (structure + blur((x - y) ** 2) - mean_gap)
    return float((luminance * structure / denominator).mean())

"""The least change that gives images another set's tones and patch covariance."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from ganbound.estimate.sampling import PATCH_SIZE, get_patch_centres
from ganbound.estimate.tone_curve import apply_tone_curve, compute_tone_quantiles, fit_tone_curve

# Added to the variances. It limits the gain at frequencies that the images lack.
_VARIANCE_FLOOR = (1 / 255) ** 2


@dataclass(frozen=True)
class PatchMoments:
    # (C, Q).
    tone_quantiles: Tensor
    # Of flattened patches: (PATCH_SIZE² C, PATCH_SIZE² C).
    covariance: Tensor

    @classmethod
    def from_patches(cls, patches: Tensor) -> Self:
        """`patches` is (N, P, PATCH_SIZE², C)."""
        return cls(compute_tone_quantiles(get_patch_centres(patches)), _compute_covariance(patches))

    def apply_shift(self, before: Self, after: Self) -> "PatchMoments":
        """Return these moments, changed in the way that `after` differs from `before`."""
        matrix = _fit_gaussian_transport(before.covariance, after.covariance)
        tone_quantiles = self.tone_quantiles + after.tone_quantiles - before.tone_quantiles
        return PatchMoments(tone_quantiles, matrix @ self.covariance @ matrix)

    def interpolate_moments(self, other: "PatchMoments", fraction: float) -> "PatchMoments":
        return PatchMoments(
            self.tone_quantiles.lerp(other.tone_quantiles, fraction),
            self.covariance.lerp(other.covariance, fraction),
        )


@dataclass(frozen=True)
class PatchTransport:
    """A tone curve, a linear filter, and a second tone curve that restores the histogram."""

    input_curve: Tensor
    # From a flattened patch to its centre pixel: (PATCH_SIZE² C, C) and (C,).
    weights: Tensor
    bias: Tensor
    output_curve: Tensor

    @classmethod
    def fit(cls, patches: Tensor, target: PatchMoments) -> tuple[Self, Tensor]:
        """Fit to `patches` (N, P, PATCH_SIZE², C). Also return their mapped centres (N, P, C)."""
        tone_quantiles = compute_tone_quantiles(get_patch_centres(patches))
        input_curve = fit_tone_curve(tone_quantiles, target.tone_quantiles)
        matched = apply_tone_curve(input_curve, patches)
        matrix = _fit_gaussian_transport(_compute_covariance(matched), target.covariance)
        weights = get_patch_centres(matrix.float().unflatten(1, patches.shape[2:]))
        filtered = matched.flatten(2) @ weights
        bias = target.tone_quantiles.mean(1) - filtered.mean((0, 1))
        filtered += bias
        output_curve = fit_tone_curve(compute_tone_quantiles(filtered), target.tone_quantiles)
        transport = cls(input_curve, weights, bias, output_curve)
        return transport, apply_tone_curve(output_curve, filtered)

    def map_image(self, image: Tensor) -> Tensor:
        """Map `image` (C, H, W) in 0..1."""
        matched = apply_tone_curve(self.input_curve, image.movedim(0, 2)).movedim(2, 0)
        padded = functional.pad(matched[None], [PATCH_SIZE // 2] * 4, "replicate")
        kernel = self.weights.unflatten(0, (PATCH_SIZE, PATCH_SIZE, -1)).permute(3, 2, 0, 1)
        filtered = functional.conv2d(padded, kernel, self.bias)[0]
        return apply_tone_curve(self.output_curve, filtered.movedim(0, 2)).movedim(2, 0)


def _compute_covariance(patches: Tensor) -> Tensor:
    mean = patches.mean((0, 1)).flatten()
    total = torch.zeros(len(mean), len(mean), dtype=torch.float64)
    # Summed per image in double precision: the smallest eigenvalues are near float32's rounding.
    for image_patches in patches:
        rows = image_patches.flatten(1) - mean
        total += rows.T @ rows
    return total / patches.shape[:2].numel() + _VARIANCE_FLOOR * torch.eye(len(mean))


def _fit_gaussian_transport(source_covariance: Tensor, target_covariance: Tensor) -> Tensor:
    """Return the symmetric matrix of the optimal transport between two centred Gaussians."""
    root, inverse_root = (_compute_matrix_power(source_covariance, p) for p in (0.5, -0.5))
    return inverse_root @ _compute_matrix_power(root @ target_covariance @ root, 0.5) @ inverse_root


def _compute_matrix_power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp(min=_VARIANCE_FLOOR**2) ** exponent @ vectors.T

"""The discrepancy between outputs and the target set: a sliced Wasserstein distance on patches."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_SCALE_COUNT = 3
_PATCH_SIZE = 5
_COLOR_FILTER_COUNT = 8
_TEXTURE_FILTER_COUNT = 24
_QUANTILE_COUNT = 64
# Approximate. More patches cost time and hardly change the result.
_PATCHES_PER_SCALE = 40_000
_SPLIT_COUNT = 4


@dataclass(frozen=True)
class Discrepancy:
    """A distance that is 0 for another sample of the target, and 1 for the best constant image.

    Both anchors are measured on the target set, so one threshold suits all data. The fields are
    statistics of that set and contain none of its images. Their names are stored in runs.
    """

    # The number of target images.
    count: Tensor
    # The target's signature (F, Q), or a stack of alternatives, of which the nearest is used.
    reference: Tensor
    # The weight (F,) of each filter.
    weights: Tensor
    # The mean raw distance between random halves of the target set.
    between_halves: Tensor
    # The raw distance of the median target image.
    constant: Tensor

    @classmethod
    def from_target(cls, target: Tensor) -> Self:
        """Measure the statistics of `target` (N, C, H, W), in 0..1 and on the CPU."""
        responses = _compute_filter_responses(target)
        reference = _compute_quantiles(responses)
        # Give each filter equal influence, however weak its response to the target.
        deviations = (reference - reference.quantile(0.5, 1, keepdim=True)).abs().mean(1)
        weights = 1 / deviations.clamp(min=0.1 * deviations.mean() + 1e-6)
        rng = np.random.default_rng(0)
        split_distances = []
        for _ in range(_SPLIT_COUNT):
            first_signature, second_signature = (
                _compute_quantiles([response[indices] for response in responses])
                for indices in torch.from_numpy(rng.permutation(len(target))).chunk(2)
            )
            split_distances.append(_compute_distance(first_signature, second_signature, weights))
        median_signature = compute_signature(target.median(0, keepdim=True).values)
        return cls(
            count=torch.tensor(len(target)),
            reference=reference,
            weights=weights,
            between_halves=torch.stack(split_distances).mean(),
            constant=_compute_distance(median_signature, reference, weights),
        )

    def __call__(self, outputs: Tensor) -> float:
        """Return the discrepancy of `outputs` (N, C, H, W): at least 0, or NaN if not finite."""
        if not outputs.sum().isfinite():
            return math.nan
        signature = compute_signature(outputs)
        raw_distance = float(_compute_distance(signature, self.reference, self.weights))
        # Sampling noise scales with sqrt(1/n + 1/m), and each half has count / 2 images.
        noise_scale = math.sqrt((1 + int(self.count) / len(outputs)) / 4)
        constant_distance = float(self.constant)
        # A tiny set's halves can differ as much as a constant image; keep admissibility strict.
        noise_floor = min(float(self.between_halves) * noise_scale, constant_distance / 2)
        return max(0.0, (raw_distance - noise_floor) / max(constant_distance - noise_floor, 1e-6))


def compute_signature(images: Tensor) -> Tensor:
    """Return the quantiles (F, Q) of each filter's responses to `images` (N, C, H, W)."""
    return _compute_quantiles(_compute_filter_responses(images))


def _compute_distance(signature: Tensor, reference: Tensor, weights: Tensor) -> Tensor:
    return ((signature - reference).abs().mean(-1) * weights).mean(-1).min()


def _compute_filter_responses(images: Tensor) -> list[Tensor]:
    responses = []
    for scale, filters in enumerate(_create_filters(images.shape[1], min(images.shape[2:]))):
        if scale:
            images = functional.avg_pool2d(images, 2)
        # An odd stride samples every phase of a generator's 2x2 checkerboard artifact.
        stride = int(math.sqrt(images[:, 0].numel() / _PATCHES_PER_SCALE)) | 1
        responses.append(functional.conv2d(images, filters, stride=stride))
    return responses


@cache
def _create_filters(channels: int, image_size: int) -> list[Tensor]:
    """Return random filters for each scale that fits: constant for color, zero-mean for texture."""
    rng = torch.Generator().manual_seed(0)
    filters_by_scale = []
    for scale in range(min(_SCALE_COUNT, image_size.bit_length())):
        patch_size = min(_PATCH_SIZE, image_size >> scale)
        filters = torch.randn(_COLOR_FILTER_COUNT, channels, 1, 1, generator=rng)
        filters = filters.repeat(1, 1, patch_size, patch_size) / patch_size
        if patch_size > 1:
            shape = _TEXTURE_FILTER_COUNT, channels, patch_size, patch_size
            texture_filters = torch.randn(shape, generator=rng)
            texture_filters -= texture_filters.mean((2, 3), keepdim=True)
            filters = torch.cat([filters, texture_filters])
        filters_by_scale.append(filters / patch_size)
    return filters_by_scale


def _compute_quantiles(responses: list[Tensor]) -> Tensor:
    """Return one row of quantiles per filter, over all scales."""
    levels = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    quantiles = []
    for response in responses:
        # NumPy sorts several times faster than PyTorch here.
        sorted_values = np.sort(response.transpose(0, 1).flatten(1).contiguous().numpy())
        quantiles.append(sorted_values[:, (levels * sorted_values.shape[1]).astype(int)])
    return torch.from_numpy(np.concatenate(quantiles))

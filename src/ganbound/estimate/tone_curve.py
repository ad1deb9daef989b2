"""Histogram matching: the optimal transport between two distributions of one channel."""

import numpy as np
import torch
from torch import Tensor

from ganbound.estimate.sampling import compute_quantiles
from ganbound.nets.tone_map import TONE_TABLE_SIZE

_QUANTILE_COUNT = 256
# Keeps the temporary tensors small.
_CHUNK_ROWS = 2**16


def compute_tone_quantiles(pixels: Tensor) -> Tensor:
    """Return each channel's quantiles (C, Q) of `pixels` (..., C)."""
    return compute_quantiles(pixels.flatten(0, -2).T.float(), _QUANTILE_COUNT)


def fit_tone_curve(source_quantiles: Tensor, target_quantiles: Tensor) -> Tensor:
    """Return the lookup table (C, size) over 0..1 that maps one set of quantiles to the other."""
    grid, tables = np.linspace(0, 1, TONE_TABLE_SIZE), []
    for source, target in zip(source_quantiles.numpy(), target_quantiles.numpy(), strict=True):
        # A value that spans several quantiles, such as a black background, maps to their mean.
        knots, indices = np.unique(source, return_inverse=True)
        tables.append(np.interp(grid, knots, np.bincount(indices, target) / np.bincount(indices)))
    return torch.from_numpy(np.stack(tables)).float()


def apply_tone_curve(table: Tensor, pixels: Tensor) -> Tensor:
    """Map `pixels` (..., C), clipped to 0..1, through `table`."""
    rows, offsets = pixels.flatten(0, -2), torch.arange(len(table)) * TONE_TABLE_SIZE
    mapped = torch.empty(rows.shape)
    for chunk, output in zip(rows.split(_CHUNK_ROWS), mapped.split(_CHUNK_ROWS), strict=True):
        indices = chunk.float().clamp(0, 1).mul_(TONE_TABLE_SIZE - 1).round_().add_(offsets).int()
        torch.index_select(table.flatten(), 0, indices.flatten(), out=output.view(-1))
    return mapped.view(pixels.shape)

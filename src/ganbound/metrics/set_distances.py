"""Distances between two sets of feature vectors, (N, D) and (M, D)."""

from collections.abc import Callable

import torch
from torch import Tensor

# The number of rows of a kernel or distance matrix that are in memory at once.
BLOCK_SIZE = 1024

_MAX_BANDWIDTH_ROWS = 1000

# Maps (N, D) and (M, D) to (N, M).
type Kernel = Callable[[Tensor, Tensor], Tensor]


def compute_frechet_distance(first: Tensor, second: Tensor) -> float:
    """Return the squared 2-Wasserstein distance between Gaussians fitted to the sets."""
    first, second = first.double(), second.double()
    # With covariances A'A and B'B, the trace of their product's root is the nuclear norm of AB'.
    # This avoids the root of a singular matrix, so it also holds for fewer rows than columns.
    first_factor, second_factor = (
        torch.linalg.qr((rows - rows.mean(0)) / (len(rows) - 1) ** 0.5, mode="r").R
        for rows in (first, second)
    )
    nuclear_norm = torch.linalg.svdvals(first_factor @ second_factor.T).sum()
    covariance_term = first_factor.square().sum() + second_factor.square().sum() - 2 * nuclear_norm
    mean_term = (first.mean(0) - second.mean(0)).square().sum()
    return max(0.0, float(mean_term + covariance_term))


def compute_kid(first: Tensor, second: Tensor) -> float:
    """Return KID (Bińkowski et al. 2018): the squared MMD with a cubic polynomial kernel."""
    return compute_squared_mmd(first, second, _compute_cubic_kernel)


def _compute_cubic_kernel(first: Tensor, second: Tensor) -> Tensor:
    return (first @ second.T).div_(first.shape[1]).add_(1).pow_(3)


def build_gaussian_kernel(features: Tensor) -> Kernel:
    """Return an RBF kernel whose bandwidth is the median distance between distinct rows."""
    subsample = features[:: 1 + (len(features) - 1) // _MAX_BANDWIDTH_ROWS].double()
    distances = torch.cdist(subsample, subsample)
    nonzero_distances = distances[distances > 1e-4 * distances.max()]
    bandwidth = float(nonzero_distances.median()) if len(nonzero_distances) else 1.0
    return lambda first, second: torch.cdist(first, second).square_().div_(-2 * bandwidth**2).exp_()


def compute_squared_mmd(first: Tensor, second: Tensor, kernel: Kernel) -> float:
    """Return the unbiased estimate (Gretton et al. 2012), which can be slightly negative."""
    first, second = first.double(), second.double()
    cross_sum = sum(float(kernel(block, second).sum()) for block in first.split(BLOCK_SIZE))
    return (
        _compute_off_diagonal_mean(first, kernel)
        + _compute_off_diagonal_mean(second, kernel)
        - 2 * cross_sum / (len(first) * len(second))
    )


def _compute_off_diagonal_mean(features: Tensor, kernel: Kernel) -> float:
    total = 0.0
    for start in range(0, len(features), BLOCK_SIZE):
        block = kernel(features[start : start + BLOCK_SIZE], features)
        total += float(block.sum() - block.diagonal(start).sum())
    return total / (len(features) * (len(features) - 1))

"""Sliced Wasserstein distances to the target set, computed from per-image quantiles."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ganbound.estimate.sampling import compute_quantiles

_QUANTILE_COUNT = 32
_NOISE_IMAGE_COUNT, _NOISE_DRAW_COUNT = 32, 16


@dataclass(frozen=True)
class SlicedDistribution:
    """The target set's distribution along F fixed directions in a space of D dimensions."""

    # (D, F).
    directions: Tensor
    # Both (F, Q).
    target_quantiles: Tensor
    source_quantiles: Tensor
    # The distance that a random sample of `_NOISE_IMAGE_COUNT` target images has.
    sampling_noise: Tensor

    @classmethod
    def fit(cls, directions: Tensor, source: Tensor, target: Tensor) -> Self:
        """`source` and `target` are (N, M, D), with M vectors per image."""
        source, target = (
            _compute_projected_quantiles(vectors, directions) for vectors in (source, target)
        )
        quantiles = _pool_quantiles(target)
        draws = np.random.default_rng(0).integers(
            len(target), size=(_NOISE_DRAW_COUNT, _NOISE_IMAGE_COUNT)
        )
        noise = torch.stack([_pool_quantiles(target[draw.tolist()]) - quantiles for draw in draws])
        return cls(directions, quantiles, _pool_quantiles(source), noise.abs().mean())

    def project_vectors(self, vectors: Tensor) -> Tensor:
        """Reduce `vectors` (N, M, D) to each image's quantiles (N, F, Q)."""
        return _compute_projected_quantiles(vectors, self.directions)

    def compute_distance(self, outputs: Tensor, inputs: Tensor | None = None) -> float:
        """Return the distance of `outputs`, a result of `project_vectors`, to the target set.

        A few inputs differ in content from the source set, and so do their true outputs from
        the target set. Given the projected `inputs`, the target is shifted by that difference,
        times the slope with which outputs follow inputs (a regression estimator).
        """
        expected = self.target_quantiles
        if inputs is not None:
            centred = inputs - inputs.mean(0)
            slope = ((outputs * centred).sum() / (centred.square().sum() + 1e-9)).clamp(0, 1)
            expected = expected + slope * (_pool_quantiles(inputs) - self.source_quantiles)
        return float((_pool_quantiles(outputs) - expected).abs().mean())


def draw_directions(*shape: int, zero_mean: bool = False) -> Tensor:
    """Return seeded unit vectors (prod(shape[:-1]), shape[-1]), zero-mean along the first axis."""
    # NumPy's generator gives the same numbers on every platform.
    directions = torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))
    if zero_mean:
        directions -= directions.mean(0)
    return functional.normalize(directions.flatten(0, -2), dim=0)


def _compute_projected_quantiles(vectors: Tensor, directions: Tensor) -> Tensor:
    return compute_quantiles(directions.T @ vectors.mT, min(_QUANTILE_COUNT, vectors.shape[1]))


def _pool_quantiles(quantiles: Tensor) -> Tensor:
    return compute_quantiles(quantiles.transpose(0, 1).flatten(1), _QUANTILE_COUNT)

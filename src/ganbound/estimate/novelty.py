"""Whether an input is like the source images. The references are valid only for those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from ganbound.images.groups import assign_folds, get_fold
from ganbound.metrics.grid_features import compute_edge_strengths, downsample_by_two

_TONE_QUANTILES = torch.tensor([0.02, 0.25, 0.5, 0.75, 0.98])
_RIDGE = 0.005
# A novelty of 1 is this multiple of this quantile of the held-out source images' distances.
_LIMIT_FACTOR, _LIMIT_QUANTILE = 1.3, 0.98


def extract_novelty_features(thumbnails: Tensor) -> Tensor:
    """Return the tones, colours, layout and texture (N, F) of `thumbnails` (N, C, S, S)."""
    pyramid = [thumbnails.contiguous()]
    for _ in range(3):
        pyramid.append(downsample_by_two(pyramid[-1]))
    cells = pyramid[2]
    grey = cells.mean(1, keepdim=True)
    tones = [
        grey.flatten(1).quantile(_TONE_QUANTILES, 1).T,
        functional.adaptive_avg_pool2d(grey, 3).flatten(1),
        (cells - grey).mean((2, 3)),
    ]
    magnitudes = [grey.std((2, 3)), (cells - grey).std((2, 3))]
    magnitudes += [compute_edge_strengths(level, 1).flatten(1) for level in pyramid]
    return torch.cat([*tones, (torch.cat(magnitudes, 1) + 0.002).log() / 4], 1)


@dataclass(frozen=True)
class NoveltyDetector:
    """The Mahalanobis distance to the source images' features."""

    mean: Tensor
    whitening: Tensor

    @classmethod
    def fit(cls, names: Sequence[str], features: Tensor) -> Self:
        """`names` assign the rows of `features` (N, F) to cross-validation folds."""
        fold_by_group = assign_folds(names)
        folds = torch.tensor([get_fold(name, fold_by_group) for name in names])
        held_out_distances = [
            cls._fit_gaussian(features[folds != fold]).compute_novelty(features[folds == fold])
            for fold in folds.unique()
        ]
        limit = _LIMIT_FACTOR * torch.cat(held_out_distances).quantile(_LIMIT_QUANTILE) + 1e-6
        gaussian = cls._fit_gaussian(features)
        return cls(gaussian.mean, gaussian.whitening / limit)

    @classmethod
    def _fit_gaussian(cls, features: Tensor) -> Self:
        centred = (features - features.mean(0)).double()
        covariance = centred.T @ centred / len(features)
        variances = covariance.diagonal()
        ridge = _RIDGE * (variances + 0.1 * variances.mean()) + 1e-8
        whitening = torch.linalg.inv(torch.linalg.cholesky(covariance + ridge.diag()))
        return cls(features.mean(0), whitening.float())

    def compute_novelty(self, features: Tensor) -> Tensor:
        """Return (N,). Above 1, an input is unlike the source images."""
        return ((features - self.mean) @ self.whitening.T).norm(dim=1)

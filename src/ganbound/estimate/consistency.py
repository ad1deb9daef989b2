"""How well a candidate's outputs follow from their inputs, by a linear model of its own pairs.

By the paper's Simplicity Principle, what a simple mapping cannot reproduce is suspect. The model
is canonical correlation analysis (CCA) between the grid features of inputs and outputs. It has
a closed form, so every candidate can have one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from ganbound.images.groups import FOLD_COUNT, assign_folds, get_fold

MIN_PAIR_COUNT = 4

_COMPONENT_COUNT = 8
_RIDGE = 0.01
# The similarity at which the mismatch is one half. Unrelated images scatter by 0.02 around 0.
_HALF_MISMATCH_SIMILARITY = 0.1
# Centring goes from none to full as this fraction of the inputs' energy differs among them.
# The benchmark's sets have over 0.9, and noisy frames of one scene under 0.45.
_CENTRING_RANGE = 0.5, 0.75


@dataclass(frozen=True)
class CcaConsistencyModel:
    """Each fold's axes are fitted on the other folds; the last axes, for new images, on all."""

    # By group name.
    folds: dict[str, int]
    input_mean: Tensor
    output_mean: Tensor
    input_axes: Tensor
    output_axes: Tensor

    @classmethod
    def fit(
        cls, names: Sequence[str], input_features: Tensor, output_features: Tensor
    ) -> tuple[Self, Tensor]:
        """Fit cross-validated CCA to `input_features` and `output_features` (N, C, G, G).

        Return the model and the mismatch scores (N,).
        """
        folds = assign_folds(names)
        centring = _compute_centring_factor(input_features)
        means = centring * input_features.mean(0), centring * output_features.mean(0)
        centred = torch.cat([input_features, output_features], 1).sub_(torch.cat(means)).flatten(2)
        products = (centred @ centred.mT).double() / centred[:, 0].numel()
        fold_sums = products.new_zeros(FOLD_COUNT + 1, *products.shape[1:])
        fold_sums.index_add_(0, torch.tensor([get_fold(name, folds) for name in names]), products)
        axes = _fit_canonical_axes(fold_sums.sum(0) - fold_sums, input_features.shape[1])
        model = cls(folds, *means, *axes)
        return model, model.compute_mismatch(names, input_features, output_features)

    def compute_mismatch(
        self, names: Sequence[str], input_features: Tensor, output_features: Tensor
    ) -> Tensor:
        """Return (N,), from 0 to 1: how little each output has to do with its input."""
        return _compute_mismatch(*self._project_pairs(names, input_features, output_features))

    def _project_pairs(
        self, names: Sequence[str], input_features: Tensor, output_features: Tensor
    ) -> tuple[Tensor, Tensor]:
        folds = [get_fold(name, self.folds) for name in names]

        def project_features(features: Tensor, mean: Tensor, axes: Tensor) -> Tensor:
            return (axes[folds] @ (features - mean).flatten(2)).unflatten(2, mean.shape[1:])

        return (
            project_features(input_features, self.input_mean, self.input_axes),
            project_features(output_features, self.output_mean, self.output_axes),
        )


def _compute_centring_factor(input_features: Tensor) -> float:
    """Return how much of the mean image to subtract, from 0 to 1.

    Subtracting it keeps a layout that all images have from passing for a relation. But of similar
    frames it would leave only their noise, which a true output need not follow.
    """
    fraction = input_features.var(0).mean() / input_features.square().mean().clamp(min=1e-12)
    low, high = _CENTRING_RANGE
    return float(((fraction - low) / (high - low)).clamp(0, 1))


def _compute_mismatch(expected: Tensor, actual: Tensor) -> Tensor:
    similarity = functional.cosine_similarity(expected.flatten(1), actual.flatten(1))
    return 1 / (1 + (similarity.clamp(min=0) / _HALF_MISMATCH_SIMILARITY).square())


def _fit_canonical_axes(covariances: Tensor, input_count: int) -> tuple[Tensor, Tensor]:
    """Return both sides' most correlated directions, each weighted by its correlation's root.

    The first `input_count` rows and columns of `covariances` (folds, C, C) belong to the inputs.
    """

    def compute_whitening(covariance: Tensor) -> Tensor:
        variances = covariance.diagonal(dim1=1, dim2=2)
        ridge = _RIDGE * (variances + 0.1 * variances.mean(1, keepdim=True)) + 1e-9
        return torch.linalg.inv(torch.linalg.cholesky(covariance + torch.diag_embed(ridge)))

    input_whitening = compute_whitening(covariances[:, :input_count, :input_count])
    output_whitening = compute_whitening(covariances[:, input_count:, input_count:])
    cross_covariance = covariances[:, :input_count, input_count:]
    left, correlations, right = torch.linalg.svd(
        input_whitening @ cross_covariance @ output_whitening.mT
    )
    weights = correlations[:, :_COMPONENT_COUNT, None].sqrt()
    return (
        (weights * left.mT[:, :_COMPONENT_COUNT] @ input_whitening).float(),
        (weights * right[:, :_COMPONENT_COUNT] @ output_whitening).float(),
    )

"""Nearest-neighbour search among the target set's tokens, by cosine similarity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

_QUERY_BATCH_SIZE = 256


@dataclass(frozen=True)
class TokenNormalizer:
    # Both (D,).
    mean: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, tokens: Tensor) -> Self:
        """`tokens` is (N, T, D)."""
        deviation = tokens.std((0, 1))
        # A dimension that is constant in this set, such as colour in grey images, stays small.
        return cls(tokens.mean((0, 1)), deviation.clamp(min=0.01 * float(deviation.mean()) + 1e-6))

    def normalize_tokens(self, tokens: Tensor) -> Tensor:
        """Standardise each dimension of `tokens` (..., D), then scale to unit length."""
        return functional.normalize((tokens - self.mean) / self.scale, dim=-1)


@dataclass(frozen=True)
class TokenIndex:
    normalizer: TokenNormalizer
    # (N T, D), normalised, in half precision.
    tokens: Tensor

    @classmethod
    def fit(cls, tokens: Tensor) -> Self:
        normalizer = TokenNormalizer.fit(tokens)
        return cls(normalizer, normalizer.normalize_tokens(tokens).flatten(0, 1).half())

    def compute_similarities(self, queries: Tensor) -> Tensor:
        """Return (T, N T) for normalised `queries` (T, D)."""
        return queries @ self._float_tokens.T

    def compute_nearest_distances(self, tokens: Tensor) -> Tensor:
        """Return each image's mean cosine distance from `tokens` (N, T, D) to their nearest."""
        batches = self.normalizer.normalize_tokens(tokens).flatten(0, 1).split(_QUERY_BATCH_SIZE)
        similarities = torch.cat([self.compute_similarities(batch).amax(1) for batch in batches])
        return 1 - similarities.view(tokens.shape[:2]).mean(1)

    @cached_property
    def _float_tokens(self) -> Tensor:
        return self.tokens.float()

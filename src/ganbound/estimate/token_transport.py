"""Matches the cells of source images to those of target images, by optimal transport of tokens."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from ganbound.estimate.token_index import TokenNormalizer

_MAX_DIMENSION = 128
# 1 would whiten the principal components, and 0 would leave their variances.
_WHITENING_EXPONENT = 0.6
_ITERATION_COUNT, _SINKHORN_ITERATION_COUNT = 10, 12
# Tokens of each set in one transport problem.
_SAMPLE_COUNT = 2000
_MAX_KEY_COUNT = 12_000
# The entropic regularization, in units of cosine similarity.
_TEMPERATURE = 0.05
_RIDGE_PENALTY = 0.1
_QUERY_BATCH_SIZE = 512


@dataclass(frozen=True)
class TokenMatcher:
    """Tokens are (N, T, D), from a square grid of T cells, and come from `embed_tokens`.

    Attributes:
        positions: (T, 2). Their squared distance is a cost, beside the tokens' cosine distance.
        keys: Target tokens, with their position and a bias.
        key_cells: Each key's index among the target images' N T cells.
        source_map: (D, D), from a source token to its expected match.
    """

    positions: Tensor
    keys: Tensor
    key_cells: Tensor
    source_map: Tensor

    @classmethod
    def from_target(cls, target: Tensor, position_weight: float, rng: torch.Generator) -> Self:
        """A plain nearest-neighbour search. Half an image's side counts as `position_weight`."""
        axis = torch.linspace(-position_weight, position_weight, round(target.shape[1] ** 0.5))
        positions = torch.cartesian_prod(axis, axis)
        biases = -positions.square().sum(1, keepdim=True) / 2
        keys = _append_features(target, torch.cat([positions, biases], 1))
        cells = _sample_rows(len(keys), _MAX_KEY_COUNT, rng)
        return cls(positions, keys[cells], cells, torch.eye(target.shape[2]))

    def fit_transport(self, source: Tensor, rng: torch.Generator) -> Self:
        """Return a matcher that uses each target cell about equally often for `source`.

        It alternates between a transport plan and a ridge regression of the plan's matches, so
        that a kind of content moves as a whole.
        """
        matcher, dimension = self, source.shape[2]
        for _ in range(_ITERATION_COUNT):
            rows = _sample_rows(source.shape[:2].numel(), _SAMPLE_COUNT, rng)
            keys = self.keys[_sample_rows(len(self.keys), _SAMPLE_COUNT, rng)]
            plan, _ = _solve_transport(matcher._build_queries(source)[rows] @ keys.T)
            inputs, matches = source.flatten(0, 1)[rows], plan @ keys[:, :dimension]
            penalty = _RIDGE_PENALTY * len(rows) / dimension * torch.eye(dimension)
            source_map = torch.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ matches)
            matcher = replace(matcher, source_map=source_map)
        _, potentials = _solve_transport(matcher._build_queries(source)[rows] @ self.keys.T)
        biases = self.keys[:, -1:] + potentials[:, None]
        return replace(matcher, keys=torch.cat([self.keys[:, :-1], biases], 1))

    def average_matches(self, tokens: Tensor, maps: Tensor, neighbor_count: int) -> Tensor:
        """Return, for each cell of `tokens`, the mean of `maps` over its nearest target cells.

        `maps` (target images, C, S, S) has a side that is a multiple of the grid's. The result is
        (N, C, S, S).
        """
        grid_size = round(tokens.shape[1] ** 0.5)
        cell_size = maps.shape[2] // grid_size
        cells = functional.unfold(maps, cell_size, stride=cell_size).mT.flatten(0, 1)
        values = cells[self.key_cells]
        means = [
            functional.embedding_bag(indices, values, mode="mean")
            for indices in self._iterate_neighbors(tokens, min(neighbor_count, len(values)))
        ]
        columns = torch.cat(means).unflatten(0, tokens.shape[:2]).mT
        return functional.fold(columns, (maps.shape[2], maps.shape[3]), cell_size, stride=cell_size)

    def _iterate_neighbors(self, tokens: Tensor, count: int) -> Iterator[Tensor]:
        for queries in self._build_queries(tokens).split(_QUERY_BATCH_SIZE):
            yield (queries @ self.keys.T).topk(count, sorted=False).indices

    def _build_queries(self, tokens: Tensor) -> Tensor:
        mapped = functional.normalize(tokens @ self.source_map, dim=2)
        return _append_features(mapped, functional.pad(self.positions, (0, 1), value=1))


def embed_tokens(source: Tensor, target: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Standardise each set's tokens (N, T, D), and reduce many dimensions to the principal ones."""
    source, target = (TokenNormalizer.fit(x).normalize_tokens(x) for x in (source, target))
    if source.shape[2] <= _MAX_DIMENSION:
        return source, target
    rows = torch.cat(
        [
            tokens.flatten(0, 1)[_sample_rows(tokens.shape[:2].numel(), _SAMPLE_COUNT, rng)]
            for tokens in (source, target)
        ]
    )
    variances, axes = (x[..., -_MAX_DIMENSION:] for x in torch.linalg.eigh(rows.T @ rows))
    projection = axes * variances.clamp(min=1e-6) ** (-_WHITENING_EXPONENT / 2)
    source, target = (functional.normalize(x @ projection, dim=2) for x in (source, target))
    return source, target


def _solve_transport(similarities: Tensor) -> tuple[Tensor, Tensor]:
    """Sinkhorn's algorithm. Return the plan, whose rows sum to 1, and each column's potential."""
    logits = (similarities - similarities.amax(1, keepdim=True)).div_(_TEMPERATURE)
    kernel = logits.clamp_(min=-40).exp_()
    column_scales = torch.ones(kernel.shape[1])
    for _ in range(_SINKHORN_ITERATION_COUNT):
        column_scales = 1 / (1 / (kernel @ column_scales) @ kernel)
    plan = functional.normalize(kernel.mul_(column_scales), p=1, dim=1, eps=1e-30)
    return plan, _TEMPERATURE * column_scales.log()


def _append_features(tokens: Tensor, features: Tensor) -> Tensor:
    """Return (N T, D + F) for `tokens` (N, T, D), and `features` (T, F) of each cell."""
    return torch.cat([tokens, features.expand(len(tokens), -1, -1)], 2).flatten(0, 1)


def _sample_rows(row_count: int, count: int, rng: torch.Generator) -> Tensor:
    return torch.randperm(row_count, generator=rng)[:count]

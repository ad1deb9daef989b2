"""Which inputs are typical of all, in how they order the candidates. No true output is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ganbound.estimate.comparison import Comparison


@dataclass(frozen=True)
class InputProfiles:
    # (inputs, candidates): each output's distance to a stand-in for its true output.
    distances: Tensor

    @classmethod
    def from_comparison(cls, comparison: Comparison) -> Self:
        """The stand-in is the only reference made of real target images. Others chose worse."""
        reference = comparison.inputs.reference_pixels["nearest_patch"][comparison.indices]
        columns = [(each.pixels - reference).abs_().mean((1, 2)) for each in comparison.images]
        return cls(torch.stack(columns, 1).double())

    def select_inputs(self, weights: Tensor, labeled_rows: Sequence[int], count: int) -> list[int]:
        """Return up to `count` rows, each of which brings the labeled mean closest to that of all.

        This is herding (Welling 2009). `weights` (candidates,) sum to 1.
        """
        deviations = self._compute_deviations(weights)
        total, rows = deviations[[*labeled_rows]].sum(0), [*labeled_rows]
        for _ in range(min(count, len(deviations) - len(labeled_rows))):
            costs = (total + deviations).square().sum(1)
            costs[rows] = torch.inf
            rows.append(int(costs.argmin()))
            total = total + deviations[rows[-1]]
        return rows[len(labeled_rows) :]

    def _compute_deviations(self, weights: Tensor) -> Tensor:
        """Only differences between candidates decide a choice, unless there is just one."""
        weights, profiles = weights.double(), self.distances
        if weights.count_nonzero() > 1:
            profiles = profiles - (weights * profiles).sum(1, keepdim=True)
        return (profiles - profiles.mean(0)) * weights.sqrt()

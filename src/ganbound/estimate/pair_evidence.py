"""Combines a label-free ranking with the errors on true pairs.

The quantity that is estimated is the mean error over all inputs. The pairs are a sample of those
without replacement, so the label-free evidence and the uncertainty vanish once all are labeled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from scipy import stats
from torch import Tensor

from ganbound.estimate.input_profiles import InputProfiles
from ganbound.estimate.ranking import Eligibility, Ranking
from ganbound.estimate.selection import Selection, determine_tie_reason

# Errors are averaged in logarithm after adding this fraction of the lowest label-free estimate.
# Without it, an error of 0 on one empty image would be an estimate of 0.
_OFFSET_FRACTION = 0.05
# Estimates that differ by less than this fraction always tie.
_NEGLIGIBLE_GAP = 0.005
_EPSILON = 1e-9


@dataclass(frozen=True)
class PairConfig:
    """`python -m benchmarks accuracy true-pairs` ablates and cross-validates these."""

    # Against the label-free estimate's weight, n pairs have a weight of n to the second of these.
    # The mean of herded inputs has a variance of about 1 / n², and that of random ones 1 / n.
    prior_weight: float = 1.0
    pair_weight_exponent: float = 2.0
    # In choosing inputs, a candidate's weight is exp(-this * gap / distance), both to the best.
    focus: float = 1.0
    # The prior standard deviation over inputs: of an error as a fraction of its mean, and of the
    # difference between two errors as a fraction of the distance between the outputs.
    prior_deviation: float = 0.3
    prior_degrees_of_freedom: float = 3.0


@dataclass(frozen=True)
class LabeledSample:
    # (mappings, pairs), in the loss's units. NaN for a mapping that was not measured.
    errors: Tensor
    # For each pair, its row in the profiles, or None if the input is outside the compared sample.
    rows: Sequence[int | None]
    # (pairs,), from 0. The inputs of one group, such as a patient, are not independent.
    group_indices: Tensor
    # Of all inputs, labeled or not.
    input_count: int
    group_count: int
    # 1 for absolute and 2 for squared errors.
    exponent: int = 1


@dataclass(frozen=True)
class PairEvidence:
    """All but `select_inputs` require at least one pair."""

    label_free: Ranking
    eligibility: Eligibility
    profiles: InputProfiles
    sample: LabeledSample
    config: PairConfig = PairConfig()

    def select_inputs(self, count: int) -> list[int]:
        """Return the rows of the profiles whose true outputs would help most, in that order."""
        if not self._is_contender.any():
            return []
        labeled_rows = [row for row in self.sample.rows if row is not None]
        return self.profiles.select_inputs(self._weights, labeled_rows, count)

    def update_ranking(self) -> Ranking:
        """A mapping without errors keeps its label-free values."""
        shifted_means = self._mean_errors + self._offset
        variances = self._compute_variances(self._pair_errors / shifted_means[:, None], 1.0)
        factors, shifted = (self._quantile * variances.sqrt()).exp(), self._estimates + self._offset

        def merge_values(values: Tensor, label_free_values: Tensor) -> Tensor:
            return values.clamp(0, 1).where(self._has_errors, label_free_values)

        previous = self.label_free
        # However far off the label-free estimate is, an interval has the error on the pairs.
        lower = (shifted / factors).minimum(shifted_means)
        upper = (shifted * factors).maximum(shifted_means)
        upper_limits = merge_values(upper - self._offset, previous.upper_limits)
        return replace(
            previous,
            estimates=self._estimates,
            lower_limits=merge_values(lower - self._offset, previous.lower_limits),
            upper_limits=upper_limits,
            bounds=merge_values(previous.bounds.maximum(upper_limits), previous.bounds),
        )

    def update_selection(self, label_free: Selection, max_regret: float) -> Selection:
        """The pairs overrule admissibility and the witnesses, but no flaw.

        If no candidate fits the target set, they are ordered, and still none is selected.
        """
        estimates, is_contender = self._estimates, self._is_contender.tolist()
        keys = [*zip((~self._is_contender).tolist(), estimates.tolist(), strict=True)]
        order = sorted(label_free.order, key=keys.__getitem__)
        if label_free.reason == "no_admissible_candidate" or not is_contender[best := order[0]]:
            return Selection(order, "no_admissible_candidate")
        differences, distances = self._pair_errors - self._pair_errors[best], self._distances[best]
        variances = self._compute_variances(differences, distances)
        deviations = (variances * (1 - self._prior_fraction)).sqrt()
        gaps, scale = estimates - estimates[best], estimates[best] + self._offset
        is_tied = gaps <= (self._quantile * deviations).maximum(_NEGLIGIBLE_GAP * estimates[best])
        tied = [index for index in order if is_contender[index] and is_tied[index]]
        if len(tied) == 1:
            return Selection(order, "clear_winner", tied)
        regret = float(torch.expm1((deviations - gaps)[tied].max() / scale))
        return Selection(order, determine_tie_reason(regret, max_regret), tied, regret)

    @cached_property
    def _has_errors(self) -> Tensor:
        return self.sample.errors.mean(1).isfinite()

    @cached_property
    def _is_contender(self) -> Tensor:
        is_contender = self.eligibility.is_valid & self.eligibility.is_selectable
        return is_contender & self._has_errors if self.sample.rows else is_contender

    @cached_property
    def _mean_errors(self) -> Tensor:
        """In the units of `Ranking`: for squared errors, the root of their mean."""
        return self.sample.errors.double().mean(1) ** (1 / self.sample.exponent)

    @cached_property
    def _pair_errors(self) -> Tensor:
        """Each pair's contribution to `_mean_errors`, to first order."""
        means, exponent = self._mean_errors[:, None], self.sample.exponent
        slopes = exponent * means.clamp(min=_EPSILON) ** (exponent - 1)
        return means + (self.sample.errors - means**exponent) / slopes

    @cached_property
    def _offset(self) -> float:
        return max(_OFFSET_FRACTION * min(float(self.label_free.estimates.min()), 1), _EPSILON)

    @cached_property
    def _prior_fraction(self) -> float:
        """The label-free estimate's part of the evidence on the inputs without a true output."""
        pair_weight = len(self.sample.rows) ** self.config.pair_weight_exponent
        return self.config.prior_weight / (self.config.prior_weight + pair_weight)

    @cached_property
    def _estimates(self) -> Tensor:
        """The weighted geometric mean of the label-free estimate and the error on the pairs."""
        prior, means = self.label_free.estimates.double(), self._mean_errors
        if not (pair_count := len(self.sample.rows)):
            return prior
        weight = self._prior_fraction * (1 - pair_count / self.sample.input_count)
        ratios = (prior + self._offset) / (means + self._offset)
        # With paper witnesses, a flawed candidate has no label-free estimate.
        changes = (means + self._offset) * (ratios.nan_to_num(1, 1) ** weight - 1)
        return (means + changes).clamp(0, 1).where(self._has_errors, prior)

    @cached_property
    def _distances(self) -> Tensor:
        return self.label_free.pairwise_distances.double()

    @cached_property
    def _weights(self) -> Tensor:
        """Two errors differ by at most the distance between the outputs, so gaps are relative."""
        is_weighted = self._is_contender if self._is_contender.any() else self._has_errors
        estimates = self._estimates.clamp(max=1).where(is_weighted, torch.inf)
        best = int(estimates.argmin())
        gaps = (estimates - estimates[best]) / self._distances[best].clamp(min=_EPSILON)
        return (-self.config.focus * gaps).where(is_weighted, -torch.inf).softmax(0)

    @cached_property
    def _group_sizes(self) -> Tensor:
        return self.sample.group_indices.bincount()

    @cached_property
    def _quantile(self) -> float:
        """Of a two-sided 90% interval. Once every group has a pair, no group is extrapolated to."""
        count = len(self._group_sizes)
        if count >= self.sample.group_count:
            count = len(self.sample.rows)
        return float(stats.t.ppf(0.95, self.config.prior_degrees_of_freedom + count - 1))

    def _compute_variances(self, values: Tensor, scales: Tensor | float) -> Tensor:
        """Return the variance (mappings,) of the mean of `values` (mappings, pairs).

        It is the larger of that from sampling inputs, and that from sampling whole groups.
        """

        def pool_variances(columns: Tensor) -> Tensor:
            prior_count, count = self.config.prior_degrees_of_freedom, columns.shape[1]
            prior = prior_count * (self.config.prior_deviation * scales) ** 2
            return (prior + count * columns.var(1, correction=0)) / (prior_count + count - 1)

        factor = 1 / len(self.sample.rows) - 1 / self.sample.input_count
        variances, sizes = factor * pool_variances(values), self._group_sizes
        if self.sample.group_count >= self.sample.input_count:
            return variances
        sums = values.new_zeros(len(values), len(sizes))
        group_means = sums.index_add_(1, self.sample.group_indices, values) / sizes
        group_factor = 1 / len(sizes) - 1 / self.sample.group_count
        return variances.maximum(group_factor * pool_variances(group_means))

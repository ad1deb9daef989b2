"""The other candidates as a reference: their mean, weighted by fit, with one vote per family."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

_MAX_PEER_COUNT = 8
# The least chance that two draws by weight are different peers. Below it, one candidate is alone.
_MIN_PEER_DIVERSITY = 0.05


def compute_votes(distances: Tensor, is_voter: Tensor, radius: float) -> Tensor:
    """Return each candidate's part of its family's one vote.

    Args:
        distances: (K, K), between the candidates' outputs.
        is_voter: (K,). The others get no vote, and take no part of anyone's.
        radius: The distance up to which two candidates are near copies. The boundary is soft,
            so that a small change to one candidate cannot regroup the others.
    """
    similarities = (-((distances / max(radius, 1e-9)) ** 4)).exp()
    return is_voter / (similarities * is_voter).sum(1).clamp(min=1)


def compute_consensus(outputs: Iterable[Tensor], weights: Tensor) -> Tensor:
    """Return the mean of `outputs` under `weights`, which sum to 1."""
    consensus = torch.zeros(())
    for pixels, weight in zip(outputs, weights.tolist(), strict=True):
        consensus = consensus + weight * pixels.float()
    return consensus


def select_peers(
    votes: Tensor, log_fits: Tensor, series: Sequence[Hashable | None], fit_exponent: float
) -> dict[int, float]:
    """Return, by index, the weights of the candidates that a single output is compared with.

    Epochs of one run share their errors, so only the best-fitting one of each `series` counts.
    The result is empty if no two candidates are left.
    """
    weights = (votes.log() + fit_exponent * log_fits).softmax(0).tolist()
    weight_by_series: dict[Hashable, float] = defaultdict(float)
    index_by_series: dict[Hashable, int] = {}
    for index in log_fits.argsort(descending=True, stable=True).tolist():
        if weights[index] > 0:
            key = index if series[index] is None else series[index]
            index_by_series.setdefault(key, index)
            weight_by_series[key] = max(weight_by_series[key], weights[index])
    keys = sorted(weight_by_series, key=weight_by_series.__getitem__)[-_MAX_PEER_COUNT:]
    total = sum(weight_by_series[key] for key in keys)
    # The scored output may be one of them, at a distance of 0. This undoes that on average.
    divisor = total - sum(weight_by_series[key] ** 2 for key in keys) / max(total, 1e-9)
    if divisor < _MIN_PEER_DIVERSITY * total or not keys:
        return {}
    return {index_by_series[key]: weight_by_series[key] / divisor for key in keys}


@dataclass(frozen=True)
class PeerOutputs:
    """Unrelated candidates' outputs for the inputs that they were compared on."""

    # (K,), and for each peer (N, P, C).
    weights: Sequence[float]
    pixels: Sequence[Tensor]

    def compute_differences(self, rows: Tensor | int, pixels: Tensor, power: int) -> Tensor:
        """Return (..., P): how far `pixels` (..., P, C) are from the peers' for inputs `rows`."""
        differences = torch.zeros(pixels.shape[:-1])
        for weight, peer in zip(self.weights, self.pixels, strict=True):
            differences += weight * (pixels.half() - peer[rows]).float().abs().pow(power).mean(-1)
        return differences

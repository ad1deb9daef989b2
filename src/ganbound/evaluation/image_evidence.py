"""Collects what a measured candidate's image estimates depend on, and fits the run's scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ganbound.estimate.config import IMAGE_ERROR_CONFIG
from ganbound.estimate.image_errors import ImageEvidence, blend_term_weights, fit_image_scale
from ganbound.estimate.ranking import Ranking
from ganbound.estimate.references.peers import PeerOutputs, select_peers
from ganbound.estimate.statistics import PixelStatistics
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.rows import CandidateResult


@dataclass(frozen=True)
class KnownInputs:
    """The inputs that an audit compared its candidates on, with the peers' outputs for them."""

    peers: PeerOutputs
    # Inputs are recognised by their pixels, since another image may have the same name.
    row_by_checksum: Mapping[int, int]

    @classmethod
    def from_statistics(
        cls, weights: Mapping[str, float], images: Mapping[str, PixelStatistics]
    ) -> Self | None:
        """`images` holds those of every peer, by name. Return None without peers."""
        if not weights:
            return None
        checksums = [images[name].input_checksums.tolist() for name in weights]
        common = sorted(set(checksums[0]).intersection(*checksums))
        pixels = [
            images[name].pixels[[own.index(checksum) for checksum in common]]
            for name, own in zip(weights, checksums, strict=True)
        ]
        rows = {checksum: row for row, checksum in enumerate(common)}
        return cls(PeerOutputs([*weights.values()], pixels), rows)

    def compute_distances(self, images: PixelStatistics, power: int) -> Tensor:
        """Return (N,), with NaN for an unknown input. `images` have the peers' pixel count."""
        checksums = images.input_checksums.tolist()
        rows = torch.tensor([self.row_by_checksum.get(checksum, -1) for checksum in checksums])
        means = self.peers.compute_differences(rows, images.pixels, power).mean(1)
        return means.where(rows >= 0, torch.nan) ** (1 / power)


def collect_image_evidence(
    evaluation: EvaluationSet, images: PixelStatistics, known: KnownInputs | None = None
) -> ImageEvidence:
    """`known` must come from the same `evaluation`, so that the sampled pixels correspond."""
    distances = torch.full_like(images.mismatch, torch.nan)
    if known:
        distances = known.compute_distances(images, evaluation.run_estimator.estimator.exponent)
    novelty = evaluation.novelty[images.indices]
    return ImageEvidence(images.error_terms, images.mismatch, novelty, distances)


def choose_peer_weights(
    ranking: Ranking, names: Sequence[str], series: Mapping[str, str | None]
) -> dict[str, float]:
    """`names` are those of the first rows of `ranking`."""
    votes, log_fits = ranking.votes[: len(names)], ranking.log_fits[: len(names)]
    weights = select_peers(
        votes, log_fits, [series[name] for name in names], IMAGE_ERROR_CONFIG.peer_fit_exponent
    )
    return {names[index]: weight for index, weight in weights.items()}


def fit_candidate_scale(
    evaluation: EvaluationSet,
    result: CandidateResult,
    images: PixelStatistics,
    known: KnownInputs | None,
) -> ImageScale:
    """Fit the scale to the top candidate, which has `result` and `images`."""
    estimator = evaluation.run_estimator.estimator
    correlation = images.filter_correlations.median()
    return fit_image_scale(
        collect_image_evidence(evaluation, images, known),
        blend_term_weights(float(correlation), float(estimator.target.task.detail_change)),
        result.estimate,
        result.bound,
        evaluation.run_estimator.admissibility.target_diversity,
        estimator.exponent,
    )

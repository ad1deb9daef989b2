"""The named scores that a ranking combines. Each has one value per candidate; lower is better."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ganbound.estimate.comparison import Comparison
from ganbound.estimate.references.peers import compute_consensus

# Texture distances below this multiple of the sampling noise count as equal.
_TEXTURE_NOISE_FACTOR = 2
# The largest mismatch that true outputs have on the benchmark's tasks.
_MISMATCH_SCALE = 0.3


@dataclass(frozen=True)
class FitScore:
    """Compares a candidate's outputs with the target set or with their own inputs."""

    compute: Callable[[Comparison], Tensor]
    # If false, the score keeps its own scale, and matters only where it differs grossly.
    is_standardized: bool = True


def compute_token_distribution(comparison: Comparison) -> Tensor:
    """The sliced Wasserstein distance between the encoder's tokens."""
    distribution, inputs = comparison.target.tokens, comparison.inputs.token_quantiles
    return torch.tensor(
        [
            distribution.compute_distance(each.token_quantiles.float(), inputs[each.indices])
            for each in comparison.features
        ]
    )


def compute_token_precision(comparison: Comparison) -> Tensor:
    """The distance from an output's token to the nearest token of any target image."""
    return torch.stack([each.nearest_token_distances.mean() for each in comparison.features])


def compute_mean_embedding(comparison: Comparison) -> Tensor:
    """The distance between the mean embeddings of whole images."""
    means = torch.stack([each.embeddings.mean(0) for each in comparison.features])
    return (means - comparison.target.embeddings.mean(0)).norm(dim=1)


def compute_image_tones(comparison: Comparison) -> Tensor:
    """The sliced Wasserstein distance between the brightness and contrast of whole images."""
    distribution = comparison.target.image_tones
    return torch.tensor([distribution.compute_distance(x.image_tones) for x in comparison.images])


def compute_texture(comparison: Comparison) -> Tensor:
    """The sliced Wasserstein distance between zero-mean patches at the native resolution."""
    distribution = comparison.target.textures
    distances = [distribution.compute_distance(x.texture_quantiles) for x in comparison.images]
    return torch.tensor(distances).hypot(_TEXTURE_NOISE_FACTOR * distribution.sampling_noise)


def compute_mismatch(comparison: Comparison) -> Tensor:
    """Grows with the mismatch's square, which spares true outputs: they have a small one."""
    return (comparison.mean_mismatch / _MISMATCH_SCALE).square().exp()


def compute_consensus_distance(comparison: Comparison, weights: Tensor) -> Tensor:
    """The distance to the weighted mean of the candidates' outputs."""
    outputs = (each.pixels for each in comparison.images)
    return comparison.compute_distances(compute_consensus(outputs, weights))


def compute_transported_distance(comparison: Comparison, weights: Tensor) -> Tensor:
    """The same, after each candidate is transported onto the target's tones and sharpness.

    Epochs of one run share their errors, so their plain mean cannot reveal those.
    """
    outputs = (each.transported_pixels for each in comparison.images)
    return comparison.compute_distances(compute_consensus(outputs, weights))


FIT_SCORES = {
    "token_distribution": FitScore(compute_token_distribution),
    "token_precision": FitScore(compute_token_precision),
    "mean_embedding": FitScore(compute_mean_embedding),
    "image_tones": FitScore(compute_image_tones),
    "texture": FitScore(compute_texture, is_standardized=False),
    "mismatch": FitScore(compute_mismatch, is_standardized=False),
}
# These also take each candidate's weight in the consensus.
PEER_SCORES = {
    "consensus": compute_consensus_distance,
    "transported_consensus": compute_transported_distance,
}

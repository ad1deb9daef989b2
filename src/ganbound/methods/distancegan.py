"""DistanceGAN (Benaim and Wolf 2017): one GAN that preserves standardized image distances."""

from typing import override

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ganbound.images.batches import Batch, Domains
from ganbound.images.image_set import ImageSet
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.methods.presets import Preset
from ganbound.metrics.distances import compute_image_distances

# Limits on the sample from which each domain's distance statistics are estimated.
_MAX_SAMPLE_IMAGES = 300
_MAX_SAMPLE_PIXELS = 2**23


class DistanceGAN(AdversarialMethod):
    directions = 1
    mixed_precision = True
    supports_cuda_graphs = True

    def __init__(self, preset: Preset, domains: Domains) -> None:
        super().__init__(preset, domains)
        self._compute_distances = _DISTANCE_FUNCTIONS[preset.settings.distance]
        self._source_mean, self._source_std = self._estimate_distance_statistics(domains.source)
        self._target_mean, self._target_std = self._estimate_distance_statistics(domains.target)

    @override
    def constraints(self, batch: Batch, fakes: list[Tensor]) -> dict[str, Tensor]:
        input_scores = (
            self._compute_distances(batch.source) - self._source_mean
        ) / self._source_std
        output_scores = (self._compute_distances(fakes[0]) - self._target_mean) / self._target_std
        return {"distance": functional.l1_loss(output_scores, input_scores)}

    def _estimate_distance_statistics(self, image_set: ImageSet) -> tuple[float, float]:
        """Return the mean and the standard deviation of the distances in `image_set`."""
        rng = np.random.default_rng(0)
        image_count = min(_MAX_SAMPLE_IMAGES, _MAX_SAMPLE_PIXELS // image_set.size**2)
        indices = rng.permutation(len(image_set))[:image_count]
        distances = self._compute_distances(image_set.sample_crops(indices, rng))
        return float(distances.mean()), max(float(distances.std(correction=0)), 1e-6)


def compute_pair_distances(images: Tensor) -> Tensor:
    """Return the mean absolute difference of each pair of `images`, with shape (N(N - 1)/2,)."""
    vectors = images.flatten(1).float()
    if vectors.device.type == "mps":  # MPS does not implement pdist.
        rows, columns = torch.triu_indices(len(vectors), len(vectors), 1).to(vectors.device)
        return (vectors[rows] - vectors[columns]).abs().mean(1)
    return functional.pdist(vectors, p=1) / vectors.shape[1]


def compute_self_distances(images: Tensor) -> Tensor:
    """Return the mean absolute difference of each image's upper and lower half, with shape (N,)."""
    half_height = images.shape[2] // 2
    return compute_image_distances(images[:, :, :half_height], images[:, :, -half_height:])


def compute_centered_distances(images: Tensor) -> Tensor:
    """Return pair distances after subtracting each image's mean color.

    Exposure and background would otherwise dominate the content.
    """
    return compute_pair_distances(images - images.mean((2, 3), keepdim=True))


_DISTANCE_FUNCTIONS = {
    "pair": compute_pair_distances,
    "centred": compute_centered_distances,
    "self": compute_self_distances,
}

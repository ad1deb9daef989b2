"""Per-pixel distances between images (N, C, H, W), with the target's range scaled to 0..1."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Loss = Literal["l1", "l2"]

# Lemma 2 needs the triangle inequality, which the paper grants squared L2 up to a factor of 3.
TRIANGLE_FACTOR: dict[Loss, float] = {"l1": 1.0, "l2": 3.0}
LOSS_EXPONENT: dict[Loss, int] = {"l1": 1, "l2": 2}

_PEAK_PIXEL_FRACTION = 0.005


def compute_image_distances(first: Tensor, second: Tensor, loss: Loss = "l1") -> Tensor:
    """Return the mean absolute ("l1") or squared ("l2") difference (N,) of each image pair."""
    difference = first - second
    return (difference.abs_() if loss == "l1" else difference.square()).mean((1, 2, 3))


def compute_mask_weights(masks: Tensor, loss: Loss) -> Tensor:
    """Return per-pixel factors for both images that restrict their distance to `masks`."""
    masks = masks.clamp(0, 1)
    return (masks / masks.mean((1, 2, 3), keepdim=True)) ** (1 / LOSS_EXPONENT[loss])


def compute_mean_pairwise_distance(images: Tensor) -> float:
    """Estimate the mean L1 distance between two different images, from up to 3N pairs."""
    shifts = {max(1, len(images) * numerator // 7) for numerator in (1, 2, 3)}
    distances = [
        float(compute_image_distances(images, images.roll(shift, 0)).mean()) for shift in shifts
    ]
    return sum(distances) / len(distances)


def compute_pixel_correlations(first: Tensor, second: Tensor) -> Tensor:
    """Return Pearson's r (N,) over the pixels of each image pair; 0 if either is constant."""
    first, second = first.flatten(1), second.flatten(1)
    return functional.cosine_similarity(
        first - first.mean(1, keepdim=True), second - second.mean(1, keepdim=True), eps=1e-3
    )


def compute_peak_contrast(images: Tensor) -> float:
    """Return the mean magnitude of each image's strongest edges, whatever its edge density."""
    padded = functional.pad(images, (0, 1, 0, 1), "replicate")
    diagonal = (padded[..., 1:, 1:] - images).abs_().mean(1)
    antidiagonal = (padded[..., 1:, :-1] - padded[..., :-1, 1:]).abs_().mean(1)
    magnitudes = torch.maximum(diagonal, antidiagonal).flatten(1)
    peak_count = math.ceil(_PEAK_PIXEL_FRACTION * magnitudes.shape[1])
    return float(magnitudes.topk(peak_count, sorted=False).values.mean())

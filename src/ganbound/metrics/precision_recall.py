"""Precision and recall (Kynkäänniemi et al. 2019): the fidelity and diversity of a generated set.

Features are matrices (N, D) with one row per image.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ganbound.metrics.pixel_features import (
    PixelFeatureScaler,
    extract_pixel_features,
    get_layout_features,
)
from ganbound.metrics.set_distances import BLOCK_SIZE

NEIGHBOR_COUNT = 3

# Rows are duplicates within this fraction of the root mean square distance between two rows.
_DUPLICATE_DISTANCE_RATIO = 0.05
# Generated rows are variants of one image within this fraction of the median distance between a
# real row and its nearest neighbor.
_VARIANT_DISTANCE_RATIO = 0.5


class PrecisionRecall(NamedTuple):
    precision: float
    recall: float


def compute_precision_recall(real: Tensor, generated: Tensor) -> PrecisionRecall:
    return PrecisionRecall(
        compute_manifold_coverage(real, generated), compute_manifold_coverage(generated, real)
    )


def compute_pixel_precision_recall(real: Tensor, generated: Tensor) -> PrecisionRecall:
    """For pixel features. Recall uses only the layout, or blur would reduce it to 0 as well."""
    return PrecisionRecall(
        compute_manifold_coverage(real, generated),
        compute_manifold_coverage(get_layout_features(generated), get_layout_features(real)),
    )


def compute_manifold_coverage(references: Tensor, queries: Tensor) -> float:
    """Return the fraction of `queries` within the `NEIGHBOR_COUNT`-NN radius of any reference."""
    references, queries = references.double(), queries.double()
    radii = _compute_neighbor_distances(references, NEIGHBOR_COUNT)
    # Rounding leaves identical rows at a small positive distance.
    radii += 1e-6 * references.norm(dim=1).mean()
    return float(_is_within_radius(queries, references, radii).double().mean())


def find_unique_rows(features: Tensor, threshold: float | None = None) -> list[int]:
    """Return the indices of the rows that are not near-duplicates of an earlier row.

    Duplicates would shrink a row's nearest-neighbor radius to 0. `threshold` is the greatest
    distance between duplicates; by default it is relative to the spread of `features`.
    """
    features, unique_masks = features.double(), []
    if threshold is None:
        threshold = _compute_duplicate_threshold(features)
    for start in range(0, len(features), BLOCK_SIZE):
        stop = start + BLOCK_SIZE
        is_duplicate = torch.cdist(features[start:stop], features[:stop]) <= threshold
        unique_masks.append(~is_duplicate.tril(start - 1).any(1))
    return torch.cat(unique_masks).nonzero()[:, 0].tolist()


def find_distinct_generated_rows(real: Tensor, generated: Tensor) -> list[int]:
    """Return the index of one `generated` row for each cluster of variants, such as styles.

    Both arguments are pixel features, and `real` is deduplicated.
    """
    spacing = float(_compute_neighbor_distances(get_layout_features(real).double(), 1).median())
    return find_unique_rows(get_layout_features(generated), _VARIANT_DISTANCE_RATIO * spacing)


def find_rows_without_common_duplicates(
    real: Tensor, generated: Tensor, unique_indices: list[int]
) -> list[int]:
    """Return the indices of the `generated` rows to keep after deduplicating `real`.

    Generated rows that match a removed real row, such as a blank slice, are removed too, but
    never a larger fraction than was removed from `real`.

    Args:
        real: The real features before deduplication.
        generated: The generated features.
        unique_indices: The result of `find_unique_rows(real)`.
    """
    real, is_duplicate = real.double(), torch.ones(len(real), dtype=torch.bool)
    is_duplicate[unique_indices] = False
    threshold = _compute_duplicate_threshold(real)
    is_removed = _is_within_radius(generated.double(), real[is_duplicate], threshold)
    is_removed &= is_removed.cumsum(0) <= int(is_duplicate.sum()) * len(generated) // len(real)
    return (~is_removed).nonzero()[:, 0].tolist()


def _compute_neighbor_distances(features: Tensor, neighbor_rank: int) -> Tensor:
    """Return each row's distance (N,) to its `neighbor_rank`-th nearest other row."""
    # Each row is its own nearest neighbor.
    count = min(neighbor_rank + 1, len(features))
    return torch.cat(
        [
            torch.cdist(block, features).topk(count, largest=False).values[:, -1]
            for block in features.split(BLOCK_SIZE)
        ]
    )


def _is_within_radius(queries: Tensor, centers: Tensor, radii: Tensor | float) -> Tensor:
    """Return whether each query (N,) is within the radius of any center."""
    return torch.cat(
        [(torch.cdist(block, centers) <= radii).any(1) for block in queries.split(BLOCK_SIZE)]
    )


def _compute_duplicate_threshold(features: Tensor) -> float:
    return _DUPLICATE_DISTANCE_RATIO * float(2 * features.var(0).sum()) ** 0.5


@dataclass(frozen=True)
class PrecisionRecallEvaluator:
    """Evaluates images (N, C, H, W) in 0..1 against a fixed real set, on pixel features."""

    scaler: PixelFeatureScaler
    # Scaled and deduplicated.
    real_features: Tensor

    @classmethod
    def from_images(cls, images: Tensor) -> Self:
        features = extract_pixel_features(images)
        scaler = PixelFeatureScaler.fit(features)
        scaled_features = scaler(features)
        return cls(scaler, scaled_features[find_unique_rows(scaled_features)])

    def __call__(self, images: Tensor) -> PrecisionRecall:
        """Return the precision and recall of `images`, or NaNs if they are not finite."""
        features = self.scaler(extract_pixel_features(images))
        if not features.sum().isfinite():
            return PrecisionRecall(torch.nan, torch.nan)
        return compute_pixel_precision_recall(self.real_features, features)

"""The median of the target patches that are most like each cell of the input.

Tokens are standardised within each set, which removes most of the difference in style. The
result is coarse, but it places content sensibly where the task redraws the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ganbound.estimate.encoders import GRID_SIZE
from ganbound.estimate.references.training_sets import TrainingSets
from ganbound.estimate.sampling import resize_image
from ganbound.estimate.token_index import TokenIndex, TokenNormalizer

_CELL_SIZE = 8
_NEIGHBOUR_COUNT = 32
# The length of half an image's side, where a normalised token has length 1.
_POSITION_WEIGHT = 0.35


@dataclass(frozen=True)
class NearestPatchReference:
    source_normalizer: TokenNormalizer
    target_index: TokenIndex
    # (target images x cells, C, _CELL_SIZE, _CELL_SIZE), in half precision.
    patches: Tensor

    @classmethod
    def fit(cls, sets: TrainingSets) -> Self:
        images = functional.adaptive_avg_pool2d(sets.target.thumbnail, GRID_SIZE * _CELL_SIZE)
        cells = images.unflatten(3, (GRID_SIZE, -1)).unflatten(2, (GRID_SIZE, -1))
        patches = cells.permute(0, 2, 4, 1, 3, 5).flatten(0, 2).half()
        return cls(
            TokenNormalizer.fit(sets.source_tokens), TokenIndex.fit(sets.target_tokens), patches
        )

    def predict_outputs(self, images: Sequence[Tensor], tokens: Tensor) -> list[Tensor]:
        axis = torch.linspace(-_POSITION_WEIGHT, _POSITION_WEIGHT, GRID_SIZE)
        positions = torch.cartesian_prod(axis, axis)
        penalties = torch.cdist(positions, positions).square() / 2
        predictions = []
        for image, queries in zip(
            images, self.source_normalizer.normalize_tokens(tokens), strict=True
        ):
            similarities = self.target_index.compute_similarities(queries)
            similarities.view(len(queries), -1, len(queries)).sub_(penalties[:, None])
            neighbours = self.patches[similarities.topk(_NEIGHBOUR_COUNT, sorted=False).indices]
            ordered = np.sort(neighbours.movedim(1, -1).float().contiguous().numpy())
            cells = torch.from_numpy(ordered[..., _NEIGHBOUR_COUNT // 2])
            rows = cells.unflatten(0, (GRID_SIZE, GRID_SIZE)).permute(2, 0, 3, 1, 4)
            assembled = rows.flatten(3).flatten(1, 2)
            predictions.append(resize_image(assembled, image.shape[1:], "bilinear"))
        return predictions

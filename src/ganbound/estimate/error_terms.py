"""The terms of an output's estimated error. Each has a value at every pixel.

Tensors are (C, ...): whole images, or their sampled pixels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ganbound.estimate.planes import blur_planes
from ganbound.estimate.references import REFERENCE_TYPES
from ganbound.estimate.references.training_sets import TrainingSets
from ganbound.estimate.sampling import compute_quantiles, get_patch_centres

DISTANCE_NAMES = tuple(REFERENCE_TYPES)
DETAIL, LEVELS = "detail", "levels"
# The distance to each reference; the input's fine detail, which a restorer loses most of; and the
# change that would give the output the black and white levels of target images.
TERM_NAMES = (*DISTANCE_NAMES, DETAIL, LEVELS)

# The first and last of so many quantiles are an image's black and white level.
_QUANTILE_COUNT = 25
# A level counts half if the target images' interquartile range of it is this.
_HALF_WEIGHT_RANGE = 0.1


@dataclass(frozen=True)
class TaskStatistics:
    # Both (2, C): the target images' median black and white level, and how well they agree on it.
    levels: Tensor
    level_weights: Tensor
    # The absolute log ratio between the two sets' fine detail, each relative to its contrast.
    detail_change: Tensor

    @classmethod
    def fit(cls, sets: TrainingSets) -> Self:
        levels = _compute_levels(get_patch_centres(sets.target.patches).mT)
        lower, median, upper = levels.quantile(torch.tensor([0.25, 0.5, 0.75]), 1)
        source, target = (_compute_detail_ratio(s.patches) for s in (sets.source, sets.target))
        weights = 1 / (1 + ((upper - lower) / _HALF_WEIGHT_RANGE).square())
        return cls(median, weights, (source / target).log().abs())


def add_detail_map(references: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the outputs (C, H, W) of `references` for one input, and its detail (1, H, W).

    The detail is the reference's: that of the scored output would reward blur.
    """
    # The finest band is left out, since noise dominates it.
    blurred = blur_planes(references["linear_filter"].mean(0).numpy(), 1)
    blurred -= blur_planes(blurred, 1)
    return {**references, DETAIL: torch.from_numpy(blurred).abs_()[None]}


def iterate_error_terms(
    output: Tensor, references: Mapping[str, Tensor], task: TaskStatistics, power: int
) -> Iterator[Tensor]:
    """Yield each of TERM_NAMES, as the mean over the channels of its values to `power`.

    `references` is a result of `add_detail_map`, at the pixels of `output`.
    """
    for name in DISTANCE_NAMES:
        yield (output - references[name]).abs_().pow_(power).mean(0)
    yield references[DETAIL][0].float() ** power
    pixels = output.flatten(1)
    low, high = levels = _compute_levels(pixels[:, :: 1 | pixels.shape[1] // 2**13])[..., None]
    low_shift, high_shift = task.level_weights[..., None] * (task.levels[..., None] - levels)
    shifts = (pixels - low).div_(high - low + 0.02).clamp_(0, 1).mul_(high_shift - low_shift)
    yield shifts.add_(low_shift).abs_().pow_(power).mean(0).view(output.shape[1:])


def _compute_levels(pixels: Tensor) -> Tensor:
    """Return (2, ...) for `pixels` (..., P)."""
    return compute_quantiles(pixels, _QUANTILE_COUNT)[..., [0, -1]].movedim(-1, 0)


def _compute_detail_ratio(patches: Tensor) -> Tensor:
    centres = get_patch_centres(patches)
    contrast = (centres - centres.mean(1, keepdim=True)).abs().mean()
    return ((centres - patches.mean(2)).abs().mean() + 1e-6) / (contrast + 1e-6)

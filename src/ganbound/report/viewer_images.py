"""Chooses the inputs that the viewer shows, and of a large one the part."""

from collections.abc import Sequence
from itertools import chain, combinations, zip_longest

import numpy as np
import torch
from torch import Tensor

from ganbound.estimate.sampling import sample_pixels
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.inspection import MeasuredCandidate

# In pixels. A larger image is cropped, since scaling would hide what separates good models.
MAX_WINDOW_SIDE = 384


def measure_disagreement(
    evaluation: EvaluationSet, candidates: Sequence[MeasuredCandidate]
) -> dict[str, Tensor]:
    """Return, by input name, the mean difference (P,) between two outputs at its sampled pixels.

    Unusable candidates count only if fewer than two are usable. A lone candidate is compared
    with its inputs, after those have been given the target's tones.
    """
    usable = [candidate for candidate in candidates if candidate.result.usable]
    records = [c.statistics.images for c in (usable if usable[1:] else candidates) if c.statistics]
    indices = records[0].indices
    samples = [record.pixels.float() for record in records if record.indices.equal(indices)]
    if len(samples) == 1:
        samples.append(evaluation.statistics.matched_pixels[indices].float())
    pairs = [*combinations(samples, 2)]
    differences = torch.stack([(first - second).abs().mean(2) for first, second in pairs]).mean(0)
    names = [evaluation.sample.names[index] for index in indices.tolist()]
    return dict(zip(names, differences, strict=True))


def prioritize_inputs(disagreement: dict[str, Tensor], labeled_inputs: Sequence[str]) -> list[str]:
    """Order the inputs by disagreement, in turn of all inputs and of those with a true output."""
    means = {name: float(differences.mean()) for name, differences in disagreement.items()}
    orders = [sorted(names, key=lambda n: -means.get(n, 0)) for names in (means, labeled_inputs)]
    return [*dict.fromkeys(filter(None, chain(*zip_longest(*orders))))]


def choose_window(shape: tuple[int, int], differences: Tensor | None) -> tuple[int, int, int, int]:
    """Return the top, left, height and width of the part in which `differences` are greatest.

    `differences` (P,) are at the positions of `sample_pixels`. Without them, the part is central.
    """
    height, width = (min(side, MAX_WINDOW_SIDE) for side in shape)
    if differences is None or (height, width) == shape:
        return (shape[0] - height) // 2, (shape[1] - width) // 2, height, width
    flat_indices = torch.arange(shape[0] * shape[1], dtype=torch.int32).reshape(1, *shape)
    rows, columns = np.divmod(sample_pixels(flat_indices, len(differences))[:, 0].numpy(), shape[1])
    tops, row_masks = _list_intervals(rows, shape[0], height)
    lefts, column_masks = _list_intervals(columns, shape[1], width)
    sums, counts = (row_masks * differences.numpy()) @ column_masks.T, row_masks @ column_masks.T
    row, column = np.unravel_index((sums / counts.clip(min=1)).argmax(), sums.shape)
    return int(tops[row]), int(lefts[column]), height, width


def _list_intervals(positions: np.ndarray, side: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts (S,) of overlapping intervals, and which `positions` each has (S, P)."""
    starts = np.array([*range(0, side - length, max(1, length // 4)), side - length])
    offsets = positions - starts[:, None]
    return starts, ((offsets >= 0) & (offsets < length)).astype(np.float32)

"""Which of each epoch's two generator files translates the source set.

File names do not settle this: files get renamed, and a directory gets reused by a run in the other
direction. Running every file is slow, so epochs that continue each other's weights share a test.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import median

import torch
from torch import Tensor
from torch.nn import functional

from ganbound.candidates.cyclegan_runs import GeneratorFile
from ganbound.candidates.generator_files import read_weights
from ganbound.errors import CandidateError

# The files of one epoch, by the direction that their names state.
type EpochFiles = Mapping[str, GeneratorFile]
type Misfits = dict[str, float]

OPPOSITE_DIRECTIONS = {"AtoB": "BtoA", "BtoA": "AtoB"}

# Of G_A - G_B between consecutive epochs. It is near 1 within a run, near 0 between runs, and
# negative if the files were exchanged.
_MIN_WEIGHT_SIMILARITY = 0.5
# The file of the other name is used only if its misfit is lower by both this ratio and difference.
_MAX_MISFIT_RATIO = 0.8
_MIN_MISFIT_DIFFERENCE = 0.1


def select_tested_epochs[Epoch](epochs: Sequence[Epoch]) -> list[Epoch]:
    """Return the last epoch and the middle one, so that a late collapse does not decide a test."""
    return [epochs[index] for index in {len(epochs) // 2, len(epochs) - 1}]


def measure_epoch_misfits(
    epochs: Sequence[EpochFiles], measure_misfit: Callable[[GeneratorFile], float]
) -> list[Misfits]:
    """Return each epoch's misfit in both directions; infinite for a missing or unusable file."""
    misfits: list[Misfits] = []
    for segment in _split_segments(epochs):
        tested = select_tested_epochs(segment)
        segment_misfits = {
            direction: min(
                (measure_misfit(files[direction]) for files in tested if direction in files),
                default=math.inf,
            )
            for direction in OPPOSITE_DIRECTIONS
        }
        misfits += [segment_misfits] * len(segment)
    return misfits


def compute_run_misfits(misfits: Sequence[Misfits]) -> Misfits:
    """Return the median of each direction's finite misfits."""
    return {
        direction: _compute_finite_median([epoch[direction] for epoch in misfits])
        for direction in OPPOSITE_DIRECTIONS
    }


def choose_epoch_directions(misfits: Sequence[Misfits], run_direction: str) -> list[str]:
    """Return `run_direction` for each epoch, but where the other file is clearly the right one.

    That file must fit as the run's better files do. A collapsed generator is therefore not
    replaced by its counterpart, which merely fits less badly.
    """
    pairs = [sorted(epoch.values()) for epoch in misfits if math.isfinite(sum(epoch.values()))]
    midpoint = sum(map(median, zip(*pairs, strict=True))) / 2
    opposite = OPPOSITE_DIRECTIONS[run_direction]

    def is_exchanged(epoch: Misfits) -> bool:
        own = epoch[run_direction]
        limit = min(midpoint, _MAX_MISFIT_RATIO * own, own - _MIN_MISFIT_DIFFERENCE)
        return epoch[opposite] < limit

    return [opposite if is_exchanged(epoch) else run_direction for epoch in misfits]


def _compute_finite_median(values: Sequence[float]) -> float:
    return median([value for value in values if math.isfinite(value)] or [math.inf])


def _split_segments(epochs: Sequence[EpochFiles]) -> list[list[EpochFiles]]:
    """Group consecutive epochs in which each name holds the same network."""
    segments: list[list[EpochFiles]] = []
    previous = None
    for files in epochs:
        current = _read_weight_difference(files)
        is_continued = (
            previous is not None
            and current is not None
            and previous.shape == current.shape
            and functional.cosine_similarity(previous, current, 0) > _MIN_WEIGHT_SIMILARITY
        )
        if not is_continued:
            segments.append([])
        segments[-1].append(files)
        previous = current
    return segments


def _read_weight_difference(files: EpochFiles) -> Tensor | None:
    """Return G_A - G_B as a vector, or None if either is missing or unreadable."""
    if len(files) < len(OPPOSITE_DIRECTIONS):
        return None
    try:
        first, second = (read_weights(files[d].path, files[d].key) for d in OPPOSITE_DIRECTIONS)
    except CandidateError:
        return None
    differences = [
        (tensor.float() - second[key].float()).flatten()
        for key, tensor in first.items()
        if key.endswith(("weight", "bias")) and key in second and second[key].shape == tensor.shape
    ]
    return torch.cat(differences) if differences else None

"""Real models' outputs, unmodified and with one planted fault each."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.candidate_lists import MODELS, CandidateList, find_lists
from benchmarks.accuracy.local_faults import CONTRASTS, KINDS, SIZES, Fault, plant_fault
from benchmarks.tasks import load_tensor

# Smaller faults are reported, and count in no mean.
MIN_COUNTED_SIZE = 8

_MAX_IMAGE_COUNT = 40
# A fault spans at most this fraction of the image's height.
_MAX_SIZE_FRACTION = 1 / 3


class PlantedOutput(NamedTuple):
    image_index: int
    # (C, H, W) in 0..1.
    output: np.ndarray
    fault: Fault


class FaultSet(NamedTuple):
    """Arrays are (N, C, H, W) in 0..1."""

    candidate_list: CandidateList
    # The directory of `outputs`.
    directory: Path
    inputs: np.ndarray
    outputs: np.ndarray
    planted: list[PlantedOutput]

    @property
    def task(self) -> str:
        return "/".join(self.candidate_list.task_directory.parts[-2:])


def iterate_fault_sets(
    collections: Sequence[Path], task_names: list[str] | None, seed: int, repeat_count: int = 2
) -> Iterator[FaultSet]:
    """Yield two random models of each task, with `repeat_count` faults of each specification."""
    for collection in collections:
        lists = sorted(find_lists(collection, task_names), key=lambda each: each.name != MODELS)
        first_lists = {each.task_directory: each for each in reversed(lists)}
        for task_directory, candidate_list in sorted(first_lists.items()):
            rng = np.random.default_rng([seed, *task_directory.name.encode()])
            inputs = load_tensor(task_directory / "inputs")[:_MAX_IMAGE_COUNT].contiguous().numpy()
            for directory in rng.permutation(candidate_list.directories)[:2]:
                outputs = load_outputs(candidate_list, directory)
                planted = _plant_faults(outputs, repeat_count, rng)
                yield FaultSet(candidate_list, directory, inputs, outputs, planted)


def load_outputs(candidate_list: CandidateList, directory: Path) -> np.ndarray:
    return candidate_list.load_outputs(directory)[:_MAX_IMAGE_COUNT].contiguous().numpy()


def _plant_faults(
    outputs: np.ndarray, repeat_count: int, rng: np.random.Generator
) -> list[PlantedOutput]:
    pixels = (outputs.transpose(0, 2, 3, 1) * 255).round().astype(np.uint8)
    sizes = [size for size in SIZES if size <= _MAX_SIZE_FRACTION * outputs.shape[2]]
    planted = []
    for specification in [*itertools.product(KINDS, sizes, CONTRASTS)] * repeat_count:
        index, donor_index = rng.choice(len(pixels), 2, replace=False)
        output, fault = plant_fault(pixels[index], pixels[donor_index], specification, rng)
        planes = np.ascontiguousarray(output.transpose(2, 0, 1)) / np.float32(255)
        planted.append(PlantedOutput(int(index), planes, fault))
    return planted

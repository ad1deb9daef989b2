"""Lists of candidates with their true errors.

A task's lists are its directories `models` and `runs/RUN`. Each has one directory of outputs
per candidate.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.tasks import find_tasks, load_tensor

MODELS = "models"
# A list whose true errors differ by less than this fraction has no order to find.
TIE_FRACTION = 0.005


@dataclass(frozen=True)
class CandidateList:
    task_directory: Path
    name: str

    @property
    def label(self) -> str:
        return f"{self.task_directory.name}/{self.name}"

    @property
    def directories(self) -> list[Path]:
        parent = self.task_directory / (MODELS if self.name == MODELS else f"runs/{self.name}")
        return sorted(parent.iterdir())

    @cached_property
    def targets(self) -> Tensor:
        return load_tensor(self.task_directory / "target")

    def load_outputs(self, directory: Path) -> Tensor:
        return load_tensor(directory, self.targets.shape[1])

    def compute_true_errors(self) -> np.ndarray:
        """Return the L1 errors (candidates, images), in the order of the images' names."""
        truth = self.load_outputs(self.task_directory / "truth")
        errors = [(self.load_outputs(d) - truth).abs().mean((1, 2, 3)) for d in self.directories]
        return torch.stack(errors).numpy()


def find_lists(collection: Path, task_names: list[str] | None = None) -> list[CandidateList]:
    return [
        CandidateList(task_directory, path.name)
        for task_directory in find_tasks(collection, task_names)
        for path in (*task_directory.glob(MODELS), *sorted(task_directory.glob("runs/*")))
    ]


def iterate_pending_lists(
    options: argparse.Namespace, directory_name: str
) -> Iterator[tuple[CandidateList, Path]]:
    """Yield each list without a result, and the path WORK/`directory_name`/.../LIST.json for it."""
    for collection in options.collections:
        for candidate_list in find_lists(collection, options.tasks):
            path = options.work / directory_name / collection.name / f"{candidate_list.label}.json"
            if not path.exists():
                yield candidate_list, path
            print(candidate_list.label, flush=True)


def read_results(directory: Path) -> dict[str, dict[str, Any]]:
    """Return one collection's stored results by list label."""
    paths = sorted(directory.glob("*/*.json"))
    return {f"{path.parent.name}/{path.stem}": json.loads(path.read_text()) for path in paths}


def is_tie(true_errors: np.ndarray) -> bool:
    return bool(np.ptp(true_errors) <= TIE_FRACTION * true_errors.min())

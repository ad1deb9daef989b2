"""The true pairs that an audit keeps in its run directory."""

from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel

from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.storage.files import compute_digest
from ganbound.storage.run_directory import RunDirectory
from ganbound.storage.tensors import load_tensors, save_tensors

PAIR_INDEX_FILE = "true-pairs/index.json"


class PairRecord(BaseModel, frozen=True):
    name: str
    # Both of the decoded pixels.
    input_checksum: int
    truth_checksum: int

    @cached_property
    def key(self) -> str:
        return compute_digest([self.name, self.input_checksum, self.truth_checksum])

    def get_truth_path(self, directory: RunDirectory) -> Path:
        return directory.get_path("true-pairs", f"{self.key}.safetensors")

    def save_truth(self, directory: RunDirectory, truth: Pixels) -> None:
        """Store `truth` (H, W, C; 0..1), in 8 bits if that is lossless."""
        quantized = (truth.clip(0, 1) * 255).round().astype(np.uint8)
        stored = quantized if np.array_equal(quantized / np.float32(255), truth) else truth
        save_tensors(self.get_truth_path(directory), {"truth": torch.tensor(stored)})

    def load_truth(self, directory: RunDirectory) -> Pixels:
        """Return the true output (H, W, C) in 0..1, at its own resolution."""
        stored = load_tensors(self.get_truth_path(directory))[0]["truth"].numpy()
        return stored / np.float32(255) if stored.dtype == np.uint8 else stored


class PairIndex(BaseModel):
    records: list[PairRecord] = []
    # Which of the given true outputs were excluded or are suspect, and why.
    notes: list[str] = []
    # Which pairs of an earlier command were removed.
    removal_notes: list[str] = []
    # By candidate key and record key, the true error.
    errors: dict[str, dict[str, float]] = {}

    @classmethod
    def from_directory(cls, directory: RunDirectory) -> Self:
        """Return an empty index if the run has none."""
        try:
            return cls.model_validate_json((directory.path / PAIR_INDEX_FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValueError:
            raise InputError(
                f"{directory.path / PAIR_INDEX_FILE} is corrupt. Delete it, and repeat `audit` "
                "with --truth."
            ) from None

    def has_truth_files(self, directory: RunDirectory) -> bool:
        return all(record.get_truth_path(directory).exists() for record in self.records)

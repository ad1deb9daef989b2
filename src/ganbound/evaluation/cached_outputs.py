"""What a ranking keeps of one candidate's outputs, and its files in a run directory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel
from torch import Tensor

from ganbound.candidates.input_sample import get_indices
from ganbound.estimate.consistency import CcaConsistencyModel
from ganbound.estimate.statistics import OutputStatistics
from ganbound.schemas.codes import Flaw
from ganbound.storage.run_directory import RunDirectory
from ganbound.storage.tensors import load_metadata, load_tensors, save_tensors
from ganbound.tensor_dicts import flatten_record, get_tensor_fields, restore_record

_STATISTICS_PREFIX = "statistics"


class OutputsMetadata(BaseModel):
    # The inputs that the candidate has an output for.
    names: list[str] = []
    # Set if it could not be measured.
    flaw: Flaw | None = None
    note: str = ""
    # The mean distance between two whole outputs.
    diversity: float = 0.0
    # Whether its outputs have fewer pixels than they are evaluated at.
    is_downscaled: bool = False
    # The number of `names` whose outputs are known to show another input.
    mispaired_count: int = 0


@dataclass(frozen=True)
class CachedOutputs:
    """Tensors have one row for each of `metadata.names`."""

    metadata: OutputsMetadata
    # (N, C, S, S), at the working size.
    crops: Tensor = torch.empty(0)  # noqa: RUF009
    # None if the candidate could not be measured.
    statistics: OutputStatistics | None = None
    # Only a fresh measurement has it. `OutputsCache` stores it in a file of its own.
    consistency_model: CcaConsistencyModel | None = None

    @classmethod
    def from_failure(cls, flaw: Flaw, note: str) -> Self:
        return cls(OutputsMetadata(flaw=flaw, note=note))

    def select_images(self, names: list[str]) -> Self:
        if self.statistics is None or names == self.metadata.names:
            return self
        rows, images = get_indices(names, self.metadata.names), self.statistics.images
        return replace(
            self,
            metadata=self.metadata.model_copy(update={"names": names}),
            crops=self.crops[rows],
            statistics=replace(self.statistics, images=images.select_rows(images.indices[rows])),
        )


@dataclass(frozen=True)
class OutputsCache:
    """Files are named by a key that changes whenever the candidate's outputs may have."""

    directory: RunDirectory

    def __contains__(self, key: str) -> bool:
        return self.directory.get_outputs_path(key).exists()

    def save_outputs(self, key: str, outputs: CachedOutputs) -> None:
        # First, since the second file marks the measurement as complete.
        if (model := outputs.consistency_model) is not None:
            path = self.directory.get_consistency_model_path(key)
            save_tensors(path, get_tensor_fields(model), model.folds)
        tensors = {"crops": outputs.crops.half()}
        if outputs.statistics is not None:
            tensors |= flatten_record(outputs.statistics, _STATISTICS_PREFIX)
        save_tensors(self.directory.get_outputs_path(key), tensors, outputs.metadata.model_dump())

    def load_outputs(self, key: str) -> CachedOutputs:
        tensors, stored_metadata = load_tensors(self.directory.get_outputs_path(key))
        metadata = OutputsMetadata(**stored_metadata)
        if metadata.flaw is not None:
            return CachedOutputs(metadata)
        statistics = restore_record(OutputStatistics, tensors, _STATISTICS_PREFIX)
        return CachedOutputs(metadata, tensors["crops"].float(), statistics)

    def load_image_names(self, key: str) -> list[str]:
        return OutputsMetadata(**load_metadata(self.directory.get_outputs_path(key))).names

    def load_consistency_model(self, key: str) -> CcaConsistencyModel:
        tensors, folds = load_tensors(self.directory.get_consistency_model_path(key))
        return CcaConsistencyModel(folds, **tensors)

    def get_paths(self, key: str) -> tuple[Path, Path]:
        return self.directory.get_outputs_path(key), self.directory.get_consistency_model_path(key)

"""Algorithm 4's store: every network's state and all promotions, in the run directory."""

from pathlib import Path

import safetensors.torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ganbound.candidates.checkpoints import save_weights
from ganbound.errors import InputError
from ganbound.schemas.search_results import RungResult
from ganbound.search.jobs import JobResult, TrialState
from ganbound.search.plan import NetworkSpec, SearchPlan
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import STATE_DIRECTORY, RunDirectory
from ganbound.storage.tensors import load_metadata, save_tensors

_SEARCH_STATE_FILE = "search.json"


class SearchState(BaseModel):
    # The aliases are the stored keys.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    elapsed_seconds: float = Field(default=0.0, alias="elapsed")
    # Under a time limit, the duration of a trial that trains in full.
    full_trial_seconds: float | None = Field(default=None, alias="full_seconds")
    # By trial name, one result for each rung after which trials were promoted.
    rungs: dict[str, list[RungResult]] = {}


class SearchStore:
    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._trial_states: dict[str, TrialState] = {}
        self._path = directory.get_path(STATE_DIRECTORY, _SEARCH_STATE_FILE)
        self.search_state = SearchState()
        if self._path.exists():
            try:
                self.search_state = SearchState.model_validate_json(self._path.read_bytes())
            except ValidationError:
                raise InputError(
                    f"{self._path} is corrupt. Restore it, or use another --out."
                ) from None

    def save_search_state(self) -> None:
        write_atomic(self._path, self.search_state.model_dump_json())

    def get_state(self, network: NetworkSpec) -> TrialState:
        if network.name not in self._trial_states:
            path = self._directory.get_state_path(network.name)
            metadata = load_metadata(path) if path.exists() else {}
            self._trial_states[network.name] = TrialState.model_validate(metadata)
        return self._trial_states[network.name]

    def compute_progress(self, plan: SearchPlan) -> float:
        """Return the completed fraction of the work in `plan`, from 0 to 1."""
        completed_work = sum(self.get_state(network).trained_fraction for network in plan.networks)
        return min(1.0, completed_work / plan.total_work)

    def get_weights_path(self, network: NetworkSpec) -> Path:
        """The file has the weights at the end of the network's last complete rung.

        That of a paper witness has its last admissible weights, if it had any.
        """
        if network.is_witness:
            return self._directory.get_witness_path(network.name)
        return self._directory.get_checkpoint_path(network.name)

    def read_trainer_bytes(self, network: NetworkSpec) -> bytes | None:
        """Return the content of the state file, or None if `network` has not started."""
        if not self.get_state(network).steps:
            return None
        return self._directory.get_state_path(network.name).read_bytes()

    def save_job_result(self, network: NetworkSpec, result: JobResult) -> None:
        # The state file is written last, since it marks the weights file as complete.
        if result.weights_bytes is not None:
            weights = safetensors.torch.load(result.weights_bytes)
            save_weights(self.get_weights_path(network), weights, network.method)
        write_atomic(self._directory.get_state_path(network.name), result.trainer_bytes)
        self._trial_states[network.name] = result.state

    def discard_trainer(self, network: NetworkSpec) -> None:
        """Free the disk space of a network that will not train again. Its metadata is kept."""
        path = self._directory.get_state_path(network.name)
        save_tensors(path, {}, self.get_state(network).model_dump())

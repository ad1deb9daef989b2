"""The layout of a run directory, and its format version."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ganbound.errors import InputError

FORMAT = 2
MANIFEST_FILE = "run.json"
RESULT_FILE = "result.json"
RESULT_BACKUP_FILE = ".result-backup.json"
REPORT_FILE = "report.html"
INVENTORY_FILE = "inventory.json"
HEAT_MAP_DIRECTORY = "heatmaps"
OVERLAY_DIRECTORY = "overlays"
REVIEW_FILE = "review.csv"
STATE_DIRECTORY = "state"
STAGING_DIRECTORY = ".staging"
# The files that the run wrote. In STAGING_DIRECTORY, it marks the staged files as complete.
FILE_LIST = ".files"

_TENSOR_SUFFIX = ".safetensors"
_STEP_NAME_PATTERN = re.compile(r"step-\d{7,}")


def read_file_list(path: Path) -> set[str]:
    """Return the relative paths in a file with one JSON string on each line, if it exists."""
    names = set()
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                names.add(str(json.loads(line)))
    return names


@dataclass(frozen=True)
class RunDirectory:
    """Resolves the paths of a run's files. `OutputDirectory.run` gives one that may be written."""

    path: Path
    # Called with each resolved path, so that the writing command can record its files.
    register_file: Callable[[Path], object] | None = None

    @property
    def is_started(self) -> bool:
        return (self.path / MANIFEST_FILE).exists()

    @property
    def is_finished(self) -> bool:
        return (self.path / RESULT_FILE).exists()

    @property
    def has_pending_commit(self) -> bool:
        """Whether a complete result is staged, and not all its files are in place yet."""
        return (self.path / STAGING_DIRECTORY / FILE_LIST).exists()

    @property
    def estimator_path(self) -> Path:
        return self.get_path(f"estimator{_TENSOR_SUFFIX}")

    @property
    def evaluation_path(self) -> Path:
        """A cache of the references' outputs for the inputs that candidates are compared on."""
        return self.get_state_path("evaluation")

    def get_path(self, *parts: str) -> Path:
        path = self.path.joinpath(*parts)
        if self.register_file is not None:
            self.register_file(path)
        return path

    def get_checkpoint_path(self, name: str) -> Path:
        return self.get_path("checkpoints", name + _TENSOR_SUFFIX)

    def get_witness_path(self, name: str) -> Path:
        return self.get_path("witnesses", name + _TENSOR_SUFFIX)

    def get_state_path(self, name: str) -> Path:
        return self.get_path(STATE_DIRECTORY, name + _TENSOR_SUFFIX)

    def get_outputs_path(self, candidate_key: str) -> Path:
        return self.get_path("outputs", candidate_key + _TENSOR_SUFFIX)

    def get_consistency_model_path(self, candidate_key: str) -> Path:
        return self.get_path("consistency", candidate_key + _TENSOR_SUFFIX)

    def list_checkpoint_names(self) -> list[str]:
        """Return the run's own checkpoints, without any file that the user has added."""
        paths = (self.path / "checkpoints").glob(f"*{_TENSOR_SUFFIX}")
        names = sorted(path.stem for path in paths)
        if self.is_finished:
            result = self.read_result_json()
            ranked = {
                row["name"] for key in ("candidates", "trials") for row in result.get(key, ())
            }
            return [name for name in names if name in ranked]
        # An unfinished run of format 1 has no list, or one without its earlier steps.
        own_files = read_file_list(self.path / FILE_LIST)
        return [
            name
            for name in names
            if not own_files
            or f"checkpoints/{name}{_TENSOR_SUFFIX}" in own_files
            or _STEP_NAME_PATTERN.fullmatch(name)
        ]

    def read_manifest_json(self) -> dict[str, Any]:
        if not self.is_started:
            raise InputError(
                f"{self.path} is not a ganbound run: it has no {MANIFEST_FILE}. "
                "Pass the --out directory of `train`, `audit`, `select` or `tune`."
            )
        return self._read_versioned_json(MANIFEST_FILE)

    def read_result_json(self) -> dict[str, Any]:
        return self._read_versioned_json(RESULT_FILE)

    def _read_versioned_json(self, name: str) -> dict[str, Any]:
        path, staged_path = self.path / name, self.path / STAGING_DIRECTORY / name
        # The manifest and the result must be of the same commit.
        if self.has_pending_commit and staged_path.exists():
            path = staged_path
        try:
            content = json.loads(path.read_bytes())
            version = int(content["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is corrupt, or was not written by ganbound. Restore it, or use another "
                "directory."
            ) from None
        if version > FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and this ganbound reads up to {FORMAT}. "
                "Upgrade ganbound."
            )
        return content

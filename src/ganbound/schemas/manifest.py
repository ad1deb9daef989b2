"""What a run was started with: enough to rebuild its networks, and to check a resume."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ganbound.errors import InputError
from ganbound.images.domain import Domain
from ganbound.images.paths import get_location_path
from ganbound.methods.catalog import UnknownMethodError
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.results import ErrorUnits
from ganbound.schemas.run_settings import AuditSettings, RunSettings, TrainSettings
from ganbound.schemas.search_settings import SelectSettings, TuneSettings
from ganbound.storage.relative_paths import from_stored_path, locate_model_directory, to_stored_text
from ganbound.storage.run_directory import FORMAT, RunDirectory

# A name that cannot lead out of the directory that it is joined to.
_DIRECTORY_NAME_PATTERN = r"^[^./][^/]*$" if os.sep == "/" else r"^[^./\\:][^/\\:]*$"
_UNIT_NAMES = {"HU": "HU", "MRI": "per mille of the bright level"}


class ImageSetRecord(BaseModel):
    domain: Domain
    images: int
    fingerprint: str
    # None for images in memory.
    location: str | None = None
    # `compute_path_digest` of the location, which identifies it after the run was moved alone.
    location_digest: str = ""
    # Image counts, if the method takes classes. `generate` creates a directory of each name.
    classes: dict[Annotated[str, Field(pattern=_DIRECTORY_NAME_PATTERN)], int] = {}


class MaskRecord(BaseModel):
    # None for masks in memory.
    location: str | None
    # Of the masks of the sample.
    fingerprint: str


class Manifest(BaseModel):
    """Its paths are absolute in memory, and relative to the run directory in `run.json`."""

    # As stored. `runs/migration.py` converts the other files of an older format.
    format: int = FORMAT
    command: str
    settings: RunSettings
    source: ImageSetRecord
    target: ImageSetRecord

    @property
    def units(self) -> ErrorUnits:
        domain, is_squared = self.target.domain, self.settings.loss == "l2"
        name = _UNIT_NAMES.get(
            domain.units, "file units" if domain.dtype == "float32" else "levels"
        )
        span = domain.high - domain.low
        if is_squared:
            return ErrorUnits(name=f"{name}, squared", factor=span**2)
        return ErrorUnits(name=name, factor=span)

    def list_paths(self) -> list[Path]:
        """Return the sets, candidates and model directories that it refers to."""
        paths = []

        def record_path(text: str) -> str:
            paths.append(get_location_path(text))
            return text

        _convert_paths(self.model_dump(), record_path, record_path)
        return [path for path in paths if path.is_absolute()]


class TrainManifest(Manifest):
    command: Literal["train"] = "train"
    settings: TrainSettings


class SelectManifest(Manifest):
    command: Literal["select"] = "select"
    settings: SelectSettings


class TuneManifest(Manifest):
    command: Literal["tune"] = "tune"
    settings: TuneSettings


class AuditManifest(Manifest):
    command: Literal["audit"] = "audit"
    settings: AuditSettings
    # The directory that holds the inputs. None for SOURCE, and for images in memory.
    inputs: CandidateSpec | None
    inputs_fingerprint: str
    # The names of the inputs that the candidates are compared on.
    sample: list[str]
    sample_fingerprint: str
    mask: MaskRecord | None = None
    candidates: list[CandidateSpec]
    # By the name of each directory of outputs, a digest that recognizes a copy of it.
    content_digests: dict[str, str] = {}
    # Whether reading or running failed for some image, so that a repeated command tries again.
    has_failures: bool = False

    def has_same_candidates(self, other: "AuditManifest") -> bool:
        # A stored note has relative paths.
        fields: Any = {
            "include": {"inputs", "inputs_fingerprint", "candidates"},
            "exclude": {"candidates": {"__all__": {"note"}}},
        }
        return bool(self.model_dump(**fields) == other.model_dump(**fields))


MANIFEST_TYPES: dict[str, type[Manifest]] = {
    "train": TrainManifest,
    "select": SelectManifest,
    "tune": TuneManifest,
    "audit": AuditManifest,
}
_MANIFEST_ADAPTER: TypeAdapter[Manifest] = TypeAdapter(
    Annotated[
        TrainManifest | SelectManifest | TuneManifest | AuditManifest,
        Field(discriminator="command"),
    ]
)


def get_candidate_key(spec: CandidateSpec) -> str:
    """Return the stem of the candidate's files in an audit. It is the same at any location."""
    return spec.model_copy(update={"location": ""}).key


def serialize_manifest(manifest: Manifest, run_path: Path) -> str:
    convert_path = partial(to_stored_text, base_directory=run_path)
    content = manifest.model_dump(mode="json")
    return json.dumps(_convert_paths(content, convert_path, convert_path), indent=2)


def read_manifest(directory: RunDirectory) -> Manifest:
    convert_location = partial(from_stored_path, base_directory=directory.path)
    convert_setting = partial(locate_model_directory, base_directory=directory.path)
    content = _convert_paths(directory.read_manifest_json(), convert_location, convert_setting)
    try:
        return _MANIFEST_ADAPTER.validate_python(content)
    except ValidationError as error:
        if isinstance(cause := error.errors()[0].get("ctx", {}).get("error"), UnknownMethodError):
            raise InputError(f"Cannot open {directory.path}. {cause}") from None
        raise InputError(
            f"The run.json of {directory.path} is corrupt. Restore it, or use another directory."
        ) from None


def _convert_paths(
    content: Any,
    convert_location: Callable[[str], str],
    convert_setting: Callable[[str], str],
) -> Any:
    """Return the dumped manifest `content`, with each string that may be a path converted."""

    def convert_value(value: Any, key: str, is_setting: bool) -> Any:
        if isinstance(value, dict):
            is_setting = is_setting or key == "settings"
            return {name: convert_value(item, name, is_setting) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [convert_value(item, key, is_setting) for item in value]
        if isinstance(value, str) and is_setting:
            return convert_setting(value)
        return convert_location(value) if isinstance(value, str) and key == "location" else value

    return convert_value(content, "", False)

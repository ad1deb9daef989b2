"""Converting candidate arguments to a `CandidateSpec` for each candidate that they contain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ganbound.candidates.input_sample import InputSample
from ganbound.candidates.loaders import LOADERS, LoadContext, compute_fingerprint
from ganbound.candidates.loaders.candidate_path import CandidatePath
from ganbound.candidates.loaders.discovery_context import DiscoveryContext
from ganbound.candidates.loaders.memory import MemoryLoader
from ganbound.candidates.loaders.visuals import VisualsLoader
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.candidates.series import assign_series
from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.images.listing import escape_unprintable, find_image_files
from ganbound.images.paths import is_path
from ganbound.images.sources import ImageSource
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.run_settings import CandidateSettings

# As in PROJECT/lightning_logs/version_0/checkpoints.
_MAX_RUN_DEPTH = 3


@dataclass
class CandidateDiscovery:
    """Finds the candidates in the arguments that `name_candidates` returns. Writes no files."""

    settings: CandidateSettings
    preprocessor: Preprocessor
    admissibility: AdmissibilityCheck
    device: torch.device
    # Messages for the user about each automatic choice.
    notes: list[str] = field(default_factory=list)
    _objects: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def context(self) -> LoadContext:
        """The context that loads the discovered candidates, including those in memory."""
        return LoadContext(self.preprocessor, self.device, self._objects)

    def find_candidates(
        self, named: Mapping[str, Any], inputs: ImageSource, target_names: Sequence[str] = ()
    ) -> list[CandidateSpec]:
        """Return a fingerprinted spec for each candidate, such as each epoch of a run.

        Args:
            named: Paths and in-memory objects, by name.
            inputs: The images that the candidates translate.
            target_names: The target images' names, to detect outputs in the wrong direction.
        """
        discovery = self._create_discovery_context(target_names)
        specs = []
        for name, value in named.items():
            if is_path(value):
                for candidate in _split_runs(
                    CandidatePath.from_argument(name, value, inputs.pages)
                ):
                    specs += _discover_specs(candidate, inputs, discovery)
            else:
                self._objects[name] = value
                specs.append(MemoryLoader().create_spec(name, inputs, discovery))
        for spec in specs:
            spec.fingerprint = compute_fingerprint(spec)
        assign_series(specs)
        self.notes += discovery.describe_run_modes()
        return specs

    def find_bundled_inputs(
        self, named: Mapping[str, Any], compute_misfit: Callable[[InputSample], float]
    ) -> CandidateSpec | None:
        """Return the spec, for `open_recorded_inputs`, of the first results directory's inputs.

        Returns None if `named` has no results directory, or also has a plain directory of
        outputs, which contains translations of SOURCE. `compute_misfit` must exceed 1 for a
        sample that does not resemble the source images.
        """
        candidates = [CandidatePath.from_argument(n, v) for n, v in named.items() if is_path(v)]
        directories = [c for c in candidates if c.path.is_dir() and not _find_runs(c.path)]
        discovery = self._create_discovery_context()
        return VisualsLoader().find_inputs(directories, compute_misfit, discovery)

    def _create_discovery_context(self, target_names: Sequence[str] = ()) -> DiscoveryContext:
        return DiscoveryContext(
            self.settings, self.context, self.admissibility, self.notes, target_names
        )


def _discover_specs(
    candidate: CandidatePath, inputs: ImageSource, discovery: DiscoveryContext
) -> list[CandidateSpec]:
    """Return the specs from the first loader that recognizes `candidate`."""
    for loader in LOADERS.values():
        if specs := loader.discover_specs(candidate, inputs, discovery):
            return specs
    raise AssertionError(f"The last loader must accept every path, including {candidate.path}.")


def _split_runs(candidate: CandidatePath) -> list[CandidatePath]:
    """Split a directory of runs into its runs. Any other path is returned unchanged."""
    runs = _find_runs(candidate.path) if candidate.is_whole_directory else []
    return [
        CandidatePath(
            escape_unprintable(f"{candidate.name}/{run.relative_to(candidate.path).as_posix()}"),
            run,
        )
        for run in runs
        if run != candidate.path
    ] or [candidate]


def _find_runs(directory: Path, max_depth: int = _MAX_RUN_DEPTH) -> list[Path]:
    """Return `directory` if it is a run, and otherwise the runs inside it."""
    if _is_run_directory(directory):
        return [directory]
    children = sorted(p for p in directory.iterdir() if p.is_dir() and not p.name.startswith("."))
    if runs := [path for path in children if _is_run_directory(path)]:
        return runs
    if max_depth == 1 or not children or find_image_files(directory):
        return []
    return [run for path in children for run in _find_runs(path, max_depth - 1)]


def _is_run_directory(directory: Path) -> bool:
    return any(loader.is_run_directory(directory) for loader in LOADERS.values())

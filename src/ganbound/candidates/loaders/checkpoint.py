"""Candidates that are the checkpoints of a ganbound run."""

from pathlib import Path
from typing import override

import torch

from ganbound.candidates.checkpoints import load_translator
from ganbound.candidates.loaders.base import CandidateLoader, ExportableNetwork
from ganbound.candidates.loaders.candidate_path import CandidatePath
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.loaders.discovery_context import DiscoveryContext
from ganbound.candidates.network import NetworkMapping
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.candidates.translations import TiledNetwork
from ganbound.errors import CandidateError, InputError
from ganbound.images.sources import ImageSource
from ganbound.nets.translator import Translator
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import read_manifest
from ganbound.storage.run_directory import RunDirectory

# Other programs also write a run.json, so a run must have one of these too.
_NETWORK_DIRECTORIES = ("checkpoints", "witnesses")


class CheckpointLoader(CandidateLoader):
    is_runnable = True

    @override
    def is_run_directory(self, directory: Path) -> bool:
        return RunDirectory(directory).is_started and any(
            (directory / name).is_dir() for name in _NETWORK_DIRECTORIES
        )

    @override
    def discover_specs(
        self, candidate: CandidatePath, inputs: ImageSource, discovery: DiscoveryContext
    ) -> list[CandidateSpec]:
        if not (candidate.is_whole_directory and self.is_run_directory(candidate.path)):
            return []
        if names := RunDirectory(candidate.path).list_checkpoint_names():
            return [_create_checkpoint_spec(candidate, name) for name in names]
        spec = CandidateSpec(name=candidate.name, kind="checkpoint", location=candidate.location)
        spec.flaw, spec.note = "broken", f"{candidate.path} is a run that has no checkpoints."
        return [spec]

    @override
    def load_translation(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> TiledNetwork:
        network, training_preprocessor = _load_checkpoint(spec, context.device)
        return TiledNetwork(
            NetworkMapping(network),
            training_preprocessor.settings,
            training_domains=(training_preprocessor.source, training_preprocessor.target),
            domains=(context.preprocessor.source, context.preprocessor.target),
        )

    @override
    def load_exportable(self, spec: CandidateSpec, context: LoadContext) -> ExportableNetwork:
        network, preprocessor = _load_checkpoint(spec, context.device)
        settings, source = preprocessor.settings, preprocessor.source
        side = settings.size if settings.fit == "scale" else None
        return ExportableNetwork(network, source.channels, side, source, preprocessor.target)

    @override
    def get_content_path(self, spec: CandidateSpec) -> Path:
        return RunDirectory(Path(spec.location)).get_checkpoint_path(spec.part)

    @override
    def check_unchanged(self, spec: CandidateSpec) -> None:
        # A run records no fingerprints for its own checkpoints.
        if spec.fingerprint:
            super().check_unchanged(spec)


def _create_checkpoint_spec(run: CandidatePath, checkpoint_name: str) -> CandidateSpec:
    name = f"{run.name}/{checkpoint_name}"
    spec = CandidateSpec(name=name, kind="checkpoint", location=run.location, part=checkpoint_name)
    # The trials of a search are separate models, and form no series.
    if (step := checkpoint_name.removeprefix("step-")).isdecimal():
        spec.series, spec.step = run.name, int(step)
    return spec


def _load_checkpoint(spec: CandidateSpec, device: torch.device) -> tuple[Translator, Preprocessor]:
    """Return the network, and the preprocessor of the run that trained it."""
    directory = RunDirectory(Path(spec.location))
    try:
        manifest = read_manifest(directory)
        path = directory.get_checkpoint_path(spec.part)
        domains = manifest.source.domain, manifest.target.domain
        network = load_translator(path, manifest.settings, *domains, device)
    except InputError as error:
        raise CandidateError(str(error)) from None
    return network, Preprocessor.from_manifest(manifest)

"""A stored run, as `translate`, `score`, `validate`, `export` and `Monitor` read it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from ganbound.candidates.input_sample import InputSample, choose_names, compute_max_image_count
from ganbound.candidates.loaders import LoadContext, get_loader, load_translation
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.candidates.translations import Translation
from ganbound.errors import InputError
from ganbound.estimate.consistency import CcaConsistencyModel
from ganbound.evaluation.cached_outputs import OutputsCache
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.evaluation.image_evidence import KnownInputs
from ganbound.evaluation.image_scoring import ImageScorer, ScoredCandidate, compute_heat_limit
from ganbound.evaluation.network_evaluator import compute_network_key
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.images.paths import get_location_path
from ganbound.images.sources import ImageSource
from ganbound.options import PathLike, to_path
from ganbound.progress import Progress
from ganbound.runs.migration import Format1ScoringData, migrate_manifest, migrate_result
from ganbound.runs.relocation import locate_candidate
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import AuditManifest, Manifest, get_candidate_key, read_manifest
from ganbound.schemas.results import AuditResult, RunResult, TrainResult
from ganbound.schemas.search_results import SearchResult
from ganbound.storage.files import compute_digest, compute_file_digest, compute_path_digest
from ganbound.storage.run_directory import RunDirectory
from ganbound.training.devices import resolve_device

_RESULT_TYPES: dict[str, type[RunResult]] = {
    "train": TrainResult,
    "audit": AuditResult,
    "select": SearchResult,
    "tune": SearchResult,
}


def read_stored_manifest(directory: RunDirectory) -> Manifest | None:
    """Return None if no run has been started in `directory`."""
    return migrate_manifest(read_manifest(directory)) if directory.is_started else None


def read_result[ResultType: RunResult](
    directory: RunDirectory, result_type: type[ResultType]
) -> ResultType:
    # A result that was stored without a version must not get the current one.
    content = {"version": None} | migrate_result(directory.read_result_json())
    return result_type(**content, run=directory.path)


@dataclass(frozen=True)
class ScoringData:
    """The files of a run that scoring an image needs."""

    directory: RunDirectory
    manifest: Manifest

    @property
    def fingerprint(self) -> str:
        return compute_file_digest(self.directory.estimator_path)

    def load_estimator(
        self, inputs: ImageSource, device: torch.device, progress: Progress
    ) -> RunEstimator:
        encoder = load_encoder(self.manifest.settings.encoder, device, progress)
        preprocessor = Preprocessor.from_manifest(self.manifest)
        return RunEstimator.from_file(self.directory.estimator_path, preprocessor, encoder)

    def load_consistency_model(self, spec: CandidateSpec) -> CcaConsistencyModel:
        key = get_candidate_key(spec)
        if not isinstance(self.manifest, AuditManifest):
            key = compute_network_key(self.directory.get_checkpoint_path(spec.name))
        return OutputsCache(self.directory).load_consistency_model(key)


@dataclass(frozen=True)
class StoredRun:
    directory: RunDirectory
    manifest: Manifest
    # None while the run is unfinished.
    result: RunResult | None
    device: torch.device

    @classmethod
    def from_path(cls, run: PathLike | RunResult, device: str, from_noise: bool = False) -> Self:
        """`from_noise` says which kind of model the caller expects."""
        directory = RunDirectory(run.run if isinstance(run, RunResult) else to_path(run))
        manifest = migrate_manifest(read_manifest(directory))
        if from_noise and not manifest.settings.from_noise:
            raise InputError(
                f"The model in {directory.path} translates images, and draws none from noise. "
                "Use `translate`."
            )
        if manifest.settings.from_noise and not from_noise:
            raise InputError(
                f"The model in {directory.path} draws images from noise, and translates none. "
                "Use `generate`, then `compare`."
            )
        result_type = _RESULT_TYPES[manifest.command]
        result = read_result(directory, result_type) if directory.is_finished else None
        return cls(directory, manifest, result, resolve_device(device))

    @property
    def finished_result(self) -> RunResult:
        if self.result is None:
            raise InputError(
                f"{self.directory.path} is unfinished. Repeat its {self.manifest.command} command."
            )
        return self.result

    @property
    def preprocessor(self) -> Preprocessor:
        return Preprocessor.from_manifest(self.manifest)

    @property
    def inference_fields(self) -> dict[str, Any]:
        """The fields of an `InferenceResult` that come from the run."""
        verdict = {name: getattr(self.result, name, None) for name in ("status", "best")}
        return verdict | {"settings": self.manifest.settings.model_dump()}

    @cached_property
    def specs(self) -> dict[str, CandidateSpec]:
        """By candidate name."""
        if isinstance(manifest := self.manifest, AuditManifest):
            path = self.directory.path
            return {s.name: locate_candidate(s, manifest, path) for s in manifest.candidates}
        location = str(self.directory.path)
        return {
            name: CandidateSpec(name=name, kind="checkpoint", location=location, part=name)
            for name in self.directory.list_checkpoint_names()
        }

    @property
    def has_bound(self) -> bool:
        """Whether any admissible mapping bounds the errors of its candidates."""
        return self.finished_result.image_scale.bound_factor is not None

    @property
    def fingerprint(self) -> str:
        """Changes whenever the run's image estimates do."""
        scale = self.finished_result.image_scale.model_dump()
        return compute_digest([self._scoring_data.fingerprint, scale])

    def find_input_directories(self, out: PathLike) -> list[Path]:
        """Return the run's images and pretrained models. Nothing may be written among them.

        The stored paths are wrong if the run was moved alone, so each ancestor of `out` is also
        compared with the digests of the sets' locations.
        """
        records = self.manifest.source, self.manifest.target
        locations = [record.location for record in records]
        models = self.manifest.settings.encoder, self.manifest.settings.features
        locations += [m for m in models if isinstance(m, str) and Path(m).is_absolute()]
        if isinstance(manifest := self.manifest, AuditManifest):
            specs = [spec for spec in (manifest.inputs, *self.specs.values()) if spec]
            locations += [spec.location for spec in specs if get_loader(spec).is_image_directory]
        digests, path = {record.location_digest for record in records}, to_path(out).absolute()
        ancestors = dict.fromkeys((path, *path.parents, *path.resolve().parents))
        return [
            *(get_location_path(location) for location in locations if location),
            *(ancestor for ancestor in ancestors if compute_path_digest(ancestor) in digests),
        ]

    def check_has_bound(self, remedy: str) -> None:
        if not self.has_bound:
            raise InputError(
                f"{self.directory.path} has no admissible witness or reference, so its estimates "
                f"are unreliable. {remedy}, or train for longer in a new run."
            )

    def warn_on_status(self, progress: Progress) -> None:
        """Say nothing if the run is unfinished or `ok`."""
        if self.result is not None and self.result.status != "ok":
            progress.say(f"The run's verdict is {self.result.status}. {self.result.explanation}")

    def get_spec(self, name: str | None) -> CandidateSpec:
        """Return the candidate `name` or, for None, the run's best."""
        path = self.directory.path
        if name is None and (name := (result := self.finished_result).best) is None:
            raise InputError(
                f"{path} has no chosen checkpoint. {result.explanation} {result.advice} "
                f"To use one all the same, add --checkpoint {result.scored}."
            )
        if name not in self.specs:
            names = ", ".join(self.specs) or "none yet"
            raise InputError(f"{path} has no checkpoint {name!r}. It has: {names}.")
        return self.specs[name]

    def get_runnable_spec(self, name: str | None) -> CandidateSpec:
        """`get_spec`, for a candidate that can translate new images."""
        spec = self.get_spec(name)
        if not (loader := get_loader(spec)).is_runnable:
            raise InputError(
                f"{spec.name} is not a model that {self.directory.path} can run. To score its "
                "outputs for other images, pass them to `score` as --outputs."
            )
        loader.check_unchanged(spec)
        return spec

    def load_translation(self, spec: CandidateSpec, inputs: ImageSource) -> Translation:
        return load_translation(spec, inputs, LoadContext(self.preprocessor, self.device))

    def load_estimator(self, inputs: ImageSource, progress: Progress) -> RunEstimator:
        """`inputs` are the images to be scored. Only a migration may need them."""
        _ = self.finished_result
        return self._scoring_data.load_estimator(inputs, self.device, progress)

    def load_scored_candidate(
        self, spec: CandidateSpec, translation: Translation
    ) -> ScoredCandidate:
        """For the run's own candidate `spec`, whose outputs `translation` gives."""
        result = self.finished_result.candidate(spec.name)
        if result.mismatch is None:
            raise InputError(f"{spec.name} is {result.flaw}, and cannot be scored.")
        if isinstance(self.manifest, AuditManifest):
            # Its files are named after the stored spec, which differs after a move or a copy.
            spec = next(stored for stored in self.manifest.candidates if stored.name == spec.name)
        model = self._scoring_data.load_consistency_model(spec)
        return ScoredCandidate(spec.name, translation, model, compute_heat_limit(result))

    def create_scorer(self, run_estimator: RunEstimator, candidate: ScoredCandidate) -> ImageScorer:
        scale = self.finished_result.image_scale
        return ImageScorer(run_estimator, scale, candidate, self.known_inputs)

    @cached_property
    def known_inputs(self) -> KnownInputs | None:
        """None unless the run is an audit of unrelated candidates."""
        weights = self.finished_result.image_scale.peer_weights
        specs = self.manifest.candidates if isinstance(self.manifest, AuditManifest) else []
        cache = OutputsCache(self.directory)
        statistics = {
            spec.name: cache.load_outputs(get_candidate_key(spec)).statistics
            for spec in specs
            if spec.name in weights
        }
        images = {name: each.images for name, each in statistics.items() if each}
        return KnownInputs.from_statistics(weights, images)

    def draw_sample(
        self, inputs: ImageSource, names: list[str], count: int | None = None
    ) -> InputSample:
        """Sample at most `count` of the `inputs` called `names`; by default, as an audit would."""
        chosen = choose_names(names, count or compute_max_image_count(self.manifest.settings.size))
        return InputSample.from_images(self.preprocessor, inputs.select_images(chosen), Progress())

    @property
    def _scoring_data(self) -> ScoringData | Format1ScoringData:
        data_type = Format1ScoringData if self.manifest.format == 1 else ScoringData
        return data_type(self.directory, self.manifest)

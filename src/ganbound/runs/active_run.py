"""A run that a command is working on, under its lock."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch

from ganbound.candidates.input_sample import InputSample, choose_names, compute_max_image_count
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.evaluation.cached_outputs import OutputsCache
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.encoder_loading import LoadedEncoder, load_encoder
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.run_estimator import FitData, RunEstimator
from ganbound.images.batches import Domains
from ganbound.progress import Progress
from ganbound.runs.budget import compute_budget_seconds
from ganbound.runs.inventory import write_inventory
from ganbound.runs.migration import list_format_1_files
from ganbound.runs.output_directory import OutputDirectory
from ganbound.runs.stored_run import read_stored_manifest
from ganbound.schemas.manifest import AuditManifest, Manifest, serialize_manifest
from ganbound.schemas.results import RunResult
from ganbound.schemas.run_settings import RunSettings
from ganbound.storage.files import compute_digest, write_atomic
from ganbound.storage.run_directory import MANIFEST_FILE, RunDirectory
from ganbound.storage.tensors import load_metadata, load_tensors, save_tensors
from ganbound.teacher.fitting import fit_teacher_data
from ganbound.tensor_dicts import Tensors
from ganbound.training.devices import resolve_device
from ganbound.training.schedule import Schedule
from ganbound.witnesses.context import TrainingContext

TEACHER_STATE = "teacher"

# The source images on which a run compares its own networks.
_MAX_EVALUATION_IMAGES = 64
# Of the time limit, for encoding the teacher's images.
_MAX_ENCODING_FRACTION = 0.3


@dataclass(frozen=True)
class ActiveRun:
    output: OutputDirectory
    manifest: Manifest
    domains: Domains
    domain_sample: DomainSample
    # Both None in a run from noise. The estimator is None too until one has been stored.
    encoder: LoadedEncoder | None
    stored_estimator: RunEstimator | None
    progress: Progress
    # On the clock of `time.monotonic`.
    start_time: float

    @classmethod
    def start_or_resume(
        cls,
        output: OutputDirectory,
        manifest: Manifest,
        domains: Domains,
        domain_sample: DomainSample,
        progress: Progress,
        start_time: float,
    ) -> Self:
        """Store `manifest` in the locked `output`. A finished run stays as it is until a commit."""
        directory, encoder, estimator = output.run, None, None
        stored = read_stored_manifest(directory)
        # All that can fail comes before the first change to a stored run.
        if not (settings := manifest.settings).from_noise:
            name = settings.encoder or (stored.settings.encoder if stored else None)
            encoder = load_encoder(name, resolve_device(settings.device), progress)
            manifest.settings = settings.model_copy(update={"encoder": encoder.name})
            if (path := directory.estimator_path).exists():
                estimator = RunEstimator.from_file(
                    path, Preprocessor.from_manifest(manifest), encoder
                )
        if stored and stored.format == 1:
            output.register_files(list_format_1_files(directory))
        output.add_known_paths(manifest.list_paths())
        run = cls(
            output, manifest, domains, domain_sample, encoder, estimator, progress, start_time
        )
        if not directory.is_finished:
            run._write_manifest(output.path)
        run._log_domains_and_settings()
        return run

    @property
    def settings(self) -> RunSettings:
        return self.manifest.settings

    @property
    def directory(self) -> RunDirectory:
        return self.output.run

    @property
    def device(self) -> torch.device:
        return resolve_device(self.settings.device)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    @cached_property
    def source_sample(self) -> InputSample:
        images = self.domains.source.source.select_images(self._choose_source_names())
        return InputSample.from_images(
            Preprocessor.from_manifest(self.manifest), images, Progress()
        )

    def create_evaluator(
        self, sample: InputSample | None = None, is_from_source: bool = False
    ) -> tuple[NetworkEvaluator, float]:
        """Fit the estimator and apply its references to `sample`, unless the run has stored that.

        By default `sample` is drawn from the source set; `is_from_source` says that a given one is
        too. Also return the seconds that the references took: about what measuring a network or
        scoring a candidate takes on `sample`.
        """
        run_estimator = self.stored_estimator or self.fit_estimator(
            sample if is_from_source else None
        )
        sample, path = sample or self._draw_evaluation_sample(), self.directory.evaluation_path
        key = compute_digest([sample.fingerprint, sample.names])
        if path.exists() and (stored := load_metadata(path))["key"] == key:
            evaluation = EvaluationSet.from_file(path, run_estimator, sample)
            seconds = stored["seconds"]
        else:
            start_time = time.monotonic()
            evaluation = EvaluationSet.from_sample(run_estimator, sample, self.progress)
            seconds = time.monotonic() - start_time
            evaluation.write_file(path, {"key": key, "seconds": seconds})
        parts = self.domain_sample, OutputsCache(self.directory), self.settings, self.device
        return NetworkEvaluator(evaluation, *parts), seconds

    def create_training_context(self, schedule: Schedule) -> TrainingContext:
        domains = replace(self.domains, teacher_data=self._load_teacher_data())
        parts = self.settings, domains, self.domain_sample, self.directory
        return TrainingContext(*parts, schedule, self.device)

    def commit_result(self, result: RunResult, retained_paths: Iterable[Path]) -> None:
        self._write_manifest(self.output.staging_path)
        self.output.commit_result(result, [self.directory.estimator_path, *retained_paths])
        self.progress.say(
            f"{self.output.path} contains copies of some of your images, and their names. "
            "Share it only as you would share those."
        )

    def _write_manifest(self, directory: Path) -> None:
        manifest = self.manifest.model_copy()
        if isinstance(manifest, AuditManifest):
            manifest.candidates = [spec.model_copy() for spec in manifest.candidates]
            self.output.relativize_paths(*manifest.candidates)
        write_atomic(directory / MANIFEST_FILE, serialize_manifest(manifest, self.output.path))
        write_inventory(directory, self.domains)

    def _load_teacher_data(self) -> Tensors:
        """Fit it unless it is stored. It is empty if no method of the run has a teacher."""
        if not (tasks := {m.task for m in self.settings.list_methods() if m.has_teacher}):
            return {}
        if not (path := self.directory.get_state_path(TEACHER_STATE)).exists():
            assert self.encoder is not None
            arguments = self.encoder.encoder, tasks, self.settings.tones == "inverted"
            seconds = _MAX_ENCODING_FRACTION * compute_budget_seconds(self.settings.minutes)
            save_tensors(path, fit_teacher_data(self.domains, *arguments, self.progress, seconds))
        return load_tensors(path)[0]

    def _choose_source_names(self) -> list[str]:
        return choose_names(self.domains.source.names, compute_max_image_count(self.settings.size))

    def fit_estimator(self, sample: InputSample | None = None) -> RunEstimator:
        """A `sample` of the source set that equals `source_sample` saves reading the latter."""
        assert self.encoder is not None
        if sample is None or sample.names != self._choose_source_names():
            sample = self.source_sample
        data = FitData.from_domains(self.domains, self.domain_sample, sample)
        run_estimator = RunEstimator.fit(
            data, sample.preprocessor, self.settings, self.encoder, self.progress
        )
        self.directory.evaluation_path.unlink(missing_ok=True)
        run_estimator.write_file(self.directory.estimator_path)
        return run_estimator

    def _draw_evaluation_sample(self) -> InputSample:
        """Every checkpoint translates these whole images, so large ones are few."""
        sample = self.source_sample
        side = round(math.sqrt(math.prod(sample.images.read_image(0).shape[:2])))
        count = min(_MAX_EVALUATION_IMAGES, compute_max_image_count(side))
        return sample.select_images(choose_names(sample.names, count))

    def _log_domains_and_settings(self) -> None:
        for role, images in self.domains.get_sets_by_role().items():
            domain = images.domain
            values = f"range {domain.low:g} to {domain.high:g} {domain.units}".strip()
            if domain.units == "MRI":
                values = "taken for MRI and normalised for each volume (see --mri)"
            self.progress.say(
                f"{role.capitalize()}: {len(images)} of {images.file_counts.found} images, "
                f"{domain.channels}-channel {domain.dtype}, {values}."
            )
        values_by_name = self.settings.model_dump(
            exclude=self.settings.unused_settings, exclude_none=True
        )
        self.progress.say("Settings: " + ", ".join(f"{k}={v}" for k, v in values_by_name.items()))

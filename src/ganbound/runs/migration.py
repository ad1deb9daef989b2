"""Presents a run of format 1 as one of format 2, in memory. No stored file is changed.

Format 1 has the same manifest, checkpoints and training state. It has no `Estimator`, so one is
fitted whenever such a run scores images.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ganbound.candidates.input_sample import InputSample, choose_names, compute_max_image_count
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.errors import InputError
from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.estimate.config import ESTIMATOR_VERSION
from ganbound.estimate.consistency import CcaConsistencyModel
from ganbound.estimate.novelty import NoveltyDetector
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.evaluation.run_estimator import FitData, RunEstimator
from ganbound.images.domain import Domain
from ganbound.images.image_set import ImageSet
from ganbound.images.matching import strip_extension
from ganbound.images.sources import ImageSource, open_source
from ganbound.metrics.discrepancy import Discrepancy
from ganbound.progress import Progress
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import AuditManifest, Manifest
from ganbound.schemas.run_settings import PIXEL_ENCODER
from ganbound.storage.files import compute_digest, compute_file_digest
from ganbound.storage.run_directory import FORMAT, HEAT_MAP_DIRECTORY, RunDirectory
from ganbound.storage.tensors import load_tensors
from ganbound.tensor_dicts import Tensors, extract_prefixed

_SCORING_FILE = "examiner.safetensors"
_WORKING_FILE_PATTERNS = (
    _SCORING_FILE,
    f"candidates/{'[0-9a-f]' * 16}.safetensors",
    "state/*.safetensors",
    "state/scores.json",
    "state/search*",
)
_CONSISTENCY_FIELDS = "input_mean", "output_mean", "input_axes", "output_axes"


def migrate_manifest(manifest: Manifest) -> Manifest:
    if manifest.format == 1 and not manifest.settings.from_noise:
        # Such a run has never needed a download, and every audit trained a pool.
        update = {"encoder": PIXEL_ENCODER}
        update |= {"witnesses": "pool"} if isinstance(manifest, AuditManifest) else {}
        if manifest.settings.mri == "auto" and manifest.target.domain.units == "MRI":
            # The target's values no longer decide this, so the setting records the decision.
            update["mri"] = "both" if manifest.source.domain.units == "MRI" else "target"
        manifest.settings = manifest.settings.model_copy(update=update)
    return manifest


def migrate_result(content: dict[str, Any]) -> dict[str, Any]:
    """Add the ranks and the image scale to the parsed `result.json`. Estimates stay as stored."""
    if content["format"] != 1:
        return content
    for row in (*content["candidates"], *content["witnesses"]):
        row["flaw"] = None if row["flaw"] == "outclassed" else row["flaw"]

    def get_sort_key(row: dict[str, Any]) -> tuple[bool, bool, float]:
        is_usable = row["admissible"] and row["flaw"] is None
        scores = (row.get("frechet_distance"), row["estimate"], math.inf)
        score = next(score for score in scores if score is not None)
        return row["name"] != content["scored"], not is_usable, score

    ranked = sorted(content["candidates"], key=get_sort_key)
    for rank, row in enumerate(ranked, 1):
        row["rank"] = rank
    estimate, bound = ranked[0]["estimate"], ranked[0]["bound"]
    return content | {
        "format": FORMAT,
        "tied_candidates": [content["best"]] if content["best"] else [],
        "image_scale": {"bound_factor": bound / estimate if bound and estimate else None},
    }


def list_format_1_files(directory: RunDirectory) -> list[Path]:
    """Return the files that the run wrote and that continuing it may replace."""
    paths = [path for pattern in _WORKING_FILE_PATTERNS for path in directory.path.glob(pattern)]
    if directory.is_finished:
        result = directory.read_result_json()
        paths += [directory.get_witness_path(witness["name"]) for witness in result["witnesses"]]
        stems = {strip_extension(image["image"]) for image in result["images"]}
        paths += [directory.path / HEAT_MAP_DIRECTORY / f"{stem}.png" for stem in stems]
    return paths


@dataclass(frozen=True)
class Format1ScoringData:
    """Has the interface of `ScoringData`."""

    directory: RunDirectory
    manifest: Manifest

    @property
    def fingerprint(self) -> str:
        return compute_digest([compute_file_digest(self._get_scoring_path()), ESTIMATOR_VERSION])

    def load_estimator(
        self, inputs: ImageSource | None, device: torch.device, progress: Progress
    ) -> RunEstimator:
        """Fit to the run's two sets or, where they are gone, to `inputs` and its stored crops."""
        manifest, preprocessor = self.manifest, Preprocessor.from_manifest(self.manifest)
        tensors, metadata = load_tensors(self._get_scoring_path())
        if (source := _open_recorded_set(manifest, "source", progress)) is None:
            if inputs is None:
                raise InputError(
                    f"The source images of {self.directory.path} are not available. Restore them, "
                    "or pass some as `source`."
                )
            source = inputs
            progress.say(
                f"The source images of {self.directory.path} are not available, so its references "
                "are fitted to these inputs. Few inputs give rough estimates."
            )
        target = _open_recorded_set(manifest, "target", progress)
        names = choose_names(source.names, compute_max_image_count(manifest.settings.size))
        sample = InputSample.from_images(preprocessor, source.select_images(names), Progress())
        data = FitData(
            (sample.images, preprocessor.source),
            (target, preprocessor.target) if target else self._open_target_crops(tensors),
            sample.crops,
            AdmissibilityCheck(
                Discrepancy(**extract_prefixed("discrepancy", tensors)),
                *(metadata[key] for key in ("chance", "contrast", "threshold")),
            ),
            NoveltyDetector(**extract_prefixed("familiarity", tensors)),
        )
        encoder = load_encoder(manifest.settings.encoder, device, progress)
        return RunEstimator.fit(data, preprocessor, manifest.settings, encoder, progress)

    def load_consistency_model(self, spec: CandidateSpec) -> CcaConsistencyModel:
        """An audit has one for each candidate. Other runs have their top candidate's alone."""
        if isinstance(self.manifest, AuditManifest):
            tensors, metadata = load_tensors(_get_candidate_path(self.directory, spec))
            folds = metadata["folds"]
        else:
            tensors, metadata = load_tensors(self._get_scoring_path())
            if metadata["leader"] is None:
                raise InputError(f"No network of {self.directory.path} works. Start a new run.")
            folds = metadata["leader"][1]
        fields = extract_prefixed("student", tensors)
        return CcaConsistencyModel(folds, *(fields[name] for name in _CONSISTENCY_FIELDS))

    def _get_scoring_path(self) -> Path:
        if not (path := self.directory.path / _SCORING_FILE).exists():
            raise InputError(f"{path} is missing. Restore it, or start a new run.")
        return path

    def _open_target_crops(self, tensors: Tensors) -> tuple[ImageSource, Domain]:
        if (crops := tensors.get("mosaics/targets")) is None:
            raise InputError(
                f"The target images of {self.directory.path} are not available, and it stores "
                "none. Restore them, or start a new run."
            )
        normalized = {"dtype": "float32", "low": 0, "high": 1, "units": ""}
        domain = self.manifest.target.domain.model_copy(update=normalized)
        return open_source(crops.float().numpy(), "target"), domain


def _get_candidate_path(directory: RunDirectory, spec: CandidateSpec) -> Path:
    """`spec` is as stored, with an absolute location."""
    identity = spec.location or spec.name, spec.part
    key = compute_digest([identity, spec.side, spec.signed, spec.fingerprint])
    return directory.path / f"candidates/{key}.safetensors"


def _open_recorded_set(manifest: Manifest, role: str, progress: Progress) -> ImageSource | None:
    """Return the readable images of the set `role`, or None if it has gone or changed."""
    record = manifest.source if role == "source" else manifest.target
    if record.location is None:
        return None
    try:
        images = open_source(record.location, role)
        with ImageSet(images, manifest.settings, progress, role) as image_set:
            is_unchanged = image_set.fingerprint == record.fingerprint
            return images.select_images(image_set.names) if is_unchanged else None
    except InputError:
        return None

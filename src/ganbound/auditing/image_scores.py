"""Scores all images of an audit's top candidate. They are kept for when a candidate is added."""

import math
import shutil
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from ganbound.auditing.plan import AuditPlan
from ganbound.auditing.ranking import AuditRanking
from ganbound.candidates.loaders import get_loader, reload_translation
from ganbound.candidates.translations import StoredOutputs
from ganbound.errors import CandidateError
from ganbound.evaluation.image_scoring import ImageScorer, ScoredCandidate, compute_heat_limit
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.images.file_counts import FileCounts
from ganbound.images.reader import ImageReader
from ganbound.progress import Progress
from ganbound.report.gallery import Gallery, GalleryBuilder
from ganbound.report.heat_maps import write_heat_map
from ganbound.runs.active_run import ActiveRun
from ganbound.runs.budget import compute_budget_seconds
from ganbound.schemas.manifest import get_candidate_key
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import HEAT_MAP_DIRECTORY, STATE_DIRECTORY

_SCORES_FILE = f"{STATE_DIRECTORY}/image-scores.json"
# Of the budget, for running the top candidate on the inputs beyond the sample.
_MAX_SCORING_FRACTION = 0.25
_MIN_ANNOUNCED_SECONDS = 10


class ImageScores(BaseModel):
    candidate_key: str = ""
    # Also covers the images that the candidate was compared and scored on.
    key: str = ""
    gallery: Gallery = Gallery()
    # By image name. A later command converts them again, at its own scale.
    error_terms: dict[str, list[float]] = {}
    file_counts: FileCounts
    notes: list[str] = []
    # Relative to the run directory: this record's own file, and the heat maps.
    files: list[str] = []

    def get_paths(self, run_path: Path) -> list[Path]:
        return [run_path / name for name in self.files]


def reserve_scoring_time(plan: AuditPlan, pass_seconds: float, progress: Progress) -> float:
    """Return the seconds to reserve for scoring. The sample's references took `pass_seconds`."""
    input_count, image_seconds = len(plan.inputs.names), pass_seconds / len(plan.sample.names)
    limit = _MAX_SCORING_FRACTION * compute_budget_seconds(plan.manifest.settings.minutes)
    has_directory = any(get_loader(spec).is_image_directory for spec in plan.manifest.candidates)
    if has_directory and image_seconds * input_count > limit + _MIN_ANNOUNCED_SECONDS:
        progress.say(
            "If a directory of outputs wins, all its outputs are scored. That takes about "
            f"{image_seconds * input_count / 60:.1f} min."
        )
    # Only the candidates of this call are timed, and a repeated audit may have none.
    candidate_seconds = max(plan.image_seconds.values(), default=0)
    return min((image_seconds + candidate_seconds) * input_count, limit)


def score_top_candidate(
    run: ActiveRun,
    plan: AuditPlan,
    evaluator: NetworkEvaluator,
    ranking: AuditRanking,
    min_seconds: float,
) -> ImageScores:
    """Score every input, and stage the heat maps. A model is run only while the budget lasts."""
    selection, staging_path = ranking.selection, run.output.staging_path
    top, spec = selection.top_candidate, plan.get_spec(selection.top_candidate.name)
    shutil.rmtree(staging_path, ignore_errors=True)
    stored = empty = ImageScores(file_counts=plan.sample.file_counts)
    with suppress(OSError, ValueError):
        stored = ImageScores.model_validate_json((run.output.path / _SCORES_FILE).read_bytes())
    key = ranking.candidate_list.compute_comparison_key(top.name) + plan.manifest.inputs_fingerprint
    if top.mismatch is None:
        return empty
    # A skipped image may be readable now. An object that was not given cannot be run again.
    is_complete = not (stored.file_counts.skipped and spec.location)
    has_files = all(path.exists() for path in stored.get_paths(run.output.path))
    if stored.key == key and is_complete and has_files:
        return stored
    try:
        translation = reload_translation(spec, plan.inputs, plan.load_context)
    except CandidateError as error:
        scores = stored if stored.candidate_key == get_candidate_key(spec) else empty
        scores.gallery.images, scores.file_counts = [], empty.file_counts
        return scores.model_copy(
            update={"notes": [f"Only the sample's images are scored. {error}"]}
        )

    seconds = max(compute_budget_seconds(run.settings.minutes) - run.elapsed_seconds, min_seconds)
    names, deadline = plan.inputs.names, time.monotonic() + seconds
    if isinstance(translation, StoredOutputs):
        names, deadline = [name for name in names if name in translation.index_by_name], math.inf
    sampled = set(plan.sample.names)
    images = plan.inputs.select_images(sorted(names, key=lambda name: name not in sampled))
    model = evaluator.cache.load_consistency_model(get_candidate_key(spec))
    candidate = ScoredCandidate(top.name, translation, model, compute_heat_limit(top))
    witnesses = {
        witness.name: evaluator.load_mapping(run.directory.get_witness_path(witness.name))
        for witness in selection.witnesses
        if witness.steps and not witness.push  # A pushed one belongs to one candidate.
    }
    run_estimator = evaluator.evaluation.run_estimator
    scorer = ImageScorer(
        run_estimator,
        selection.image_scale,
        candidate,
        ranking.known_inputs,
        witnesses=witnesses,
        downscales_large_images=True,
    )
    reader, builder = ImageReader(images, run.progress), GalleryBuilder()
    notes, files, error_terms = [], [_SCORES_FILE], {}
    for count, image in enumerate(scorer.score_images(reader), 1):
        builder.add_image(image)
        error_terms[image.result.image] = [*image.error_terms]
        path = write_heat_map(staging_path / HEAT_MAP_DIRECTORY, image)
        files.append(path.relative_to(staging_path).as_posix())
        if time.monotonic() > deadline and len(sampled) <= count < len(names):
            notes.append(f"The time lasted for {count} of {len(names)} inputs. `score` does all.")
            break
    gallery = builder.build_gallery()
    counts = {"found": len(plan.inputs.names), "used": len(gallery.images)}
    scores = ImageScores(
        candidate_key=get_candidate_key(spec),
        key=key,
        gallery=gallery,
        error_terms=error_terms,
        file_counts=reader.file_counts.model_copy(update=counts),
        notes=notes,
        files=files,
    )
    run.output.relativize_paths(scores)
    write_atomic(staging_path / _SCORES_FILE, scores.model_dump_json())
    return scores

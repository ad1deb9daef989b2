"""How `train`, `select` and `tune` turn a selection into a finished run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ganbound.evaluation.image_scoring import ImageScorer
from ganbound.evaluation.network_evaluator import NetworkEvaluator, compute_network_key
from ganbound.generation.evaluator import GeneratorEvaluator
from ganbound.images.reader import ImageReader
from ganbound.report.gallery import Gallery, GalleryBuilder, encode_crops
from ganbound.report.network_viewer import build_network_viewer
from ganbound.report.page import write_report
from ganbound.report.result_fields import get_result_fields
from ganbound.runs.active_run import ActiveRun
from ganbound.schemas.results import RunResult
from ganbound.schemas.selection import SelectionResult
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import RESULT_BACKUP_FILE


@dataclass(frozen=True)
class RunSummary:
    """What a run shows of its top candidate."""

    # For a `RunResult`: all but `seconds`.
    result_fields: dict[str, Any]
    gallery: Gallery
    # Further variables for the report's template.
    report_context: dict[str, Any]
    retained_paths: list[Path]


def summarize_translators(
    run: ActiveRun, evaluator: NetworkEvaluator, selection: SelectionResult
) -> RunSummary:
    """Score the top candidate's images: those on which the candidates were compared."""
    directory, top, builder = run.directory, selection.top_candidate, GalleryBuilder()
    witnesses = {w.name: directory.get_witness_path(w.name) for w in selection.witnesses if w.steps}
    if top.mismatch is not None:
        scorer = ImageScorer(
            evaluator.evaluation.run_estimator,
            selection.image_scale,
            evaluator.load_scored_candidate(top, directory.get_checkpoint_path(top.name)),
            witnesses={name: evaluator.load_mapping(path) for name, path in witnesses.items()},
        )
        for image in scorer.score_images(
            ImageReader(evaluator.evaluation.sample.images, run.progress)
        ):
            builder.add_image(image)
    gallery, checkpoints = builder.build_gallery(), _list_checkpoint_paths(run, selection)
    models = [directory.get_consistency_model_path(compute_network_key(p)) for p in checkpoints]
    fields = _build_result_fields(run, selection, gallery)
    context = {"viewer": build_network_viewer(run, evaluator, selection.candidates)}
    return RunSummary(fields, gallery, context, [*checkpoints, *models, *witnesses.values()])


def summarize_generators(
    run: ActiveRun, evaluator: GeneratorEvaluator, selection: SelectionResult
) -> RunSummary:
    top = selection.top_candidate
    samples = {
        name: (encode_crops(real), [*map(encode_crops, generated.split(len(real)))])
        for name, (real, generated) in evaluator.draw_examples(top).items()
    }
    fields = _build_result_fields(run, selection, Gallery()) | {
        "classes": evaluator.compare_classes(top)
    }
    context = {"template": "samples", "samples": samples}
    return RunSummary(fields, Gallery(), context, _list_checkpoint_paths(run, selection))


def commit_run(run: ActiveRun, result: RunResult, summary: RunSummary, **context: Any) -> None:
    """Stage the report and the tables, and commit them with whatever else is staged."""
    targets = encode_crops(run.domain_sample.target_crops)
    context |= summary.report_context
    run.output.relativize_paths(result)
    write_report(run.output.staging_path, result, summary.gallery, targets, **context)
    # The commit deletes the training state, without which the result cannot be computed again.
    write_atomic(run.output.staging_path / RESULT_BACKUP_FILE, result.model_dump_json(indent=2))
    run.commit_result(result, summary.retained_paths)


def _build_result_fields(
    run: ActiveRun, selection: SelectionResult, gallery: Gallery
) -> dict[str, Any]:
    counts = {role: images.file_counts for role, images in run.domains.get_sets_by_role().items()}
    fields = get_result_fields(run.manifest, selection, gallery.images)
    return fields | {"files": counts, "run": run.output.path}


def _list_checkpoint_paths(run: ActiveRun, selection: SelectionResult) -> list[Path]:
    """A trial that failed may have left the network of an earlier rung, which is not kept."""
    names = (c.name for c in selection.candidates if c.step or c.discrepancy is not None)
    return [run.directory.get_checkpoint_path(name) for name in names]

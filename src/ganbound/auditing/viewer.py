"""An audit's viewer. Its pictures are kept for when a candidate or a true pair is added."""

from contextlib import suppress
from functools import partial

from ganbound.auditing.plan import AuditPlan
from ganbound.auditing.ranking import AuditRanking
from ganbound.candidates.loaders import get_loader, reload_translation
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.report.viewer import Viewer
from ganbound.report.viewer_builder import TruthReader, ViewerBuilder
from ganbound.report.viewer_pictures import OutputSource
from ganbound.runs.active_run import ActiveRun
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import get_candidate_key
from ganbound.schemas.results import AuditResult
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import STATE_DIRECTORY

_VIEWER_FILE = f"{STATE_DIRECTORY}/viewer.json"


def stage_viewer(
    run: ActiveRun,
    plan: AuditPlan,
    evaluation: EvaluationSet,
    ranking: AuditRanking,
    result: AuditResult,
    read_truth: TruthReader | None = None,
) -> Viewer:
    """Build the viewer, and stage its file. `read_truth` serves `result.labeled_inputs`."""
    previous = None
    with suppress(OSError, ValueError):
        previous = Viewer.model_validate_json((run.output.path / _VIEWER_FILE).read_bytes())
        # Only the sample's inputs are known to be unchanged.
        previous.images = [image for image in previous.images if image.name in evaluation.shapes]
    measurements = {m.result.name: m for m in ranking.measurements if m.statistics}
    sources = {
        spec.name: OutputSource(
            get_candidate_key(spec),
            partial(measurements.__getitem__, spec.name),
            partial(reload_translation, spec, plan.inputs, plan.load_context),
            _has_stored_outputs(spec, plan),
        )
        for spec in plan.manifest.candidates
        if spec.name in measurements
    }
    viewer = ViewerBuilder(evaluation, plan.inputs, sources, previous, read_truth).build_viewer(
        result.candidates, result.command, run.elapsed_seconds, result.labeled_inputs
    )
    write_atomic(run.output.staging_path / _VIEWER_FILE, viewer.model_dump_json())
    return viewer


def _has_stored_outputs(spec: CandidateSpec, plan: AuditPlan) -> bool:
    if spec.kind == "memory":
        return not callable(plan.load_context.objects.get(spec.name))
    return get_loader(spec).is_image_directory

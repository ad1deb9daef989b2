"""An audit without candidates. It fits the references, for `Metric`, `score` or a later audit."""

from ganbound.evaluation.set_roles import check_sets_disjoint
from ganbound.images.batches import Domains
from ganbound.report.page import write_references_report
from ganbound.report.result_fields import get_references_fields
from ganbound.runs.active_run import ActiveRun
from ganbound.runs.resume_checks import record_image_set
from ganbound.schemas.manifest import AuditManifest
from ganbound.schemas.results import AuditResult
from ganbound.schemas.rows import ImageEstimateCurves
from ganbound.schemas.run_settings import AuditSettings


def build_references_manifest(settings: AuditSettings, domains: Domains) -> AuditManifest:
    check_sets_disjoint(domains)
    return AuditManifest(
        settings=settings,
        source=record_image_set(domains.source),
        target=record_image_set(domains.target),
        inputs=None,
        inputs_fingerprint="",
        sample=[],
        sample_fingerprint="",
        candidates=[],
    )


def commit_references(run: ActiveRun) -> AuditResult:
    if run.stored_estimator is None:
        run.fit_estimator()
    result = AuditResult(
        **get_references_fields(run.manifest),
        seconds=run.elapsed_seconds,
        files={role: images.file_counts for role, images in run.domains.get_sets_by_role().items()},
        compared_on=0,
        logs={},
        curves=ImageEstimateCurves(),
        run=run.output.path,
    )
    run.output.relativize_paths(result)
    write_references_report(run.output.staging_path, result)
    run.commit_result(result, [])
    return result

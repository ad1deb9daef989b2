"""An audit's result object, from its ranking and its top candidate's image scores."""

from collections.abc import Mapping, Sequence

import torch

from ganbound.auditing.image_scores import ImageScores
from ganbound.auditing.plan import AuditPlan
from ganbound.auditing.ranking import AuditRanking
from ganbound.candidates.loaders import get_loader
from ganbound.estimate.image_errors import ImageEvidence
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.image_evidence import collect_image_evidence
from ganbound.evaluation.image_rows import build_image_results
from ganbound.report.result_fields import get_result_fields
from ganbound.runs.active_run import ActiveRun
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.results import AuditResult
from ganbound.schemas.rows import CandidateResult, ImageEstimateCurves, ImageResult

type ImageRows = Mapping[str, list[ImageResult]]


def build_audit_result(
    run: ActiveRun,
    plan: AuditPlan,
    evaluation: EvaluationSet,
    ranking: AuditRanking,
    scores: ImageScores,
) -> AuditResult:
    """Also brings `scores.gallery.images` to the current image scale."""
    selection, specs, gallery = ranking.selection, plan.manifest.candidates, scores.gallery
    for candidate, spec in zip(selection.candidates, specs, strict=True):
        candidate.series, candidate.step = spec.series, spec.step
        candidate.sample_spread = spec.sample_spread
        if selection.labeled_inputs and candidate.label_free_rank is None:
            candidate.label_free_rank = candidate.rank  # It has no outputs, so it is last in both.
        if spec.flaw is None:
            candidate.note = f"{spec.note} {candidate.note}".strip()
    top, rows = selection.top_candidate, _build_sample_rows(evaluation, ranking)
    _rescale_images(evaluation, selection.image_scale, scores, rows.get(top.name, []))
    gallery.images = gallery.images or rows.get(top.name, [])
    other_images = [image for name, own in rows.items() if name != top.name for image in own]
    _mark_best_candidates(selection.candidates, rows, [*gallery.images, *other_images])

    fields = get_result_fields(plan.manifest, selection, gallery.images)
    fields["images"] += other_images
    fields["notes"] += [*ranking.notes, *scores.notes, *plan.notes]
    if (count := len(ranking.candidate_list.image_names)) < len(plan.sample.names):
        fields["notes"].append(
            f"Some outputs are missing, so all candidates are compared on {count} inputs and "
            f"not on {len(plan.sample.names)}."
        )
    series_specs = {spec.series: spec for spec in specs if spec.series}
    logs = {series: get_loader(spec).read_loss_log(spec) for series, spec in series_specs.items()}
    return AuditResult(
        **fields,
        baselines=selection.baselines,
        labeled_inputs=selection.labeled_inputs,
        inputs_to_label=selection.inputs_to_label,
        seconds=run.elapsed_seconds,
        files={
            "source": run.domains.source.file_counts,
            "target": run.domains.target.file_counts,
            "inputs": scores.file_counts,
        },
        compared_on=count,
        logs={series: log for series, log in logs.items() if log},
        curves=_collect_curves(selection.candidates, top.series, rows),
        run=run.output.path,
    )


def _build_sample_rows(evaluation: EvaluationSet, ranking: AuditRanking) -> ImageRows:
    """Return, by candidate name, a row for each input that all were compared on."""
    return {
        result.name: build_image_results(
            evaluation.run_estimator,
            ranking.selection.image_scale,
            result.name,
            ranking.candidate_list.image_names,
            collect_image_evidence(evaluation, statistics.images, ranking.known_inputs),
        )
        for result, statistics in ranking.measurements
        if statistics is not None
    }


def _rescale_images(
    evaluation: EvaluationSet, scale: ImageScale, scores: ImageScores, sample: list[ImageResult]
) -> None:
    """Stored scores may predate the latest candidates, which change the scale and the peers."""
    if not (images := scores.gallery.images):
        return
    names = [image.image for image in images]
    evidence = ImageEvidence(
        torch.tensor([scores.error_terms[name] for name in names]),
        *torch.tensor([(image.mismatch, image.novelty, torch.nan) for image in images]).T,
    )
    rows = build_image_results(evaluation.run_estimator, scale, "", names, evidence)
    row_by_name = {row.image: row for row in (*rows, *sample)}
    for image in images:
        for field in ("estimate", "estimate_without_peers", "bound"):
            setattr(image, field, getattr(row_by_name[image.image], field))


def _mark_best_candidates(
    candidates: Sequence[CandidateResult], rows: ImageRows, images: Sequence[ImageResult]
) -> None:
    """This is a ranking, so each candidate's distances are scaled to its peer-based estimate."""
    factors = {c.name: (c.estimate or 0) / (c.distance or 1) for c in candidates if c.eligible}
    best_rows = (
        min(same_image, key=lambda row: factors[row.candidate] * (row.distance or 0))
        for same_image in zip(*(rows[name] for name in factors), strict=True)
    )
    best_names = {row.image: row.candidate for row in best_rows}
    for image in images:
        image.best_candidate = best_names.get(image.image)


def _collect_curves(
    candidates: Sequence[CandidateResult], series: str | None, rows: ImageRows
) -> ImageEstimateCurves:
    names = [c.name for c in candidates if c.name in rows and c.series == series]
    if series is None or len(names) < 2:
        return ImageEstimateCurves()
    by_image = zip(*(rows[name] for name in names), strict=True)
    return ImageEstimateCurves(
        candidates=names, estimates={row[0].image: [i.estimate for i in row] for row in by_image}
    )

"""Measures a run on true pairs, and builds the result of `validate`."""

from ganbound.evaluation.flags import choose_anomaly_threshold, flag_images
from ganbound.schemas.aggregation import aggregate_groups, aggregate_masked_errors, compute_mean
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.command_settings import ValidateSettings
from ganbound.schemas.results import Verdict
from ganbound.schemas.validation_results import ValidateResult
from ganbound.validation.agreement import (
    compute_candidate_agreement,
    compute_image_agreement,
    get_rank,
    get_sample_size_notes,
)
from ganbound.validation.calibration import (
    InsufficientPairsError,
    create_calibration,
    fit_calibration_factors,
)
from ganbound.validation.contradictions import find_contradictions
from ganbound.validation.measurement import measure_candidates, score_all_pairs
from ganbound.validation.pair_evaluator import PairEvaluator
from ganbound.validation.paired_comparison import compare_candidates
from ganbound.validation.rejection import compute_rejection_curve
from ganbound.validation.target_overlap import describe_target_overlap


def validate_run(
    evaluator: PairEvaluator, spec: CandidateSpec, settings: ValidateSettings
) -> ValidateResult:
    """Return the result, without `courses` and `seconds`.

    Its images and its calibration belong to the candidate `spec`.
    """
    stored_run, pairs = evaluator.stored_run, evaluator.pairs
    run_result, manifest = stored_run.finished_result, stored_run.manifest
    scored = score_all_pairs(evaluator, spec, settings)
    errors = measure_candidates(evaluator, spec, scored)
    images, candidates = scored.images, errors.annotate_candidates(run_result.candidates)
    groups = pairs.get_group_labels([image.image for image in images], settings.groups)
    common_groups = pairs.get_group_labels(errors.image_names, settings.groups)
    constant_errors = errors.constant_baseline
    candidate_agreement = compute_candidate_agreement(
        candidates, errors.by_candidate, common_groups
    )
    # As in a selection, a constant image is no alternative, even where its error is the lowest.
    compared_errors = {
        candidate.name: errors.by_candidate[candidate.name]
        for candidate in sorted(candidates, key=get_rank)
        if candidate.name in errors.by_candidate and candidate.flaw != "constant"
    }

    threshold = choose_anomaly_threshold(run_result, spec.name, images)
    flag_images(images, threshold)
    notes = [
        *describe_target_overlap(stored_run.directory, pairs.truth),
        *pairs.notes,
        *get_sample_size_notes(groups),
        *evaluator.notes,
    ]
    if pairs.masks:
        notes += pairs.masks.get_warnings({image.image: bool(image.in_mask) for image in images})
    try:
        factors = fit_calibration_factors(images, groups, settings.coverage)
        calibration = create_calibration(factors, stored_run, spec, scored.signatures)
    except InsufficientPairsError as error:
        calibration = None
        notes.append(str(error))

    return ValidateResult(
        **run_result.model_dump(include={*Verdict.model_fields, "estimate", "bound"}),
        scored=spec.name,
        notes=notes,
        settings=manifest.settings.model_dump() | settings.model_dump(exclude={"device"}),
        files={"pairs": scored.file_counts},
        candidates=candidates,
        witnesses=run_result.witnesses,
        images=images,
        groups=aggregate_groups(images),
        units=manifest.units,
        in_mask=aggregate_masked_errors(images),
        anomaly_threshold=threshold,
        pairs=len(images),
        true_error=compute_mean(image.true_error for image in images),
        constant_image_error=None if constant_errors is None else float(constant_errors.mean()),
        agreement=[*candidate_agreement, compute_image_agreement(images, groups)],
        comparison=compare_candidates(compared_errors, common_groups),
        rejection=compute_rejection_curve(images, groups),
        contradictions=find_contradictions(
            run_result,
            spec.name,
            errors.by_candidate,
            constant_errors,
            common_groups,
            candidate_agreement,
        ),
        calibration=calibration,
        courses=[],
        seconds=0,
    )

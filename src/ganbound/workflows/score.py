"""`ganbound score`: an estimate, an anomaly score and a heat map for each image."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ganbound.candidates.discovery import CandidateDiscovery
from ganbound.candidates.loaders import open_recorded_inputs
from ganbound.candidates.naming import get_candidate_directories, name_candidates
from ganbound.errors import InputError
from ganbound.evaluation.flags import choose_anomaly_threshold
from ganbound.images.masks import MaskSet
from ganbound.images.matching import check_unique_stems
from ganbound.images.paths import is_path, is_same_path
from ganbound.images.reader import ImageReader
from ganbound.images.sources import Images, open_source
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.report.calibration_text import describe_calibration
from ganbound.report.notes import describe_images
from ganbound.report.page import write_report
from ganbound.runs.output_directory import OutputDirectory, acquire_optional_lock
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.aggregation import aggregate_groups, aggregate_masked_errors, compute_mean
from ganbound.schemas.command_settings import ScoreSettings
from ganbound.schemas.results import RunResult, ScoreResult
from ganbound.schemas.rows import CandidateResult, ImageResult
from ganbound.scoring.calibration_check import check_calibrated_model
from ganbound.scoring.collector import ScoreCollector
from ganbound.scoring.exact import ExactRequest, open_exact_scoring
from ganbound.scoring.review import select_for_review, write_review
from ganbound.scoring.targets import (
    load_external_candidate,
    load_run_candidate,
    select_curve_candidates,
)
from ganbound.validation.calibration import load_calibration


def score(
    run: PathLike | RunResult,
    images: Images,
    *,
    out: PathLike | None = None,
    outputs: Any = None,
    checkpoint: str | None = None,
    exact: bool = False,
    curves: bool = False,
    calibration: Any = None,
    mask: Images | None = None,
    source: Images | None = None,
    target: Images | None = None,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> ScoreResult:
    """Score the translations of `images`: the run's own, or `outputs`, which is any one candidate.

    `exact` trains a witness for each image, on the run's sets; pass `source` and `target` if
    they have moved or were in memory. `curves` adds each image's estimate at every checkpoint.
    `calibration` is a directory or a result of `validate`, and rescales estimates and bounds.
    `mask` adds the errors within each image's mask. The result's `review` names the flagged
    outputs, to which `max_error` and `flag_fraction` add those with the highest estimates.
    With `out`, heat maps are files there. Without it they are arrays.
    """
    start_time, progress = time.monotonic(), progress or Progress()
    options = ScoreSettings.from_config(config, settings)
    stored = StoredRun.from_path(run, options.device)
    _check_arguments(stored, options, outputs, checkpoint, exact, curves, calibration, mask)
    if calibration is not None:
        own_name = stored.get_runnable_spec(checkpoint).name if outputs is None else None
        calibration = load_calibration(calibration, stored, own_name)
    inputs = open_source(images, "input", pages=stored.manifest.settings.pages)
    named = {} if outputs is None else name_candidates([outputs])
    run_estimator = stored.load_estimator(inputs, progress)
    discovery = CandidateDiscovery(
        options, stored.preprocessor, run_estimator.admissibility, stored.device
    )
    if is_path(images) and is_same_path(images, outputs):
        compute_novelty = run_estimator.novelty_detector.compute_novelty
        bundled = discovery.find_bundled_inputs(
            named, lambda sample: float(compute_novelty(sample.novelty_features).median())
        )
        inputs = open_recorded_inputs(bundled) if bundled else inputs
    masks, output = None if mask is None else MaskSet.from_images(mask, inputs), None
    if out is not None:
        paths = [
            inputs.path,
            masks.images.path if masks else None,
            *get_candidate_directories(named),
        ]
        output = OutputDirectory(out, [*paths, *stored.find_input_directories(out)])
        check_unique_stems(inputs.names)
    if named:
        scoring_target = load_external_candidate(stored, run_estimator, discovery, named, inputs)
    else:
        scoring_target = load_run_candidate(stored, checkpoint, inputs)
    notes, name = discovery.notes, scoring_target.result.name
    scorer = stored.create_scorer(run_estimator, scoring_target.candidate)
    if calibration is not None:
        if named:
            check_calibrated_model(calibration, scorer, inputs)
        notes.append(describe_calibration(calibration))
    curve_candidates = select_curve_candidates(stored) if curves else []
    other_candidates = [
        load_run_candidate(stored, other.name, inputs).candidate
        for other in curve_candidates
        if other.name != name
    ]
    scorer = replace(
        scorer, other_candidates=other_candidates, masks=masks, downscales_large_images=True
    )

    reader = ImageReader(inputs, progress)
    collector = ScoreCollector(output, calibration, curve_candidates)
    with acquire_optional_lock(output):
        with ExitStack() as stack:
            stream = scorer.score_images(reader)
            if exact:
                request = ExactRequest(options, source, target, progress, start_time)
                state_directory = output.scratch_path if output else None
                stream = stack.enter_context(
                    open_exact_scoring(stored, request, stream, len(inputs.names), state_directory)
                )
            collector.add_images(stream)
        reader.check_any_used("scored")
        gallery = collector.gallery_builder.build_gallery()
        rows, candidate = gallery.images, _summarize_images(scoring_target.result, gallery.images)
        if exact and (unbounded_count := sum(row.bound is None for row in rows)):
            notes.append(
                f"{unbounded_count} images have no bound, and an estimate that is not to be "
                "trusted: their witnesses are not admissible. Try more --epochs, or a lower --push."
            )
        notes += masks.get_warnings({row.image: bool(row.in_mask) for row in rows}) if masks else []
        if (threshold := options.anomaly_threshold) is None:
            threshold = choose_anomaly_threshold(
                stored.finished_result, None if named else name, rows
            )
        factor = calibration.estimate_factor if calibration else 1
        result = ScoreResult(
            **scoring_target.verdict.model_dump(),
            estimate=candidate.estimate,
            bound=candidate.bound,
            scored=name,
            notes=[*describe_images(rows, threshold), *notes],
            seconds=time.monotonic() - start_time,
            settings=stored.manifest.settings.model_dump()
            | options.model_dump(exclude_unset=True)
            | {"exact": exact},
            files={"inputs": reader.file_counts},
            candidates=[candidate],
            witnesses=[] if exact else stored.finished_result.witnesses,
            images=rows,
            groups=aggregate_groups(rows),
            units=stored.manifest.units,
            in_mask=aggregate_masked_errors(rows),
            anomaly_threshold=threshold,
            heat_limit=factor * scorer.candidate.heat_limit,
            review=select_for_review(rows, threshold, options),
            curves=collector.curves,
            heatmaps=collector.heat_maps,
            coverage=calibration.coverage if calibration else None,
        )
        if output:
            output.relativize_paths(result)
            write_review(output.staging_path, result, scorer, inputs, progress)
            write_report(output.staging_path, result, gallery)
            output.commit_result(result)
    return result


def _summarize_images(candidate: CandidateResult, images: list[ImageResult]) -> CandidateResult:
    """The means over `images` replace the values of any ranking, and so its interval."""
    means = {
        field: compute_mean(getattr(image, field) for image in images)
        for field in ("estimate", "bound", "mismatch", "distance")
    }
    return candidate.replace_fields(
        **means, mean_image_estimate=means["estimate"], estimate_lower=None, estimate_upper=None
    )


def _check_arguments(
    stored: StoredRun,
    options: ScoreSettings,
    outputs: Any,
    checkpoint: str | None,
    exact: bool,
    curves: bool,
    calibration: Any,
    mask: Any,
) -> None:
    if options.size not in (None, size := stored.manifest.settings.size):
        raise InputError(f"size={options.size} differs from the run's, {size} px. Omit --size.")
    if outputs is not None and checkpoint is not None:
        raise InputError("--outputs and --checkpoint both say what to score. Pass one of them.")
    if curves and (outputs is not None or stored.manifest.command != "train"):
        raise InputError(
            "--curves follows the checkpoints of a `train` run. For other models, pass the "
            "images to `audit` as --inputs."
        )
    if calibration is not None and exact:
        raise InputError(
            "A calibration does not hold for the estimates of --exact. Pass one of them."
        )
    if mask is not None and (exact or calibration is not None):
        raise InputError("--exact and --calibration apply to whole images. Pass --mask alone.")

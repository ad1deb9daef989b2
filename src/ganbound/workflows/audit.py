"""`ganbound audit`: rank models that were trained elsewhere, and score the best one's images."""

import os
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ganbound.auditing.earlier_candidates import list_reserved_specs, locate_candidates
from ganbound.auditing.image_scores import reserve_scoring_time, score_top_candidate
from ganbound.auditing.measurement import (
    BASELINE_KEY,
    check_candidates_measurable,
    measure_candidates,
    requires_measurement,
)
from ganbound.auditing.plan import AuditPlan, build_audit_plan
from ganbound.auditing.ranking import rank_audited_candidates
from ganbound.auditing.references_only import build_references_manifest, commit_references
from ganbound.auditing.results import build_audit_result
from ganbound.auditing.settings import resolve_audit_settings
from ganbound.auditing.true_pairs import AuditPairs, open_truth, resolve_true_pairs
from ganbound.auditing.viewer import stage_viewer
from ganbound.auditing.watching import drop_unreadable_candidates, watch_paths
from ganbound.candidates.input_sample import describe_unusable_outputs
from ganbound.candidates.naming import (
    flatten_candidates,
    get_candidate_directories,
    name_candidates,
)
from ganbound.candidates.translations import OUTPUT_NOT_FINITE
from ganbound.errors import InputError
from ganbound.evaluation.cached_outputs import CachedOutputs, OutputsCache
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.images.paths import (
    get_location_path,
    is_data_root,
    is_path,
    is_same_path,
    parse_image_path,
)
from ganbound.images.sources import Images, open_domains, open_source
from ganbound.options import PathLike, to_path
from ganbound.progress import Progress
from ganbound.report import tensorboard
from ganbound.report.gallery import encode_crops
from ganbound.report.page import write_report
from ganbound.runs.active_run import ActiveRun
from ganbound.runs.budget import check_reading_time
from ganbound.runs.domains import read_domains
from ganbound.runs.output_directory import OutputDirectory
from ganbound.runs.resume_checks import check_same_images
from ganbound.runs.stored_run import read_result, read_stored_manifest
from ganbound.schemas.manifest import AuditManifest, get_candidate_key
from ganbound.schemas.results import AuditResult
from ganbound.storage.files import check_output_directory
from ganbound.storage.run_directory import RunDirectory


class _AuditRequest(NamedTuple):
    source: Images
    target: Images | None
    inputs: Images | None
    truth: Images | None
    keep_suspect_truth: bool
    mask: Images | None
    config: PathLike | None
    settings: dict[str, Any]


def audit(
    source: Images,
    target: Images | None = None,
    candidates: Any = None,
    *more: Any,
    out: PathLike | None = None,
    inputs: Images | None = None,
    truth: Images | None = None,
    keep_suspect_truth: bool = False,
    mask: Images | None = None,
    watch: bool = False,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> AuditResult:
    """Rank candidates by their estimated error, from two unrelated sets and any true pairs.

    A candidate is a path, a function or module that maps batches with values from 0 to 1, or
    one output for each input. A dictionary names them. `inputs` are the images to translate, by
    default `source`. A call on an earlier audit adds its candidates, and reuses its work.

    `truth` has the true outputs of any of the inputs: a path, one image for each input, or a
    dictionary from input names or indices to images. It replaces those of an earlier call, which
    are kept otherwise. Any that seem misaligned or of another input are excluded, unless
    `keep_suspect_truth` is set.

    `mask` has a mask for each input, or one for all. Candidates are then ranked within them.

    Without candidates, only the references are fitted, for `Metric`, `score` or a later audit.
    Without `out`, the run is in a temporary directory, which is deleted with the result. With
    `watch`, the candidates' paths are audited whenever they change, until a KeyboardInterrupt.
    """
    progress, arguments = progress or Progress(), [candidates, *more]
    if is_data_root(source) and not is_same_path(source, target):
        target, arguments = None, [target, *arguments]
    arguments = [*flatten_candidates(arguments)]
    request = _AuditRequest(
        source, target, inputs, truth, keep_suspect_truth, mask, config, settings
    )
    if watch:
        return _watch_candidates(request, arguments, out, progress)
    if out is not None:
        return _run_audit(request, arguments, out, progress)
    with ExitStack() as stack:
        directory = stack.enter_context(TemporaryDirectory(prefix="ganbound-"))
        result = _run_audit(request, arguments, directory, progress)
        weakref.finalize(result, stack.pop_all().close)
    return result


def _watch_candidates(
    request: _AuditRequest, arguments: list[Any], out: PathLike | None, progress: Progress
) -> AuditResult:
    if out is None or not arguments or not all(map(is_path, arguments)):
        raise InputError("--watch requires --out, and the path of each CANDIDATE to follow.")
    paths = [get_location_path(os.fspath(argument)) for argument in arguments]
    check_output_directory(to_path(out), paths)
    # An error in the sets or the settings ends the command here. Later ones may be transient.
    result = _run_audit(request._replace(truth=None), [], out, progress, skips_unreadable=True)
    audit_paths = partial(_run_audit, request, out=out, skips_unreadable=True)
    return watch_paths(dict(zip(arguments, paths, strict=True)), audit_paths, progress) or result


def _run_audit(
    request: _AuditRequest,
    arguments: list[Any],
    out: PathLike,
    progress: Progress,
    skips_unreadable: bool = False,
) -> AuditResult:
    start_time = time.monotonic()
    source, target, inputs, truth, keep_suspect_truth, mask, config, settings = request
    directory = RunDirectory(to_path(out))
    stored = read_stored_manifest(directory)
    resolved = resolve_audit_settings(directory, stored, config, dict(settings), progress)
    sources = open_domains(source, target, resolved.pages)
    input_images = None if inputs is None else open_source(inputs, "input", pages=resolved.pages)
    given_truth = None if truth is None else open_truth(truth, resolved.pages, keep_suspect_truth)
    tensorboard.check_installed(resolved)
    previous = locate_candidates(stored, directory) if isinstance(stored, AuditManifest) else None
    # Without candidates, an earlier audit has chosen no inputs.
    earlier = previous if previous and previous.candidates else None
    reserved = list_reserved_specs(earlier, directory) if earlier else ()
    named = name_candidates(arguments, reserved) if arguments else {}
    if truth is not None and not (named or earlier):
        raise InputError("--truth requires a CANDIDATE. Pass a directory of outputs or a model.")
    image_sets = *sources, input_images, given_truth.images if given_truth else None
    image_paths = [images.path for images in image_sets if images]
    image_paths += [parse_image_path(os.fspath(mask)).path] if is_path(mask) else []
    output = OutputDirectory(out, [*image_paths, *get_candidate_directories(named)], is_run=True)
    output.complete_pending_commit()

    with read_domains(sources, resolved, progress) as domains:
        if previous is not None:
            check_same_images(directory, previous, domains)
        elif resolved.witness_mode != "none":
            check_reading_time(resolved.minutes, time.monotonic() - start_time)
        sample = DomainSample.from_domains(domains, resolved.threshold)

        @contextmanager
        def start_run(manifest: AuditManifest) -> Iterator[ActiveRun]:
            with output.acquire_lock():
                if read_stored_manifest(directory) != stored:
                    raise InputError(
                        f"Another command has just changed {directory.path}. Try again."
                    )
                yield ActiveRun.start_or_resume(
                    output, manifest, domains, sample, progress, start_time
                )

        if not (named or earlier):
            with start_run(build_references_manifest(resolved, domains)) as run:
                return commit_references(run)
        plan = build_audit_plan(
            named, input_images, resolved, domains, sample, earlier, progress, mask
        )
        pairs = resolve_true_pairs(given_truth, plan, directory, progress)
        is_current = isinstance(stored, AuditManifest) and _is_result_current(
            directory, stored, plan
        )
        if is_current and pairs.is_stored:
            progress.say(f"{directory.path} is finished already.")
            return read_result(directory, AuditResult)
        if directory.is_finished:
            check_candidates_measurable(plan, OutputsCache(directory))
        with start_run(plan.manifest) as run:
            return _execute_plan(run, plan, pairs, skips_unreadable)


def _is_result_current(directory: RunDirectory, stored: AuditManifest, plan: AuditPlan) -> bool:
    """Whether the stored result is that of `plan`, with no failure that may have been transient."""
    if not (directory.is_finished and stored.has_same_candidates(plan.manifest)):
        return False
    if stored.format == 1:
        return all(c.flaw != "broken" for c in read_result(directory, AuditResult).candidates)
    return not stored.has_failures


def _execute_plan(
    run: ActiveRun, plan: AuditPlan, pairs: AuditPairs, skips_unreadable: bool
) -> AuditResult:
    specs, progress = plan.manifest.candidates, run.progress
    for note in plan.notes:
        progress.say(note)
    progress.say(
        f"Comparing {len(specs)} candidates on {len(plan.sample.names)} of "
        f"{len(plan.inputs.names)} inputs from {plan.inputs.label}."
    )
    evaluator, pass_seconds = run.create_evaluator(
        plan.sample, is_from_source=plan.inputs is run.domains.source.source
    )
    scoring_seconds = reserve_scoring_time(plan, pass_seconds, progress)
    measure_candidates(run, plan, evaluator.evaluation, evaluator.cache)
    if skips_unreadable:
        drop_unreadable_candidates(specs, evaluator.cache, progress)
    pairs.store_truth(run.directory)
    while True:
        ranking = rank_audited_candidates(run, plan, pairs, evaluator, scoring_seconds)
        scores = score_top_candidate(run, plan, evaluator, ranking, scoring_seconds)
        top, skipped = ranking.selection.top_candidate, scores.file_counts.skipped_files
        if top.mismatch is None or OUTPUT_NOT_FINITE not in skipped.values():
            break
        # Only its outputs beyond the sample showed the flaw. Rank again, without it.
        failure = CachedOutputs.from_failure("not finite", describe_unusable_outputs(skipped))
        evaluator.cache.save_outputs(get_candidate_key(plan.get_spec(top.name)), failure)
    result = build_audit_result(run, plan, evaluator.evaluation, ranking, scores)
    plan.manifest.has_failures = bool(scores.file_counts.skipped) or any(
        requires_measurement(spec, evaluator.cache) for spec in specs
    )
    run.output.relativize_paths(result)
    targets = encode_crops(run.domain_sample.target_crops)
    viewer = stage_viewer(run, plan, evaluator.evaluation, ranking, result, pairs.read_truth)
    write_report(run.output.staging_path, result, scores.gallery, targets, viewer)
    # What it takes to add a candidate without training or running anything again.
    keys = BASELINE_KEY, *map(get_candidate_key, specs)
    cached = [path for key in keys for path in evaluator.cache.get_paths(key)]
    cached.append(run.directory.evaluation_path)
    retained = [*cached, *ranking.witness_paths, *scores.get_paths(run.output.path)]
    retained += pairs.stage_index(run.output.staging_path)
    # An earlier command may have had --tensorboard.
    run.commit_result(result, [*retained, *run.output.path.glob("tensorboard/*")])
    return result

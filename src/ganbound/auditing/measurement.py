"""Measures the candidates of an audit that its cache lacks."""

from functools import partial

from ganbound.auditing.masking import MaskedMeasurement
from ganbound.auditing.plan import AuditPlan
from ganbound.candidates.loaders import get_loader, load_translation, reload_translation
from ganbound.errors import CandidateError, InputError
from ganbound.evaluation.cached_outputs import CachedOutputs, OutputsCache, OutputsMetadata
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.runs.active_run import ActiveRun
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import get_candidate_key
from ganbound.storage.tensors import load_metadata
from ganbound.training.parallel import map_batches

BASELINE_NAME = "unchanged input"
BASELINE_KEY = "unchanged-input"


def requires_measurement(spec: CandidateSpec, cache: OutputsCache) -> bool:
    """A failure to read or run a candidate may be transient, so such a measurement is repeated."""
    if (key := get_candidate_key(spec)) not in cache:
        return True
    if not spec.location:
        return False  # An object has a new key whenever it is given.
    stored = OutputsMetadata(**load_metadata(cache.directory.get_outputs_path(key)))
    if spec.flaw is not None:
        return stored.flaw != spec.flaw
    return stored.flaw != "not finite" and bool(stored.flaw or stored.note)


def check_candidates_measurable(plan: AuditPlan, cache: OutputsCache) -> None:
    """Refuse to reopen a finished audit whose earlier candidates would be lost."""
    for spec in plan.manifest.candidates:
        is_earlier = spec.flaw is None and spec.name not in plan.image_seconds
        if is_earlier and not spec.location and get_candidate_key(spec) not in cache:
            try:
                reload_translation(spec, plan.inputs, plan.load_context)
            except CandidateError as error:
                raise InputError(
                    f"Adding a candidate to {cache.directory.path} requires measuring the earlier "
                    f"ones again. {error}"
                ) from None


def measure_candidates(
    run: ActiveRun, plan: AuditPlan, evaluation: EvaluationSet, cache: OutputsCache
) -> None:
    """Store the outputs of every candidate, and of the unchanged input, in `cache`."""
    pending = [
        spec for spec in plan.manifest.candidates if spec.flaw or requires_measurement(spec, cache)
    ]
    measurement = MaskedMeasurement(evaluation, plan.masks) if plan.masks else evaluation
    done_count = 0

    def report_progress(fraction: float = 0) -> None:
        run.progress.update("Measuring candidates", (done_count + fraction) / len(pending))

    def is_exclusive(spec: CandidateSpec) -> bool:
        """A network needs all cores, and a user's object need not be thread-safe."""
        return not get_loader(spec).is_image_directory or len(pending) == 1

    def measure_batch(specs: list[CandidateSpec]) -> list[tuple[CandidateSpec, CachedOutputs]]:
        [spec] = specs
        if spec.flaw is not None:
            return [(spec, CachedOutputs.from_failure(spec.flaw, spec.note))]
        # One that only an earlier command was given may have changed or gone since.
        load = load_translation if spec.name in plan.image_seconds else reload_translation
        on_progress = report_progress if is_exclusive(spec) else lambda _: None
        load_candidate = partial(load, spec, plan.inputs, plan.load_context)
        return [(spec, measurement.measure_candidate(load_candidate, on_progress))]

    for spec, outputs in map_batches(measure_batch, ([spec] for spec in pending), is_exclusive):
        run.output.relativize_paths(outputs.metadata)
        cache.save_outputs(get_candidate_key(spec), outputs)
        done_count += 1
        report_progress()
    # The unchanged input is a copy, which is measured whole and so cannot be compared in masks.
    if (
        not plan.masks
        and BASELINE_KEY not in cache
        and (baseline := evaluation.measure_unchanged_input())
    ):
        cache.save_outputs(BASELINE_KEY, baseline)

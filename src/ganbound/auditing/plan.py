"""What an audit compares: its inputs, its candidates, and the sample that they are compared on."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from ganbound.auditing.earlier_candidates import refresh_spec
from ganbound.auditing.mask_plan import list_masked_inputs, open_masks, record_masks
from ganbound.candidates.discovery import CandidateDiscovery
from ganbound.candidates.input_sample import (
    MIN_SAMPLE_SIZE,
    InputSample,
    choose_names,
    compute_max_image_count,
    describe_unusable_outputs,
)
from ganbound.candidates.loaders import (
    LoadContext,
    compute_fingerprint,
    get_loader,
    load_translation,
    open_recorded_inputs,
    open_stored_outputs,
)
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.errors import CandidateError, InputError
from ganbound.estimate.consistency import MIN_PAIR_COUNT
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.set_roles import (
    check_inputs_match_source,
    check_sets_disjoint,
    describe_outputs_in_target,
)
from ganbound.images.batches import Domains
from ganbound.images.masks import MaskSet
from ganbound.images.matching import check_unique_stems
from ganbound.images.sources import Images, ImageSource
from ganbound.metrics.discrepancy import Discrepancy
from ganbound.progress import Progress
from ganbound.runs.budget import compute_budget_seconds
from ganbound.runs.relocation import compute_content_digest, is_location_missing
from ganbound.runs.resume_checks import record_image_set
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import AuditManifest
from ganbound.schemas.run_settings import AuditSettings
from ganbound.storage.files import compute_digest
from ganbound.training.devices import resolve_device

# Of the budget, for running the candidates on the sample.
_MAX_CANDIDATE_TIME_FRACTION = 0.4
_TIMED_IMAGE_COUNT = 2


@dataclass(frozen=True)
class AuditPlan:
    manifest: AuditManifest
    inputs: ImageSource
    sample: InputSample
    load_context: LoadContext
    # What was decided on the user's behalf.
    notes: list[str]
    # By the name of each candidate that this command was given, its time for one image.
    image_seconds: dict[str, float]
    # If set, the candidates are ranked within these.
    masks: MaskSet | None = None

    def get_spec(self, name: str) -> CandidateSpec:
        return next(spec for spec in self.manifest.candidates if spec.name == name)


def build_audit_plan(
    candidates: Mapping[str, Any],
    inputs: ImageSource | None,
    settings: AuditSettings,
    domains: Domains,
    domain_sample: DomainSample,
    previous: AuditManifest | None,
    progress: Progress,
    mask: Images | None = None,
) -> AuditPlan:
    """Add the named `candidates` to the `previous` audit, if any. Nothing is written."""
    preprocessor = Preprocessor(settings, domains.source.domain, domains.target.domain)
    discovery = CandidateDiscovery(
        settings, preprocessor, domain_sample.admissibility, resolve_device(settings.device)
    )
    if inputs is None:
        # Only a results directory, which has inputs of its own, needs it.
        get_discrepancy = cache(lambda: Discrepancy.from_target(domain_sample.source_crops))
        inputs_spec = (
            previous.inputs
            if previous and not (previous.inputs and is_location_missing(previous.inputs))
            else discovery.find_bundled_inputs(candidates, lambda s: get_discrepancy()(s.crops))
        )
        inputs = open_recorded_inputs(inputs_spec) if inputs_spec else domains.source.source
    elif inputs.location:
        inputs_spec = CandidateSpec(name="inputs", kind="outputs", location=inputs.location)
    else:
        inputs_spec = None
    check_unique_stems(inputs.names)
    masks = open_masks(mask, inputs, previous)
    if previous is None:
        check_sets_disjoint(domains)
        if inputs is not domains.source.source and len(inputs.names) >= MIN_PAIR_COUNT:
            check_inputs_match_source(inputs, domains, settings)
    specs = discovery.find_candidates(candidates, inputs, domains.target.names)
    context = discovery.context
    stored = {s.name: open_stored_outputs(s, inputs, context) for s in specs if s.flaw is None}
    output_names = {name: set(outputs.names) for name, outputs in stored.items() if outputs}
    image_seconds = _time_candidates(specs, output_names, inputs, context, previous is None)

    if previous is None:
        # With masks, a candidate is run twice.
        total_seconds = sum(image_seconds.values()) * (2 if masks else 1)
        count = settings.sample or _choose_sample_size(total_seconds, settings)
        names = list_masked_inputs(masks, inputs) if masks else inputs.names
        names = choose_names(names, count, list(output_names.values()))
    elif set(names := previous.sample) - set(inputs.names):
        raise _create_input_mismatch_error(inputs)
    sample = InputSample.from_images(preprocessor, inputs.select_images(names), progress)
    if len(sample.names) < MIN_PAIR_COUNT:
        raise InputError(
            f"Too few inputs in {inputs.label}: {len(sample.names)} can be read, and an audit "
            f"requires {MIN_PAIR_COUNT}. For single images, use `score` on a finished run."
        )
    if previous is not None and sample.fingerprint != previous.sample_fingerprint:
        raise _create_input_mismatch_error(inputs)
    mask_record = None
    if masks:
        mask_record, note = record_masks(masks, sample.images, previous)
        discovery.notes.append(note)
    merged = _merge_specs(previous.candidates if previous else [], specs)
    for index, spec in enumerate(merged):
        if spec.name not in image_seconds:
            merged[index] = refresh_spec(spec, inputs, discovery, domains.target.names)
            if merged[index] is spec:
                continue
            spec = merged[index]
            if spec.flaw is None and (outputs := open_stored_outputs(spec, inputs, context)):
                stored[spec.name], output_names[spec.name] = outputs, set(outputs.names)
        if outputs := stored.get(spec.name):
            spec.note = f"{spec.note} {describe_outputs_in_target(outputs, domains)}".strip()
        if missing_count := len(inputs.names) - len(output_names.get(spec.name, inputs.names)):
            note = f"Outputs are missing for {missing_count} of {len(inputs.names)} inputs."
            spec.note = f"{spec.note} {note}".strip()
    inputs_fingerprint = compute_fingerprint(inputs_spec) if inputs_spec else ""
    manifest = AuditManifest(
        settings=settings,
        source=record_image_set(domains.source),
        target=record_image_set(domains.target),
        inputs=inputs_spec,
        inputs_fingerprint=compute_digest([inputs.names, inputs_fingerprint]),
        sample=sample.names,
        sample_fingerprint=sample.fingerprint,
        mask=mask_record,
        candidates=merged,
        content_digests=_collect_content_digests(merged, previous),
    )
    return AuditPlan(manifest, inputs, sample, context, discovery.notes, image_seconds, masks)


def _collect_content_digests(
    specs: Sequence[CandidateSpec], previous: AuditManifest | None
) -> dict[str, str]:
    """Only new and changed directories are read."""
    stored = previous.content_digests if previous else {}
    digests = {
        spec.name: (previous and spec in previous.candidates and stored.get(spec.name))
        or compute_content_digest(spec)
        for spec in specs
    }
    return {name: digest for name, digest in digests.items() if digest}


def _create_input_mismatch_error(inputs: ImageSource) -> InputError:
    return InputError(
        f"This audit compared its candidates on other inputs than {inputs.label}. "
        "Pass the same --inputs, or use another --out."
    )


def _time_candidates(
    specs: Sequence[CandidateSpec],
    output_names: Mapping[str, set[str]],
    inputs: ImageSource,
    context: LoadContext,
    requires_working_candidate: bool,
) -> dict[str, float]:
    """Return each candidate's seconds per image, from timing one candidate of each family."""
    family_seconds: dict[str, float] = {}
    image_seconds, problems = {}, []
    for spec in specs:
        is_stored = spec.name in output_names
        family = "stored" if is_stored else spec.series or spec.name
        if spec.flaw is not None:
            problems.append(f"{spec.name} is {spec.flaw}. {spec.note}")
        elif family not in family_seconds:
            count = MIN_SAMPLE_SIZE if is_stored else _TIMED_IMAGE_COUNT
            names = choose_names(
                inputs.names, count, [output_names[spec.name]] if is_stored else []
            )
            images = inputs.select_images(names)
            sample = InputSample.from_images(context.preprocessor, images, Progress())
            try:
                translation = load_translation(spec, inputs, context)
                # The first call is slow.
                sample.select_images(sample.names[:1]).collect_outputs(translation)
                start_time = time.monotonic()
                outputs = sample.collect_outputs(translation)
                if outputs.names or not outputs.is_finite:
                    family_seconds[family] = (time.monotonic() - start_time) / len(sample.names)
                problem = describe_unusable_outputs(outputs.skipped)
            except CandidateError as error:
                problem = str(error)
            problems.append(f"{spec.name}: {problem}")
        image_seconds[spec.name] = family_seconds.get(family, 0.0)
    if requires_working_candidate and not family_seconds:
        raise InputError(f"No candidate can be used. {problems[0]}")
    return image_seconds


def _choose_sample_size(image_seconds: float, settings: AuditSettings) -> int:
    """`image_seconds` is the time of all candidates together for one input."""
    seconds = _MAX_CANDIDATE_TIME_FRACTION * compute_budget_seconds(settings.minutes)
    count = max(seconds / max(image_seconds, 1e-9), MIN_SAMPLE_SIZE)
    return math.floor(min(count, compute_max_image_count(settings.size)))


def _merge_specs(previous: list[CandidateSpec], added: list[CandidateSpec]) -> list[CandidateSpec]:
    """A candidate that is given again replaces its spec. A series stays together, in order."""
    merged = {
        spec.identity: spec
        for spec in previous
        if not any(get_loader(new).supersedes_spec(new, spec) for new in added)
    }
    for spec in added:
        merged = {k: s for k, s in merged.items() if s.name != spec.name or k == spec.identity}
        merged[spec.identity] = spec
    families = list(dict.fromkeys(spec.series or spec.name for spec in merged.values()))
    return sorted(
        merged.values(),
        key=lambda s: (families.index(s.series or s.name), math.inf if s.step is None else s.step),
    )

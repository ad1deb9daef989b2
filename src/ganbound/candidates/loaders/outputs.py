"""Candidates that are a directory of outputs, or one of several sets in it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple, override

from ganbound.candidates.alignment.aligned_outputs import AlignedOutputs, CorrectionLog
from ganbound.candidates.alignment.cache import get_verification_cache
from ganbound.candidates.alignment.leftovers import describe_older_files
from ganbound.candidates.alignment.pairing import Pairing
from ganbound.candidates.alignment.verification import PairVerifier
from ganbound.candidates.input_sample import choose_names
from ganbound.candidates.loaders.base import CandidateLoader
from ganbound.candidates.loaders.candidate_path import CandidatePath
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.loaders.discovery_context import DISCOVERY_SAMPLE_SIZE, DiscoveryContext
from ganbound.candidates.output_ranges import convert_output_range
from ganbound.candidates.output_sets import OutputSet, find_output_sets, open_member_sets
from ganbound.candidates.samples import interleave_samples, measure_sample_spread
from ganbound.candidates.translations import StoredOutputs
from ganbound.candidates.transparency import (
    TRANSPARENCY_NOTE,
    apply_input_alpha,
    has_transparent_images,
    is_black_where_transparent,
)
from ganbound.errors import CandidateError, InputError
from ganbound.images.domain import Domain
from ganbound.images.matching import (
    create_no_match_error,
    format_examples,
    match_names,
    strip_extension,
)
from ganbound.images.name_patterns import NamedSet
from ganbound.images.sources import ImageSource, open_source
from ganbound.schemas.candidate_spec import CandidateSpec, OutputOptions

# Outputs get the inputs' alpha channel if that lowers their misfit to this fraction.
_MAX_ALPHA_MISFIT_RATIO = 0.8
_TARGET_NAMES_NOTE = "Its files are named after the target images instead of the inputs."


class OutputFiles(NamedTuple):
    """A candidate's outputs, before they are paired with the inputs."""

    images: ImageSource
    # The files of each sample. A deterministic model has one.
    members: list[NamedSet]
    # The model's own copies of the inputs, under the same names.
    bundled_inputs: ImageSource | None = None
    # The leftovers of an earlier run, described for the user.
    note: str = ""


class OutputsLoader(CandidateLoader):
    is_image_directory = True

    @override
    def discover_specs(
        self, candidate: CandidatePath, inputs: ImageSource, discovery: DiscoveryContext
    ) -> list[CandidateSpec]:
        """Accept any path. One without images, or in the wrong direction, gets a flaw."""
        spec = CandidateSpec(name=candidate.name, kind="outputs", location=candidate.location)
        try:
            outputs = candidate.images
        except InputError as error:
            spec.flaw, spec.note = "broken", str(error)
            return [spec]
        if note := _describe_wrong_direction(outputs, inputs, discovery.target_names):
            return [spec.model_copy(update={"flaw": "in the wrong direction", "note": note})]
        output_sets = find_output_sets(inputs, outputs, discovery.settings.numbered_outputs)
        if specs := self._create_set_specs(spec, output_sets, inputs, discovery):
            return specs
        match_names(inputs.names, outputs)  # Raises the more specific error for ambiguous names.
        if not match_names(discovery.target_names, outputs):
            raise create_no_match_error(inputs, outputs)
        return [
            spec.model_copy(update={"flaw": "in the wrong direction", "note": _TARGET_NAMES_NOTE})
        ]

    @override
    def load_translation(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> StoredOutputs:
        key, target = self._compute_cache_key(spec), context.preprocessor.target
        outputs, pairing = self._open_aligned_outputs(spec, inputs, target, key)
        # Without discovery, the candidate is an audit's, which has reported its corrections.
        log = get_verification_cache(inputs).logs.get(key) or CorrectionLog(spec.name, [])
        return AlignedOutputs(outputs, target, pairing, log)

    @override
    def open_stored_outputs(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> ImageSource:
        key, target = self._compute_cache_key(spec), context.preprocessor.target
        return self._open_aligned_outputs(spec, inputs, target, key)[0]

    def _create_set_specs(
        self,
        directory_spec: CandidateSpec,
        output_sets: Sequence[OutputSet],
        inputs: ImageSource,
        discovery: DiscoveryContext,
    ) -> list[CandidateSpec]:
        """Return a spec for each set that translates `inputs`, and name the others in a note."""
        directory_name, specs, unpaired_specs = directory_spec.name, [], []
        for output_set in [s for s in output_sets if not s.is_auxiliary] or output_sets:
            spec = directory_spec.model_copy(update={"part": output_set.pattern})
            spec.name = f"{directory_name}/{output_set.name}".rstrip("/")
            if output_set.series:
                spec.series, spec.step = f"{directory_name}/{output_set.series}", output_set.step
            if verified := self._verify_spec(spec, inputs, discovery):
                specs.append(verified)
            else:
                unpaired_specs.append(spec)
        # A collapsed epoch shows no input, and is still a part of its series.
        paired_series = {spec.series for spec in specs if spec.series}
        note = "Neither its names nor its pixels show which input each output belongs to."
        specs += [
            spec.model_copy(update={"flaw": "unrelated to its input", "note": note})
            for spec in unpaired_specs
            if spec.series in paired_series
        ]
        used_patterns = {spec.part for spec in specs}
        if specs and (
            ignored := [s.pattern for s in output_sets if s.pattern not in used_patterns]
        ):
            discovery.notes.append(
                f"In {directory_name}, these files are ignored, since their names or pixels show "
                f"that they are not outputs for the inputs: {format_examples(ignored)}. A glob "
                "such as 'DIRECTORY/*_out.png' selects others."
            )
        return specs

    def _open_files(self, spec: CandidateSpec, inputs: ImageSource) -> OutputFiles:
        outputs = open_source(spec.location, "output", pages=inputs.pages)
        members = open_member_sets(inputs, outputs, spec.part)
        note = describe_older_files(outputs.path, members[0].names) if outputs.path else ""
        return OutputFiles(outputs, members, note=note)

    def _verify_spec(
        self, spec: CandidateSpec, inputs: ImageSource, discovery: DiscoveryContext
    ) -> CandidateSpec | None:
        """Return `spec` with its options and notes, or its flaw. None if no output has an input."""
        files, key = self._open_files(spec, inputs), self._compute_cache_key(spec)
        pairings = _get_pairings(files, inputs, key)
        pairing = interleave_samples(inputs.names, pairings)
        if not pairing.matches:
            return None
        get_verification_cache(inputs).logs[key] = CorrectionLog(spec.name, discovery.notes)
        if pairing.error:
            return spec.model_copy(update={"flaw": "broken", "note": pairing.error})
        options, notes = _infer_options(pairing.align_outputs(files.images), inputs, discovery)
        notes = [files.note, *pairing.notes, files.images.note, *notes]
        spec = spec.model_copy(update={"output_options": options})
        if len(pairings) > 1:
            target = discovery.load_context.preprocessor.target
            samples = [p.align_outputs(files.images) for p in pairings if p.matches]
            samples = [_apply_options(outputs, inputs, target, options) for outputs in samples]
            spec.sample_spread = measure_sample_spread(samples, target)
            notes.insert(0, _describe_samples(spec, len(pairings)))
        spec.note = " ".join(filter(None, notes))
        return spec

    def _open_aligned_outputs(
        self, spec: CandidateSpec, inputs: ImageSource, target: Domain, key: Hashable
    ) -> tuple[ImageSource, Pairing]:
        files = self._open_files(spec, inputs)
        pairing = interleave_samples(inputs.names, _get_pairings(files, inputs, key))
        if pairing.error:
            raise CandidateError(pairing.error)
        outputs = pairing.align_outputs(files.images)
        return _apply_options(outputs, inputs, target, spec.output_options), pairing

    def _compute_cache_key(self, spec: CandidateSpec) -> Hashable:
        return spec.identity, self.compute_fingerprint(spec)


def _describe_wrong_direction(
    outputs: ImageSource, inputs: ImageSource, target_names: Sequence[str]
) -> str:
    """Return how the names show that `outputs` translate the target set, or ""."""
    with suppress(InputError):  # Several files have an image's name.
        if match_names(inputs.names, outputs):
            return ""
        if all(strip_extension(name).endswith("_fake_A") for name in outputs.names):
            return "Its files are CycleGAN's fake_A, which are translations from B to A."
        # A plain number may also be a counter, which the pixels decide.
        matches = match_names(target_names, outputs)
        if any(not PurePosixPath(name).stem.isdecimal() for name in matches):
            return _TARGET_NAMES_NOTE
    return ""


def _get_pairings(files: OutputFiles, inputs: ImageSource, key: Hashable) -> list[Pairing]:
    cache = get_verification_cache(inputs)
    if key not in cache.pairings:
        cache.pairings[key] = [
            PairVerifier(
                inputs,
                files.images.select_images(member.names),
                files.bundled_inputs,
                cache.input_descriptors,
            ).verify_pairs(member)
            for member in files.members
        ]
    return cache.pairings[key]


def _infer_options(
    outputs: ImageSource, inputs: ImageSource, discovery: DiscoveryContext
) -> tuple[OutputOptions, list[str]]:
    """Return how to read `outputs`, which have the names of their `inputs`, and notes on that."""
    target = discovery.load_context.preprocessor.target
    value_range, range_note = discovery.infer_output_range(outputs)
    opaque = OutputOptions(value_range=value_range)
    transparent = OutputOptions(value_range=value_range, uses_input_alpha=True)
    outputs = outputs.select_images(choose_names(outputs.names, DISCOVERY_SAMPLE_SIZE))
    cache = get_verification_cache(inputs)
    if cache.has_transparent_inputs is None:
        cache.has_transparent_inputs = has_transparent_images(inputs)
    if cache.has_transparent_inputs and is_black_where_transparent(
        inputs, _apply_options(outputs, inputs, target, opaque)
    ):
        # The target may have an opaque black background, which the outputs then rightly have.
        sample = discovery.draw_sample(inputs.select_images(outputs.names))
        opaque_misfit, transparent_misfit = (
            discovery.measure_misfit(
                StoredOutputs(_apply_options(outputs, inputs, target, options), target), sample
            )
            for options in (opaque, transparent)
        )
        if transparent_misfit < _MAX_ALPHA_MISFIT_RATIO * opaque_misfit:
            return transparent, [range_note, TRANSPARENCY_NOTE]
    return opaque, [range_note]


def _apply_options(
    outputs: ImageSource, inputs: ImageSource, target: Domain, options: OutputOptions
) -> ImageSource:
    outputs = convert_output_range(outputs, target, options.value_range)
    return apply_input_alpha(inputs, outputs) if options.uses_input_alpha else outputs


def _describe_samples(spec: CandidateSpec, sample_count: int) -> str:
    spread = "" if spec.sample_spread is None else f", which differ by {spec.sample_spread:.3f}"
    return (
        f"It has {sample_count} samples for each input ({spec.part}){spread}. The inputs take "
        "them in turn, so its estimate is their mean error. --numbered-outputs candidates ranks "
        "them separately."
    )

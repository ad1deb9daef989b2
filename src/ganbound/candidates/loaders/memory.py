"""Candidates that are Python objects: callables, or sequences of outputs."""

import uuid
from dataclasses import replace
from typing import Any, override

from ganbound.candidates.loaders.base import CandidateLoader
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.loaders.discovery_context import DiscoveryContext
from ganbound.candidates.output_ranges import convert_output_range
from ganbound.candidates.translations import (
    ModelInputSpec,
    StoredOutputs,
    Translation,
    WholeImageModel,
    wrap_model,
)
from ganbound.errors import CandidateError, InputError
from ganbound.images.sources import ImageSource, open_source
from ganbound.schemas.candidate_spec import CandidateSpec


class MemoryLoader(CandidateLoader):
    def create_spec(
        self, name: str, inputs: ImageSource, discovery: DiscoveryContext
    ) -> CandidateSpec:
        """Return the spec of the object `name` in `discovery.load_context.objects`."""
        context = discovery.load_context
        spec = CandidateSpec(name=name, kind="memory", side=discovery.settings.candidate_size)
        if (outputs := self.open_stored_outputs(spec, inputs, context)) is not None:
            value_range, note = discovery.infer_output_range(outputs)
            target = context.preprocessor.target
            has_own_units = target.dtype == "float32" and (target.low, target.high) != (0, 1)
            # Arrays from 0 to 1 are the documented form, which requires no note.
            if value_range != "unit" or has_own_units:
                spec.output_options.value_range, spec.note = value_range, note
        else:
            spec.signed = discovery.detect_signed_range(
                name, inputs, lambda: _load_model(spec, context)
            )
        return spec

    @override
    def load_translation(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> Translation:
        if (outputs := self.open_stored_outputs(spec, inputs, context)) is not None:
            return StoredOutputs(outputs, context.preprocessor.target)
        return _load_model(spec, context)

    @override
    def open_stored_outputs(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> ImageSource | None:
        if callable(candidate := _get_object(spec, context)):
            return None
        outputs = open_source(candidate, spec.name)
        if len(outputs.names) != len(inputs.names):
            raise InputError(
                f"Candidate {spec.name!r} has {len(outputs.names)} outputs for "
                f"{len(inputs.names)} inputs. Pass one for each input, in the same order."
            )
        target, value_range = context.preprocessor.target, spec.output_options.value_range
        return convert_output_range(replace(outputs, names=inputs.names), target, value_range)

    @override
    def compute_fingerprint(self, spec: CandidateSpec) -> str:
        """Return a random value: an object may have changed, so cached outputs never apply."""
        return uuid.uuid4().hex

    @override
    def check_unchanged(self, spec: CandidateSpec) -> None:
        """Accept any object under the recorded name, since objects cannot be compared."""


def _get_object(spec: CandidateSpec, context: LoadContext) -> Any:
    if spec.name not in context.objects:
        raise CandidateError(
            f"Candidate {spec.name!r} was in memory, and runs do not store objects. In Python, "
            "pass it to `audit` again, or to `validate` as `candidates`."
        )
    return context.objects[spec.name]


def _load_model(spec: CandidateSpec, context: LoadContext) -> WholeImageModel:
    model = wrap_model(_get_object(spec, context))
    input_spec = ModelInputSpec(
        shape=(spec.side, spec.side) if spec.side else None,
        stored_channels=context.preprocessor.source.stored_channels,
    )
    return WholeImageModel(model, input_spec, context.preprocessor.target, spec.signed)

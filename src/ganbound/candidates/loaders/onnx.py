"""Candidates that are ONNX files."""

from dataclasses import replace
from pathlib import Path
from typing import override

from ganbound.candidates.limits import check_model_size
from ganbound.candidates.loaders.base import CandidateLoader, ExportableNetwork
from ganbound.candidates.loaders.candidate_path import CandidatePath
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.loaders.discovery_context import DiscoveryContext
from ganbound.candidates.onnx_files import find_external_data_files, load_onnx
from ganbound.candidates.translations import WholeImageModel
from ganbound.errors import InputError
from ganbound.images.sources import ImageSource
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.storage.files import compute_digest, compute_file_digest


class OnnxLoader(CandidateLoader):
    is_runnable = True
    is_memory_intensive = True

    @override
    def discover_specs(
        self, candidate: CandidatePath, inputs: ImageSource, discovery: DiscoveryContext
    ) -> list[CandidateSpec]:
        if not (candidate.path.is_file() and candidate.path.suffix.lower() == ".onnx"):
            return []
        side = discovery.settings.candidate_size
        spec = CandidateSpec(
            name=candidate.name, kind="onnx", location=str(candidate.path), side=side
        )
        spec.signed = discovery.detect_signed_range(
            spec.name, inputs, lambda: self.load_translation(spec, inputs, discovery.load_context)
        )
        return [spec]

    @override
    def load_translation(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> WholeImageModel:
        model, input_spec = load_onnx(Path(spec.location))
        input_spec = replace(
            input_spec, stored_channels=context.preprocessor.source.stored_channels
        )
        if input_spec.shape is None and spec.side:
            input_spec = replace(input_spec, shape=(spec.side, spec.side))
        return WholeImageModel(model, input_spec, context.preprocessor.target, spec.signed)

    @override
    def compute_fingerprint(self, spec: CandidateSpec) -> str:
        """Include the weights that are stored in other files, such as model.onnx.data."""
        if not (fingerprint := super().compute_fingerprint(spec)):
            return ""
        digests = []
        try:
            for path in find_external_data_files(Path(spec.location)):
                check_model_size(path)
                digests.append(compute_file_digest(path) if path.is_file() else "")
        except (OSError, InputError):
            return ""  # Loading the candidate reports the cause.
        return compute_digest([fingerprint, digests]) if digests else fingerprint

    @override
    def load_exportable(self, spec: CandidateSpec, context: LoadContext) -> ExportableNetwork:
        raise InputError(
            f"Candidate {spec.name!r} is an ONNX file already. Use {spec.location} directly."
        )

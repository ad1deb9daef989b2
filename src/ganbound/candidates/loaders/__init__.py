"""One `CandidateLoader` for each candidate format.

To add a format, add its `CandidateKind`, a loader module, and an entry in `LOADERS`.
"""

from ganbound.candidates.loaders.base import CandidateLoader, ExportableNetwork
from ganbound.candidates.loaders.checkpoint import CheckpointLoader
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.loaders.generator import GeneratorLoader
from ganbound.candidates.loaders.memory import MemoryLoader
from ganbound.candidates.loaders.onnx import OnnxLoader
from ganbound.candidates.loaders.outputs import OutputsLoader
from ganbound.candidates.loaders.visuals import VisualsLoader
from ganbound.candidates.translations import Translation
from ganbound.images.sources import ImageSource
from ganbound.schemas.candidate_spec import CandidateKind, CandidateSpec

__all__ = [
    "LOADERS",
    "CandidateLoader",
    "ExportableNetwork",
    "LoadContext",
    "compute_fingerprint",
    "get_loader",
    "load_translation",
    "open_recorded_inputs",
    "open_stored_outputs",
    "reload_translation",
]

# Discovery offers a path to the loaders in this order. The last one accepts every path.
LOADERS: dict[CandidateKind, CandidateLoader] = {
    "memory": MemoryLoader(),
    "onnx": OnnxLoader(),
    "checkpoint": CheckpointLoader(),
    "generator": GeneratorLoader(),
    "visuals": VisualsLoader(),
    "outputs": OutputsLoader(),
}


def get_loader(spec: CandidateSpec) -> CandidateLoader:
    return LOADERS[spec.kind]


def load_translation(spec: CandidateSpec, inputs: ImageSource, context: LoadContext) -> Translation:
    """Load a candidate that provides outputs for `inputs`."""
    return get_loader(spec).load_translation(spec, inputs, context)


def reload_translation(
    spec: CandidateSpec, inputs: ImageSource, context: LoadContext
) -> Translation:
    """Load a candidate that an earlier command recorded, unless it has changed since."""
    get_loader(spec).check_unchanged(spec)
    return load_translation(spec, inputs, context)


def open_stored_outputs(
    spec: CandidateSpec, inputs: ImageSource, context: LoadContext
) -> ImageSource | None:
    """Return the candidate's outputs under the names of `inputs`, or None if it is a model."""
    return get_loader(spec).open_stored_outputs(spec, inputs, context)


def open_recorded_inputs(spec: CandidateSpec) -> ImageSource:
    """Open `AuditManifest.inputs`: a plain directory, or the inputs in a results directory."""
    return get_loader(spec).open_inputs(spec)


def compute_fingerprint(spec: CandidateSpec) -> str:
    """Return a string that changes when the candidate's content does."""
    return get_loader(spec).compute_fingerprint(spec)

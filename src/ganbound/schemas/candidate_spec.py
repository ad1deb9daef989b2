"""Where a candidate is, and how to run it."""

from typing import Literal

from pydantic import BaseModel, Field

from ganbound.schemas.codes import Flaw
from ganbound.storage.files import compute_digest

# `candidates/loaders/` has one loader for each.
CandidateKind = Literal["outputs", "visuals", "generator", "onnx", "checkpoint", "memory"]
# 0 to 1, -1 to 1, 0 to 255, or the target's own values.
OutputRange = Literal["unit", "signed", "byte", "target"]


class GeneratorOptions(BaseModel):
    """How a generator file is run."""

    # The resizing step of the project's `preprocess`. None if that is unknown.
    scaling: Literal["resize", "scale_width", "scale_shortside", "none"] | None = None
    load_size: int = 0
    # For `resize`, the height if it differs from `load_size`.
    load_height: int = 0
    # For `scale_width`.
    min_height: int = 0
    is_cut: bool = False
    # Whether inputs are resized as 8-bit images.
    is_quantized: bool = False
    # Whether batch norm uses each image's statistics instead of the stored ones.
    uses_image_statistics: bool = False
    # The last layer of a generator that works from 0 to 1. None for one from -1 to 1.
    unit_activation: Literal["sigmoid", "tanh"] | None = None
    # For a generator without transposed convolutions. None for the form that its layers suggest.
    interpolation: Literal["nearest", "bilinear"] | None = None
    # Where the generator is in a file with several, such as `state_dict/G_AB`.
    weights_key: str = ""


class OutputOptions(BaseModel):
    """How stored outputs are read."""

    # None if the files' type determines it.
    value_range: OutputRange | None = None
    uses_input_alpha: bool = False


class CandidateSpec(BaseModel):
    name: str
    kind: CandidateKind
    location: str = ""
    # A checkpoint's name, the direction of a run or results directory, or a pattern of file names.
    part: str = ""
    # The side of the square that the model takes; 0 for each image's own size. For a generator
    # with `options.scaling`, the short side at which it gets a typical input.
    side: int | None = None
    # Whether the values of an ONNX model or a function are in -1..1.
    signed: bool = False
    options: GeneratorOptions = Field(default_factory=GeneratorOptions)
    output_options: OutputOptions = Field(default_factory=OutputOptions)
    # With several outputs for each input, the mean absolute difference between two of them.
    sample_spread: float | None = None
    fingerprint: str = ""
    series: str | None = None
    step: int | None = None
    # Set if the candidate is known to be unusable without running it.
    flaw: Flaw | None = None
    note: str = ""

    @property
    def identity(self) -> tuple[str, str]:
        """Stays the same when the candidate's content changes."""
        return self.location or self.name, self.part + self.options.weights_key

    @property
    def key(self) -> str:
        """Changes whenever the candidate's outputs may have."""
        content = [self.identity, self.side, self.signed, self.fingerprint]
        # Runs name files by the key, so default options must not change it.
        options = (o.model_dump(exclude_defaults=True) for o in (self.options, self.output_options))
        return compute_digest([*content, *filter(None, options)])

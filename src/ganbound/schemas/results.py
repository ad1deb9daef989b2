"""The result objects of the commands that rank candidates or score images."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field, computed_field

from ganbound.images.file_counts import FileCounts
from ganbound.schemas.base_result import BaseResult
from ganbound.schemas.codes import Reason, Status
from ganbound.schemas.image_scale import ImageScale
from ganbound.schemas.rows import (
    CandidateResult,
    ClassResult,
    FiniteFloat,
    GroupResult,
    ImageEstimateCurves,
    ImageResult,
    MaskedErrors,
    WitnessResult,
)
from ganbound.storage.run_directory import FORMAT


class ErrorUnits(BaseModel):
    """The units of the target's files."""

    name: str
    # An error on the scale of 0 to 1, times this, is in those units.
    factor: float

    def convert_error(self, error: float | None) -> float | None:
        return None if error is None else error * self.factor


class Verdict(BaseModel):
    status: Status
    best: str | None
    explanation: str
    advice: str


class Result(Verdict, BaseResult):
    """What `train`, `audit`, `select`, `tune`, `score` and `validate` have in common."""

    default_table: ClassVar[str] = "candidates"

    format: int = FORMAT
    command: str
    # Those of `best` or, in `score`, the means over the images.
    estimate: FiniteFloat
    bound: FiniteFloat
    # The candidate whose images were scored. By default, that of rank 1.
    scored: str | None = None
    notes: list[str] = []
    seconds: float
    settings: dict[str, Any]
    files: dict[str, FileCounts]
    candidates: list[CandidateResult]
    witnesses: list[WitnessResult]
    images: list[ImageResult]
    groups: list[GroupResult] = []
    units: ErrorUnits | None = None
    # Over the masks of all scored images.
    in_mask: MaskedErrors | None = None
    # An image with a higher `anomaly_score` is flagged.
    anomaly_threshold: float | None = None
    # The estimated error that is white in a heat map.
    heat_limit: float | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def estimate_in_units(self) -> float | None:
        return self.units.convert_error(self.estimate) if self.units else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bound_in_units(self) -> float | None:
        return self.units.convert_error(self.bound) if self.units else None

    def candidate(self, name: str) -> CandidateResult:
        return {candidate.name: candidate for candidate in self.candidates}[name]


class RunResult(Result):
    # None in a run of format 1.
    reason: Reason | None = None
    tied_candidates: list[str] = []
    # The inputs whose true outputs took part in the selection.
    labeled_inputs: list[str] = []
    # The inputs whose true outputs would help the selection most, in that order.
    inputs_to_label: list[str] = []
    # The trained witnesses' total weight in the consensus.
    trust: float
    # With `witnesses="paper"`: the lowest estimate, with no admissibility check.
    paper_argmin: str | None = None
    image_scale: ImageScale = ImageScale()
    classes: list[ClassResult] = []
    # Not stored, so that a run directory can be moved.
    run: Path = Field(exclude=True)


class TrainResult(RunResult):
    command: str = "train"
    stopped_early: bool
    divergence: str | None = None


class DemoResult(TrainResult):
    # Both on images that training never saw.
    true_error: float | None
    constant_image_error: float


class AuditResult(RunResult):
    command: str = "audit"
    # The number of inputs that the candidates were compared on.
    compared_on: int
    # By series and epoch, the mean of each loss in the run's own log.
    logs: dict[str, dict[int, dict[str, float]]]
    curves: ImageEstimateCurves
    # Rows for comparison, which are not candidates: the unchanged input.
    baselines: list[CandidateResult] = []


class ScoreResult(Result):
    default_table: ClassVar[str] = "images"

    command: str = "score"
    # With a calibration: the fraction of images for which the bound should hold.
    coverage: float | None = None
    # The names of the flagged images, worst first.
    review: list[str] = []
    curves: ImageEstimateCurves
    # By input name: the file written or, without `out`, the pixels.
    heatmaps: dict[str, Any] = Field(exclude=True)


class InferenceResult(BaseResult):
    """What `translate` and `generate` have in common."""

    format: int = FORMAT
    command: str
    # The run's own status and best candidate; None while the run is unfinished.
    status: Status | None
    best: str | None
    checkpoint: str
    settings: dict[str, Any]
    files: dict[str, FileCounts]
    # By name: the file written or, without `out`, the pixels.
    outputs: dict[str, Any] = Field(exclude=True)


class TranslateResult(InferenceResult):
    command: str = "translate"
    max_error: float | None
    # With `max_error`: every image's row, and the names of those above it, worst first.
    images: list[ImageResult]
    doubtful: list[str]


class GenerateResult(InferenceResult):
    """Its `files` are those that the run was trained on."""

    command: str = "generate"
    count: int
    seed: int


class ExportResult(BaseResult):
    # The run's own status; None while the run is unfinished.
    status: Status | None
    checkpoint: str
    file: Path
    channels: int
    # The shorter side that inputs should have; None for their own.
    side: int | None
    # Both sides must be multiples of this.
    stride: int

"""The rows of a result's tables. A value that could not be measured is None."""

import math
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator

from ganbound.schemas.codes import Defect, FlagReason, Flaw

# NaN and infinity become None.
FiniteFloat = Annotated[
    float | None, BeforeValidator(lambda x: x if x is not None and math.isfinite(x) else None)
]


class MappingResult(BaseModel):
    """What candidates and witnesses have in common."""

    name: str
    discrepancy: FiniteFloat
    admissible: bool
    flaw: Flaw | None

    @property
    def usable(self) -> bool:
        """Admissible, and without a flaw."""
        return self.admissible and self.flaw is None


class CandidateResult(MappingResult):
    # The training run that it is a checkpoint of, and its step or epoch there.
    series: str | None = None
    step: int | None = None
    losses: dict[str, FiniteFloat] = {}
    # 1 is the best. Baselines have none.
    rank: int | None = None
    # In a ranking, these four depend on the other candidates. The limits are a 90% interval.
    estimate: FiniteFloat = None
    estimate_lower: FiniteFloat = None
    estimate_upper: FiniteFloat = None
    bound: FiniteFloat = None
    # With `audit --truth`: its rank and estimate without the true pairs, and its error on them.
    label_free_rank: int | None = None
    label_free_estimate: FiniteFloat = None
    pair_error: FiniteFloat = None
    # The means over its images of `ImageResult.estimate`, `.mismatch` and `.distance`.
    mean_image_estimate: FiniteFloat = None
    mismatch: FiniteFloat = None
    distance: FiniteFloat = None
    # The scores that its rank combines, and its weight in the consensus.
    scores: dict[str, FiniteFloat] = {}
    consensus_weight: FiniteFloat = None
    # Diagnostics against the target images. They do not affect a translator's rank.
    blandness: FiniteFloat = None
    precision: FiniteFloat = None
    recall: FiniteFloat = None
    kid: FiniteFloat = None
    # A generator from noise is ranked by this one.
    frechet_distance: FiniteFloat = None
    # Those that most of its outputs have.
    defects: list[Defect] = []
    # With several outputs for each input, the mean absolute difference between two of them.
    sample_spread: FiniteFloat = None
    note: str = ""
    # Set by `validate` and `demo`, after the selection.
    true_error: FiniteFloat = None
    # Set by `validate`: means over the pairs, with PSNR in decibels.
    psnr: FiniteFloat = None
    ssim: FiniteFloat = None

    @classmethod
    def from_failure(cls, name: str, flaw: Flaw, note: str) -> Self:
        return cls(name=name, discrepancy=None, admissible=False, flaw=flaw, note=note)

    @property
    def eligible(self) -> bool:
        """Usable and, unless it is a generator from noise, bounded by an admissible witness."""
        return self.usable and (self.bound is not None or self.is_from_noise)

    @property
    def is_from_noise(self) -> bool:
        return self.frechet_distance is not None and self.mismatch is None

    def replace_fields(self, **fields: object) -> Self:
        """Return a copy with `fields` changed. Unlike `model_copy`, it turns NaN into None."""
        return self.model_validate(self.model_dump() | fields)


class StandaloneResult(CandidateResult):
    """One measurement of `Metric` or `Monitor`."""

    # The estimated error from its own `scores`. Over 1 with a flaw, and 2 if it is unmeasurable.
    value: float

    def flatten_scores(self) -> dict[str, float]:
        """Return `value`, as "estimate", and every diagnostic that has a finite value."""
        names = "discrepancy", "kid", "frechet_distance", "mismatch", "usable"
        scores = {"estimate": self.value, **self.scores, **{n: getattr(self, n) for n in names}}
        return {name: float(score) for name, score in scores.items() if score is not None}


class WitnessResult(MappingResult):
    """A trained witness or, with `steps=0`, a stored reference."""

    # λ of Eq. 12.
    push: float = 0.0
    steps: int = 0
    # To the candidate of rank 1.
    distance: FiniteFloat = None


class MaskedErrors(BaseModel):
    """Errors as means over the pixels within a mask."""

    pixels: int
    estimate: FiniteFloat
    bound: FiniteFloat
    true_error: FiniteFloat = None


class ImageResult(BaseModel):
    candidate: str
    image: str
    estimate: FiniteFloat
    bound: FiniteFloat
    mismatch: FiniteFloat
    # To the stored references, raised by the mismatch.
    distance: FiniteFloat
    novelty: FiniteFloat = None
    # Whether the novelty is above 1: the input is unlike the source images.
    unfamiliar: bool = False
    # The strongest local evidence of invented or erased content; its peak, in the input's pixels;
    # and its box, whose right and bottom are exclusive. Only the scored candidate has these.
    anomaly_score: FiniteFloat = None
    anomaly_x: int | None = None
    anomaly_y: int | None = None
    anomaly_left: int | None = None
    anomaly_top: int | None = None
    anomaly_right: int | None = None
    anomaly_bottom: int | None = None
    defects: list[Defect] = []
    flagged: bool = False
    flag_reasons: list[FlagReason] = []
    # Set if `estimate` also uses other candidates' outputs for this input.
    estimate_without_peers: FiniteFloat = None
    # Of the eligible candidates, the one that is expected to be best for this image.
    best_candidate: str | None = None
    # Set by `validate`.
    true_error: FiniteFloat = None
    # Set if the image has a mask that is not empty.
    in_mask: MaskedErrors | None = None

    @property
    def anomaly_box(self) -> list[int] | None:
        box = self.anomaly_left, self.anomaly_top, self.anomaly_right, self.anomaly_bottom
        return [value for value in box if value is not None] or None

    @property
    def lone_estimate(self) -> float | None:
        """The estimate that the image would have as a new input."""
        return self.estimate_without_peers or self.estimate


class GroupResult(BaseModel):
    """Means over the images of one subdirectory or volume."""

    group: str
    images: int
    estimate: FiniteFloat
    bound: FiniteFloat
    mismatch: FiniteFloat
    unfamiliar: int
    worst_image: str


class ClassResult(BaseModel):
    """The distance between the mean generated image and the mean real image of one class."""

    name: str
    images: int
    estimate: FiniteFloat
    bound: FiniteFloat


class ImageEstimateCurves(BaseModel):
    """The paper's Figure 5: by image name, its estimate for each of `candidates`."""

    candidates: list[str] = []
    estimates: dict[str, list[FiniteFloat]] = {}

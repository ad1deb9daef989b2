"""The result of `validate`, and the calibration that it stores."""

from typing import Literal

from pydantic import BaseModel

from ganbound.schemas.results import Result
from ganbound.schemas.rows import FiniteFloat, ImageResult
from ganbound.storage.run_directory import FORMAT

CALIBRATION_FILE = "calibration.json"


class Statistic(BaseModel):
    """A value and its 95% interval."""

    value: FiniteFloat = None
    low: FiniteFloat = None
    high: FiniteFloat = None


class Agreement(BaseModel):
    """How well the estimates and bounds of some candidates or images match their true errors."""

    over: Literal["checkpoints", "configurations", "images"]
    # The series that the checkpoints belong to, or the candidate that the images belong to.
    of: str | None
    count: int
    # These four correlate the estimate with the true error.
    pearson: Statistic
    p_value: FiniteFloat
    spearman: Statistic
    r_squared: Statistic
    # The true error of the member with the best rank, over the lowest true error, minus 1.
    regret: Statistic = Statistic()
    # The fraction whose bound is at least their true error.
    coverage: Statistic
    # The median of bound over true error.
    tightness: Statistic
    # The candidates' names.
    members: list[str] = []


class ErrorExcess(BaseModel):
    """One candidate against the one with the lowest true error."""

    name: str
    # Its true error over the lowest, minus 1.
    excess: Statistic
    # The number of pairs on which its error is higher.
    worse_pairs: int

    @property
    def is_significant(self) -> bool:
        return self.excess.low is not None and self.excess.low > 0


class PairedComparison(BaseModel):
    # The candidate with the lowest true error.
    lowest: str
    # The numbers of true pairs, and of independent groups of them.
    pairs: int
    groups: int
    # By ascending true error.
    others: list[ErrorExcess]


class RejectionCurve(BaseModel):
    """The mean true error of the kept images, when others are discarded."""

    discarded_fractions: list[float]
    # In the order of the estimates, of the true errors, and in a random order.
    kept_errors: list[float]
    oracle_errors: list[float]
    random_error: float
    # The mean reduction of the error, over the oracle's: 0 for a random order, 1 for the oracle.
    gain: Statistic
    # The same ratio where a fifth is discarded.
    worst_fifth_gain: float


class CheckpointCurve(BaseModel):
    """The paper's Figure 5: one image's result at each of `steps`."""

    image: str
    steps: list[int] = []
    figures: list[ImageResult] = []


class CalibrationFactors(BaseModel):
    # The fraction of images for which the calibrated bound should hold.
    coverage: float
    # The median and the conformal quantile of true error over estimate.
    estimate_factor: float
    bound_factor: float
    # The numbers of true pairs, and of independent groups of them.
    pairs: int
    groups: int
    # The coverage in cross-validation, and its number of splits.
    held_out_coverage: float
    splits: int

    @property
    def has_few_groups(self) -> bool:
        """Whether the groups are too few to guarantee `coverage` for a new group."""
        return self.groups * (1 - self.coverage) <= 1 - 1e-9 and self.groups != self.pairs


class OutputSignature(BaseModel):
    """Statistics of one output, by which its model is recognized. It has no pixels or names."""

    name_digest: str
    group_digest: str
    input_checksum: int
    # Each output statistic has its covariate at the same index.
    input_statistics: list[float]
    output_statistics: list[float]


class Calibration(CalibrationFactors):
    format: int = FORMAT
    # `StoredRun.fingerprint`, which changes whenever the run's image estimates do.
    fingerprint: str
    candidate: str
    # Whether the candidate is not runnable, so that `score` receives its outputs.
    as_outputs: bool
    # Of a subset of the calibrated outputs. Empty unless `as_outputs`.
    signatures: list[OutputSignature] = []


class ValidateResult(Result):
    command: str = "validate"
    pairs: int
    # The mean over all pairs, for the candidate `scored`.
    true_error: float
    # The error of the best constant image, on the pairs that the candidates are compared on.
    constant_image_error: FiniteFloat
    agreement: list[Agreement]
    # None for a single candidate.
    comparison: PairedComparison | None = None
    # Of the candidate `scored`. None for fewer than 5 pairs, or if their true errors are equal.
    rejection: RejectionCurve | None = None
    calibration: Calibration | None
    courses: list[CheckpointCurve]
    # The run's claims that the true pairs refute. None if the pairs are too few to test them.
    contradictions: list[str] | None

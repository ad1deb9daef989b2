"""Every weight of the estimate. `python -m benchmarks accuracy fit` fits and ablates them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# Runs store it. Increase it when a change makes stored statistics incomparable with new ones.
ESTIMATOR_VERSION = 2


class PowerLaw(NamedTuple):
    """An error from one candidate's scores. `python -m benchmarks accuracy metric` fits these."""

    factor: float
    # By score name.
    exponents: Mapping[str, float]


@dataclass(frozen=True)
class EstimatorConfig:
    # By score name. A candidate's combined score is the weighted sum of its scores.
    score_weights: Mapping[str, float]
    # By score name. A candidate's weight in the consensus is its scores' product to these
    # negative powers.
    fit_exponents: Mapping[str, float]
    power_law: PowerLaw
    # Where candidates are this fraction of their error apart, the power law and the combined score
    # order them with equal weights. Closer ones share their errors, as the epochs of a run do.
    related_distance: float = 0.7
    # By reference name. An image's reference distance is the weighted sum of its distances.
    image_weights: Mapping[str, float] = field(
        default_factory=lambda: {"nearest_patch": 0.8, "linear_filter": 0.2}
    )
    # The error level is the first times the distance to the transported consensus, plus the
    # second times the distance to the nearest stored reference.
    level_weights: tuple[float, float] = (0.55, 0.55)
    # The same where the task redraws its images. The reference is then `nearest_patch`.
    redrawing_level_weights: tuple[float, float] = (0.2, 0.9)
    # The error level is from 1 to this many times that which a witness's expected error implies.
    max_implied_ratio: float = 1.5
    # The standard deviation of log(true error / estimate).
    level_deviation: float = 0.45
    # The standard deviation of the error in a difference between two estimates, as a fraction
    # of the distance between the two candidates' outputs.
    difference_deviation: float = 0.2
    # A mismatch m multiplies a candidate's error level by exp(mismatch_exponent m²).
    mismatch_exponent: float = 1.0
    # Candidates are one family within the smaller of these fractions: of the distance between
    # two target images, and of the largest distance between two candidates.
    family_radius: tuple[float, float] = (0.05, 0.25)
    # The status is `ambiguous` if a tied candidate is better by more than this fraction
    # within one such deviation.
    max_regret: float = 0.15
    # The status is also `ambiguous` if a witness is farther from the best candidate than this
    # fraction of the distance between two target images, and fits the target set about as well.
    conflict_radius: float = 0.8
    # Two mappings fit about as well if their log fits differ by less than this.
    log_fit_margin: float = 2.0


PRETRAINED_CONFIG = EstimatorConfig(
    score_weights={
        "token_distribution": 0.14,
        "token_precision": 0.131,
        "mean_embedding": 0.08,
        "image_tones": 0.091,
        "texture": 0.077,
        "mismatch": 0.053,
        "nearest_patch": 0.122,
        "consensus": 0.165,
        "transported_consensus": 0.141,
    },
    fit_exponents={"token_distribution": 7, "mean_embedding": 7, "texture": 1.6, "mismatch": 1.5},
    power_law=PowerLaw(
        0.733,
        {
            "token_distribution": 0.2,
            "token_precision": 1.09,
            "mean_embedding": 0.28,
            "image_tones": 0.09,
            "texture": 0.08,
            "nearest_patch": 0.47,
        },
    ),
)
PIXEL_CONFIG = EstimatorConfig(
    score_weights={
        "token_distribution": 0.058,
        "token_precision": 0.093,
        "mean_embedding": 0.139,
        "image_tones": 0.13,
        "texture": 0.1,
        "mismatch": 0.07,
        "nearest_patch": 0.077,
        "consensus": 0.119,
        "transported_consensus": 0.214,
    },
    fit_exponents={"token_distribution": 3, "token_precision": 6, "texture": 2, "mismatch": 1.5},
    power_law=PowerLaw(
        1.01, {"mean_embedding": 0.2, "image_tones": 0.43, "texture": 0.15, "nearest_patch": 0.21}
    ),
    # This power law orders epochs no better than the combined score, and models worse.
    related_distance=0.0,
)


@dataclass(frozen=True)
class ImageErrorConfig:
    """`python -m benchmarks accuracy image-errors` fits and ablates these.

    A task blends three kinds, each with its own weights for the terms of `error_terms`. They are
    relative to the distance to the peers.
    """

    # Outputs that do not follow their inputs' tones: edges, labels, maps, another modality.
    redrawing_weights: Mapping[str, float]
    # Outputs that do, where the task changes tones: low light, haze, colour casts.
    tone_weights: Mapping[str, float]
    # And where it changes fine detail: noise, blur, rain.
    detail_weights: Mapping[str, float]
    # Where a task is halfway between two kinds.
    correlation_midpoint: float
    detail_change_midpoint: float
    # A peer's weight is its weight in the consensus to this power, so that several peers count.
    peer_fit_exponent: float = 0.15


IMAGE_ERROR_CONFIG = ImageErrorConfig(
    redrawing_weights={"nearest_patch": 0.83},
    tone_weights={"nearest_patch": 0.056, "levels": 0.58},
    detail_weights={"detail": 3.8, "nearest_patch": 0.018},
    correlation_midpoint=0.57,
    detail_change_midpoint=0.25,
)

# By the name of a map of `anomalies.evidence`. A cell's anomaly score is their weighted sum, plus
# the bias. `python -m benchmarks accuracy anomaly-weights` fits and ablates them.
ANOMALY_WEIGHTS = {
    "residual": 0.57,
    "residual_contrast": 0.63,
    "output_contrast": -0.35,
    "fitted_contrast": -0.2,
    "edge_energy": 0.12,
    "input_alignment": -1.37,
    "fitted_agreement": -1.33,
    "border": -6.03,
}
ANOMALY_BIAS = -3.04

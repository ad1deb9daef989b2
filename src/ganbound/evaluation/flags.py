"""Which outputs a person should look at."""

import math
from collections.abc import Sequence

from ganbound.estimate.anomalies.threshold import adapt_anomaly_threshold
from ganbound.schemas.codes import MAX_RELATED_MISMATCH, Defect, FlagReason
from ganbound.schemas.results import RunResult
from ganbound.schemas.rows import ImageResult

# The other defects belong to a model, and single out no output.
_FLAGGED_DEFECTS: set[Defect] = {"blank", "false colour", "swapped channels"}


def get_comparable_estimate(image: ImageResult) -> float:
    """An image without an estimate counts as the worst."""
    return math.inf if image.estimate is None else image.estimate


def list_anomaly_scores(images: Sequence[ImageResult]) -> list[float]:
    return [image.anomaly_score for image in images if image.anomaly_score is not None]


def choose_anomaly_threshold(
    run_result: RunResult, candidate_name: str | None, images: Sequence[ImageResult]
) -> float:
    """`candidate_name` is None for outputs that the run did not produce."""
    if run_result.anomaly_threshold is not None and candidate_name == run_result.scored:
        return run_result.anomaly_threshold
    return adapt_anomaly_threshold(run_result.anomaly_threshold, list_anomaly_scores(images))


def flag_images(
    images: Sequence[ImageResult],
    anomaly_threshold: float,
    max_error: float | None = None,
    flag_fraction: float | None = None,
) -> None:
    """Set `flagged` and `flag_reasons` of one candidate's `images`.

    Args:
        max_error: Also flags every image whose estimate is above it.
        flag_fraction: Flags this fraction, in the order of `sort_for_review`. Of the rest, only
            those above `max_error` stay flagged.
    """
    for image in images:
        estimate = get_comparable_estimate(image)
        conditions: dict[FlagReason, object] = {
            "defect": _FLAGGED_DEFECTS.intersection(image.defects),
            "anomaly": image.anomaly_score is not None and image.anomaly_score > anomaly_threshold,
            "unrelated": (image.mismatch or 0) > MAX_RELATED_MISMATCH,
            "max_error": max_error is not None and estimate > max_error,
        }
        image.flag_reasons = [reason for reason, holds in conditions.items() if holds]
    if flag_fraction is not None:
        # Rounded first, since 0.07 times 100 is above 7 in floating point.
        count = math.ceil(round(flag_fraction * len(images), 6))
        for index, image in enumerate(sort_for_review(images)):
            if index < count:
                image.flag_reasons = image.flag_reasons or ["flag_fraction"]
            elif "max_error" not in image.flag_reasons:
                image.flag_reasons = []
    for image in images:
        image.flagged = bool(image.flag_reasons)


def sort_for_review(images: Sequence[ImageResult]) -> list[ImageResult]:
    """Return outputs with a fault of the whole image, then with an anomaly, then by estimate."""

    def get_sort_key(image: ImageResult) -> tuple[int, float]:
        estimate = get_comparable_estimate(image)
        if {"defect", "unrelated"} & set(image.flag_reasons):
            return 2, estimate
        return (1, image.anomaly_score or 0) if "anomaly" in image.flag_reasons else (0, estimate)

    return sorted(images, key=get_sort_key, reverse=True)

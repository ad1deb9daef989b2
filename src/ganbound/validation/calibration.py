"""Calibration: from true pairs, a bound for each image that holds at a stated rate."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ganbound.candidates.loaders import get_loader
from ganbound.errors import InputError
from ganbound.images.groups import format_group_count
from ganbound.images.paths import is_path
from ganbound.metrics.conformal import (
    compute_conformal_quantile,
    cross_validate_coverage,
    to_group_indices,
)
from ganbound.options import to_path
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.command_settings import ValidateSettings
from ganbound.schemas.rows import ImageResult
from ganbound.schemas.validation_results import (
    CALIBRATION_FILE,
    Calibration,
    CalibrationFactors,
    OutputSignature,
)

_MIN_PAIR_COUNT = 20
# Fewer groups can be similar by chance, and then the bound fails too often for a new one.
_MIN_GROUP_COUNT = 6
# Keeps the ratio to an estimate of 0 finite.
_MIN_ESTIMATE = 1e-6

_REMEDY = "Run `validate` on this run, with the same --checkpoint."


class InsufficientPairsError(Exception):
    """The pairs do not support a calibration. The message gives the cause and the remedy."""


def fit_calibration_factors(
    images: Sequence[ImageResult], groups: Sequence[str], coverage: float
) -> CalibrationFactors:
    """Fit the factors from estimates to true errors. New inputs have no peers, so none counts.

    Args:
        images: Rows with an estimate and a true error.
        groups: A label for each image. Images with the same label are not independent.
        coverage: The fraction of new images for which the bound must hold, from 0.5 to below 1.

    Raises:
        InsufficientPairsError: There are too few pairs or groups for `coverage`.
    """
    min_pair_count = max(_MIN_PAIR_COUNT, math.ceil(coverage / (1 - coverage) - 1e-9))
    if len(images) < min_pair_count:
        raise InsufficientPairsError(
            f"{len(images)} pairs are too few to calibrate the bound at {100 * coverage:g}%. "
            f"Pass {min_pair_count} or more."
        )
    estimates, true_errors = np.array(
        [(row.lone_estimate, row.true_error) for row in images], float
    ).T
    ratios = true_errors / estimates.clip(_MIN_ESTIMATE)
    group_indices, group_count = to_group_indices(groups), len(set(groups))
    quantile = math.inf
    if group_count >= _MIN_GROUP_COUNT:
        quantile = compute_conformal_quantile(ratios, group_indices, coverage)
    if math.isinf(quantile):
        raise InsufficientPairsError(
            f"The pairs are in {format_group_count(group_count)}, and these groups are too few or "
            f"too dissimilar to calibrate the bound at {100 * coverage:g}% for a new one. Pass "
            "more directories or, if the images in one directory are independent, add --no-groups."
        )
    held_out_coverage, split_count = cross_validate_coverage(ratios, group_indices, coverage)
    return CalibrationFactors(
        coverage=coverage,
        estimate_factor=min(float(np.median(ratios)), quantile),
        bound_factor=quantile,
        pairs=len(images),
        groups=group_count,
        held_out_coverage=held_out_coverage,
        splits=split_count,
    )


def create_calibration(
    factors: CalibrationFactors,
    stored_run: StoredRun,
    spec: CandidateSpec,
    signatures: list[OutputSignature],
) -> Calibration:
    """Bind `factors` to the run and the candidate that they were fitted for."""
    return Calibration(
        **dict(factors),
        fingerprint=stored_run.fingerprint,
        candidate=spec.name,
        as_outputs=not get_loader(spec).is_runnable,
        signatures=signatures,
    )


def apply_calibration(calibration: CalibrationFactors, image: ImageResult) -> ImageResult:
    """Return a copy of `image` with the calibrated estimate and bound."""
    if image.estimate is None:
        return image
    uncalibrated = max(image.lone_estimate or 0, _MIN_ESTIMATE)
    estimate = min(1, calibration.estimate_factor * uncalibrated)
    bound = min(1, calibration.bound_factor * uncalibrated)
    if image.unfamiliar:  # The pairs do not represent such an input, so neither value may drop.
        estimate, bound = max(estimate, image.estimate), max(bound, image.bound or 0)
    return image.model_copy(
        update={"estimate": estimate, "bound": bound, "estimate_without_peers": None}
    )


def load_calibration(
    calibration: Any, stored_run: StoredRun, candidate_name: str | None
) -> Calibration:
    """Return the calibration, or raise `InputError` if it does not apply to the candidate.

    It reads no image and needs no estimator.

    Args:
        calibration: A `Calibration`, a `ValidateResult`, or the path of its file or directory.
        stored_run: The run that scores the images.
        candidate_name: The run's candidate to be scored. None for outputs that are passed to
            `score`, which the caller must test against the calibration's `signatures`.
    """
    if is_path(calibration):
        loaded = _read_calibration(to_path(calibration))
    else:
        loaded = getattr(calibration, "calibration", calibration)
    if not isinstance(loaded, Calibration):
        raise InputError(
            "The `calibration` argument contains no calibration. If it is a result of `validate`, "
            "its notes give the cause."
        )
    if loaded.format == 1:
        raise InputError(
            "The calibration has format 1: it was made for the estimator of ganbound 0.1, and "
            "does not hold for the current estimates. Renew it with the same true pairs: "
            f"{_format_renewal_command(loaded, stored_run, candidate_name)}"
        )
    if loaded.fingerprint != stored_run.fingerprint:
        raise InputError(
            f"The calibration belongs to another run than {stored_run.directory.path}, or to an "
            f"audit that has gained candidates since. {_REMEDY}"
        )
    if not (loaded.signatures if candidate_name is None else candidate_name == loaded.candidate):
        raise InputError(
            f"The calibration was made for {loaded.candidate}, and holds for no other model. "
            f"{_REMEDY}"
        )
    return loaded


def _read_calibration(path: Path) -> Calibration:
    file = path / CALIBRATION_FILE if path.is_dir() else path
    if not file.exists():
        raise InputError(
            f"{file} does not exist. Pass the --out directory of `validate`; if that could not "
            "calibrate, its report gives the cause."
        )
    try:
        return Calibration.model_validate_json(file.read_bytes())
    except ValidationError:
        raise InputError(f"{file} is corrupt, or is not a calibration. {_REMEDY}") from None


def _format_renewal_command(
    calibration: Calibration, stored_run: StoredRun, candidate_name: str | None
) -> str:
    arguments = ["ganbound", "validate", str(stored_run.directory.path), "IMAGES", "TRUTH"]
    arguments += ["--out", "NEW_DIRECTORY"]
    name = candidate_name if candidate_name in stored_run.specs else calibration.candidate
    if name in stored_run.specs and name != stored_run.finished_result.scored:
        arguments += ["--checkpoint", name]
    if calibration.coverage != ValidateSettings.model_fields["coverage"].default:
        arguments += ["--coverage", f"{calibration.coverage:g}"]
    return shlex.join(arguments)

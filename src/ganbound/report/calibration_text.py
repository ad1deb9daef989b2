"""The text that describes a calibration."""

from ganbound.schemas.validation_results import Calibration, CalibrationFactors


def describe_calibration(calibration: Calibration) -> str:
    model_caveat = " These outputs resemble that model's, as a similar model's also would."
    return (
        f"Estimates and bounds are calibrated on {calibration.pairs} true pairs of "
        f"{calibration.candidate}. A bound holds for {100 * calibration.coverage:g}% of that "
        f"model's outputs, on inputs like those pairs.{describe_group_caveat(calibration)}"
        f"{model_caveat if calibration.as_outputs else ''}"
    )


def describe_group_caveat(factors: CalibrationFactors) -> str:
    """Return a sentence that starts with a space, or "" if there are enough groups."""
    if not factors.has_few_groups:
        return ""
    return f" With only {factors.groups} directories, that percentage is approximate."

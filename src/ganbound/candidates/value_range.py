"""Probing whether a model works from 0 to 1 or from -1 to 1."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch

from ganbound.candidates.translations import WholeImageModel
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.normalization import is_out_of_range

# Inputs of this magnitude drive a final tanh, sigmoid or clamp to its limits.
_SATURATING_MAGNITUDE = 100
_LIMIT_TOLERANCE = 0.01
# An output whose minimum is between -1 and this is taken to be limited by -1.
_MAX_SIGNED_MINIMUM = -0.25
# A model that is limited by -1 runs from 0 to 1 only below this multiple of its signed misfit.
_MAX_UNIT_MISFIT_RATIO = 0.5
# A poor 0..1 model, such as 0.8 x, may fit better from -1 to 1 by chance. A model with no known
# limit therefore runs that way only if it is otherwise worse than a constant image, and its misfit
# falls below this fraction of the admissibility threshold.
_MAX_SIGNED_THRESHOLD_FRACTION = 0.25
_CONSTANT_IMAGE_MISFIT = 1


class RangeChoice(NamedTuple):
    is_signed: bool
    # A clause for the note, with no figures, so that the epochs of a run share one.
    reason: str


def choose_value_range(
    model: WholeImageModel,
    images: list[Pixels],
    measure_misfit: Callable[[WholeImageModel], float],
    threshold: float,
) -> RangeChoice:
    """Choose the range from the limits of the outputs, and from their fit in each range.

    Args:
        model: The model, with `is_signed=False`.
        images: A few normalized inputs (H, W, C).
        measure_misfit: Returns the discrepancy of a model's outputs; infinite if unusable.
        threshold: The largest admissible discrepancy.
    """
    if model.input_spec.has_unit_range:
        return RangeChoice(False, "exported by ganbound")
    for image in images:
        if is_out_of_range(model.compute_raw_output(image).clip(max=1)):
            return RangeChoice(True, "negative outputs")
    low, high = _measure_output_limits(model, images[0])
    is_bounded_above = high <= 1 + _LIMIT_TOLERANCE
    if abs(low) <= _LIMIT_TOLERANCE and is_bounded_above:
        return RangeChoice(False, "outputs limited to that range")
    unit_misfit, signed_misfit = (
        measure_misfit(replace(model, is_signed=is_signed)) for is_signed in (False, True)
    )
    if -1 - _LIMIT_TOLERANCE <= low <= _MAX_SIGNED_MINIMUM and is_bounded_above:
        if unit_misfit < min(threshold, _MAX_UNIT_MISFIT_RATIO * signed_misfit):
            return RangeChoice(False, "a clearly better fit to the target")
        return RangeChoice(True, "outputs limited to that range")
    fraction = 1 if math.isinf(unit_misfit) else _MAX_SIGNED_THRESHOLD_FRACTION
    if (
        unit_misfit > max(threshold, _CONSTANT_IMAGE_MISFIT)
        and signed_misfit < fraction * threshold
    ):
        return RangeChoice(True, "a clearly better fit to the target")
    if signed_misfit <= threshold < unit_misfit:
        return RangeChoice(False, "the default, although -1 to 1 fits the target better")
    return RangeChoice(False, "the default")


def _measure_output_limits(model: WholeImageModel, image: Pixels) -> tuple[float, float]:
    """Return the extreme outputs for inputs far outside both ranges; NaN if the model fails."""

    def run_on_extreme_inputs(batch: torch.Tensor) -> object:
        noise = torch.rand(batch.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
        ramp = torch.linspace(-1, 1, batch.shape[3])
        return model.model(_SATURATING_MAGNITUDE * (ramp + noise))

    try:
        output = replace(model, model=run_on_extreme_inputs).compute_raw_output(image)
    except UnreadableImageError:
        return math.nan, math.nan
    return float(output.min()), float(output.max())

"""The value range of a set of stored outputs. One image cannot show it: a dark one fits any."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ganbound.candidates.input_sample import choose_names
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.domain import Domain
from ganbound.images.sources import ImageSource
from ganbound.schemas.candidate_spec import OutputRange

_LIMITS: dict[OutputRange, tuple[float, float]] = {
    "unit": (0, 1),
    "signed": (-1, 1),
    "byte": (0, 255),
}
_SAMPLE_SIZE = 16
_MAX_VALUES_PER_IMAGE = 2**14
_OUTLIER_FRACTION = 0.005
# Of a range's width. Networks overshoot it.
_TOLERANCE = 0.25
# A target with a narrower range than this has about the values of a network.
_MAX_NETWORK_RANGE_WIDTH = 4


class RangeInference(NamedTuple):
    # None if the files' type determines it, or nothing fits.
    value_range: OutputRange | None = None
    note: str = ""


def infer_output_range(
    outputs: ImageSource, target: Domain, stated_range: OutputRange | None
) -> RangeInference:
    """Choose the narrowest range that contains the values, unless one is stated.

    The fit to the target plays no part, since that would hide a model's wrong gain.
    """
    sample = outputs.select_images(choose_names(outputs.names, _SAMPLE_SIZE))
    has_volumes = any(volume.has_physical_values for volume in sample.collect_volumes())
    if has_volumes and not stated_range:
        return RangeInference()  # A volume has statistics of its own.
    samples = []
    for index in range(len(sample.names)):
        with suppress(UnreadableImageError):
            values = sample.read_stored_image(index).ravel()
            samples.append(values[:: 1 + 2 * (len(values) // _MAX_VALUES_PER_IMAGE // 2)].copy())
    if not samples or (len({values.dtype for values in samples}) > 1 and not stated_range):
        return RangeInference()
    values = np.concatenate(samples)
    low, high = np.quantile(values, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION])
    for value_range in [stated_range] if stated_range else _list_ranges(values.dtype, target):
        start, end = _LIMITS.get(value_range, (target.low, target.high))
        # Standardized values, such as -2 to 3, are not a dark image from 0 to 255.
        margin = _TOLERANCE * min(end - start, max(high - low, 1))
        if stated_range or start - margin <= low <= high <= end + margin:
            note = (
                f"Its values ({values.dtype}, {values.min():.4g} to {values.max():.4g}) are read "
                f"as {start:.4g} to {end:.4g} for the target's {target.low:.4g} to "
                f"{target.high:.4g}."
            )
            hint = "" if stated_range else " --output-range overrides this."
            return RangeInference(value_range, note + hint)
    return RangeInference()


def convert_output_range(
    outputs: ImageSource, target: Domain, value_range: OutputRange | None
) -> ImageSource:
    """Return `outputs` as floats that `normalize_image` maps from `value_range` to 0..1."""
    if value_range is None:
        return outputs
    start, end = _LIMITS.get(value_range, (target.low, target.high))
    has_own_units = target.dtype == "float32" and target.units != "MRI"

    def load_pixels(index: int) -> Pixels:
        unit = (outputs.read_stored_image(index).astype(np.float32) - start) / (end - start)
        return unit * (target.high - target.low) + target.low if has_own_units else unit

    # A volume's statistics describe the values before the conversion.
    return replace(outputs, load_pixels=load_pixels, get_volume=lambda _: None)


def _list_ranges(dtype: np.dtype[np.generic], target: Domain) -> list[OutputRange]:
    """Return the ranges that files of `dtype` may have, in order of preference."""
    if dtype.kind != "f":
        is_reduced = dtype == np.uint8 and target.dtype != "uint8"
        # An 8-bit picture of CT or MRI has a window, which the files do not record.
        return ["byte"] if is_reduced and not target.units else []
    if target.high - target.low > _MAX_NETWORK_RANGE_WIDTH:
        return ["unit", "signed"] if target.units == "MRI" else ["unit", "signed", "target"]
    is_unit = (target.low, target.high) == (0, 1)
    return ["unit", "signed", "byte"] if is_unit else ["target"]

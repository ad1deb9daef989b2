"""A constant offset between the numbers in the names of outputs and of their inputs."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ganbound.candidates.alignment.descriptors import is_clearly_better
from ganbound.errors import InputError
from ganbound.images.matching import match_names, strip_extension
from ganbound.images.sources import ImageSource

# Output names by input name.
type Matches = dict[str, str]

_LAST_NUMBER_PATTERN = re.compile(r"(?<!\d)\d{1,18}(?=[^\d/]*$)")
_NEARBY_OFFSETS = (-2, -1, 1, 2)
_MIN_PAIR_COUNT = 3
# Neighboring frames are alike, so a small gain counts if it is consistent over the pairs.
_MIN_WIN_FRACTION = 0.8
_MIN_T_STATISTIC = 5
_MIN_MEAN_SIMILARITY = 0.2


def match_with_offsets(inputs: ImageSource, outputs: ImageSource) -> dict[int, Matches]:
    """Return the matches after adding each plausible nonzero offset to the outputs' numbers."""
    numbered_outputs, numbered_inputs = _find_numbers(outputs.names), _find_numbers(inputs.names)
    if not (numbered_outputs and numbered_inputs):
        return {}
    first_input, first_output = (
        min(int(match[0]) for match in numbered.values())
        for numbered in (numbered_inputs, numbered_outputs)
    )
    is_padded = any(re.match(r"0\d", match[0]) for match in numbered_inputs.values())
    matches_by_offset = {}
    for offset in sorted({*_NEARBY_OFFSETS, first_input - first_output} - {0}):
        old_names = {}
        for name, match in numbered_outputs.items():
            number = str(int(match[0]) + offset).zfill(len(match[0]) if is_padded else 0)
            old_names[name[: match.start()] + number + name[match.end() :]] = name
        with suppress(InputError):  # The new names are ambiguous.
            matches = match_names(inputs.names, outputs.select_images(old_names))
            matches_by_offset[offset] = {name: old_names[new] for name, new in matches.items()}
    return matches_by_offset


def choose_offset(
    matches_by_offset: Mapping[int, Matches],
    measure_pairs: Callable[[Matches], dict[str, float]],
) -> int | None:
    """Return the offset whose pairs are more similar than those of every other, if there is one.

    Args:
        matches_by_offset: Includes 0, for the matches by name.
        measure_pairs: Returns the similarity of a sample of pairs, by output name.
    """
    similarities = {offset: measure_pairs(matches) for offset, matches in matches_by_offset.items()}
    for offset, own in similarities.items():
        baselines = {
            other_offset: other
            for other_offset, other in similarities.items()
            if other_offset != offset and len(own.keys() & other.keys()) >= _MIN_PAIR_COUNT
        }
        # An offset that costs pairs contradicts the names, so a small gain does not suffice.
        is_strict = len(matches_by_offset[offset]) < len(matches_by_offset[0])
        is_comparable = offset == 0 or 0 in baselines
        if is_comparable and all(_is_better(own, other, is_strict) for other in baselines.values()):
            return offset
    return None


def _is_better(own: Mapping[str, float], other: Mapping[str, float], is_strict: bool) -> bool:
    values, baselines = np.array([(own[name], other[name]) for name in own if name in other]).T
    gains, mean, baseline = values - baselines, values.mean(), baselines.mean()
    if (gains > 0).sum() < _MIN_WIN_FRACTION * np.count_nonzero(gains):
        return False
    if is_clearly_better(mean, baseline):
        return True
    is_significant = gains.mean() * math.sqrt(len(gains)) > _MIN_T_STATISTIC * gains.std(ddof=1)
    halves_residual = 1 - baseline > 2 * (1 - mean)
    return bool(
        is_significant and mean >= _MIN_MEAN_SIMILARITY and (halves_residual or not is_strict)
    )


def _find_numbers(names: Sequence[str]) -> dict[str, re.Match[str]]:
    """Return the last number in the stem of each name that has one."""
    matches = {name: _LAST_NUMBER_PATTERN.search(strip_extension(name)) for name in names}
    return {name: match for name, match in matches.items() if match}

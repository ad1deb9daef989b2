"""A stochastic model's several outputs for each input, which are one candidate."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np

from ganbound.candidates.alignment.pairing import Pairing
from ganbound.candidates.input_sample import choose_names
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.domain import Domain
from ganbound.images.normalization import read_normalized_image
from ganbound.images.resizing import resize_pixels
from ganbound.images.sources import ImageSource

_SPREAD_INPUT_COUNT = 16
_SPREAD_SAMPLE_COUNT = 8


def interleave_samples(input_names: Sequence[str], pairings: Sequence[Pairing]) -> Pairing:
    """Return a pairing in which the inputs take the samples in turn.

    Its mean error estimates that of all samples. The mean of the samples' pixels would not: it is
    blurred, and has a lower error than any output that the model gives.
    """
    if failed := next((pairing for pairing in pairings if pairing.error), None):
        return failed
    merged = Pairing({}, notes=pairings[0].notes, uniform_reflection=pairings[0].uniform_reflection)
    misnamed = {name for pairing in pairings for name in pairing.misnamed_outputs}
    for index, name in enumerate(input_names):
        if available := [pairing for pairing in pairings if name in pairing.matches]:
            pairing = available[index % len(available)]
            merged.matches[name] = pairing.matches[name]
            if name in pairing.orientations:
                merged.orientations[name] = pairing.orientations[name]
            if name in pairing.unverified_names:
                merged.unverified_names.add(name)
    merged.misnamed_outputs = [name for name in merged.matches.values() if name in misnamed]
    return merged


def measure_sample_spread(samples: Sequence[ImageSource], target: Domain) -> float | None:
    """Return the mean absolute difference between two samples for one input, in 0..1.

    `samples` have the names of their inputs. Returns None if no input has two readable ones.
    """
    samples, distances = samples[:_SPREAD_SAMPLE_COUNT], []
    for name in choose_names(samples[0].names, _SPREAD_INPUT_COUNT):
        images = []
        for outputs in samples:
            with suppress(UnreadableImageError):
                if name in outputs.names:
                    index = outputs.names.index(name)
                    images.append(read_normalized_image(target, outputs, index, is_output=True))
        images = [resize_pixels(image, *images[0].shape[:2]) for image in images]
        distances += [abs(first - second).mean() for first, second in combinations(images, 2)]
    return float(np.mean(distances)) if distances else None

"""Named defects of a whole output. Each check returns the defect's amplitude, or 0.

`python -m benchmarks accuracy defects` measures every threshold's detections and false alarms.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ganbound.estimate.planes import Planes, blur_planes
from ganbound.estimate.sampling import compute_quantiles
from ganbound.schemas.codes import Defect

# Periodic patterns are sought in a central window of this side, and with periods that divide 8.
_WINDOW_SIZE, _PERIOD = 128, 8
# A weaker pattern is invisible: this fraction of the target images' contrast is about one level.
_MIN_PATTERN_AMPLITUDE = 0.03
# A blank output has less than this fraction of the contrast that both references have.
_BLANK_CONTRAST_FRACTION = 0.05
# A hidden copy tells at least so many levels of the input apart.
_MIN_LEVEL_COUNT = 6
# Tiles have a multiple of this side, or divide the image evenly. Lines in the scene lie anywhere.
_TILE_UNIT = 16
# The fraction of a seam that is a sharp step, beyond that of other lines and of the input there.
_MIN_SEAM_FRACTION = 0.3
# On a range of 0 to 1. A fainter tint is what an RGB network leaves on grey images.
_MIN_FALSE_COLOR = 0.04


@dataclass(frozen=True)
class TargetColors:
    # (N, 6): each target image's quantiles of two chroma axes. Empty unless it has 3 channels.
    descriptors: Tensor
    # The distance to the nearest of them, beyond which an output's colours are false.
    limit: Tensor
    # The mean standard deviation of an image.
    contrast: Tensor

    @classmethod
    def fit(cls, pixels: Tensor) -> Self:
        """`pixels` is (N, C, P)."""
        contrast = pixels.std(2).mean()
        if pixels.shape[1] != 3 or len(pixels) < 2:
            return cls(torch.empty(0), torch.tensor(0.0), contrast)
        descriptors = _describe_colors(pixels)
        nearest = (descriptors[:, None] - descriptors).abs().mean(2).kthvalue(2).values
        return cls(descriptors, (2 * nearest.quantile(0.95)).clamp(min=_MIN_FALSE_COLOR), contrast)

    def compute_distance(self, pixels: Tensor) -> float:
        """Return how far the colours of `pixels` (3, P) are from any target image's."""
        return float((self.descriptors - _describe_colors(pixels)).abs().mean(1).min())


@dataclass(frozen=True)
class InspectedOutput:
    # Both (C, H, W), at the output's own resolution: resizing would remove a periodic pattern.
    input: Planes
    output: Planes
    # (C, P): sampled pixels of the output and, by name, the references' at the same positions.
    pixels: Tensor
    reference_pixels: Mapping[str, Tensor]
    # For a grey target: the amplitude of the colour that the output had before its conversion.
    removed_color: float
    target: TargetColors

    @cached_property
    def windows(self) -> tuple[Planes, Planes, Planes]:
        """The central window of the input, and the output's low and high frequencies there."""
        sides = (min(_WINDOW_SIZE, side // (2 * _PERIOD) * 2 * _PERIOD) for side in self.shape)
        rows, columns = (
            slice((full - side) // 2, (full + side) // 2)
            for full, side in zip(self.shape, sides, strict=True)
        )
        output = self.output[:, rows, columns]
        low = blur_planes(output, 1.5) if output.size else output
        return self.input[:, rows, columns], low, output - low

    @property
    def shape(self) -> tuple[int, ...]:
        return self.output.shape[1:]

    @property
    def min_amplitude(self) -> float:
        return _MIN_PATTERN_AMPLITUDE * float(self.target.contrast)


def measure_blankness(image: InspectedOutput) -> float:
    """An input that is blank itself, such as a slice beside the patient, may give one."""
    expected = min(float(x.float().std(1).mean()) for x in image.reference_pixels.values())
    is_blank = float(image.pixels.std(1).mean()) < _BLANK_CONTRAST_FRACTION * expected
    return expected if is_blank and expected > image.min_amplitude else 0


def measure_checkerboard(image: InspectedOutput) -> float:
    """A pattern that repeats on the pixel grid, and that the input does not have."""
    window, _, detail = image.windows
    if not detail.size or (amplitude := _measure_pattern(detail)) < image.min_amplitude:
        return 0
    inherited = _measure_pattern(window - blur_planes(window, 1.5)) / (window.std() + 1e-6)
    return amplitude if amplitude > 2 * inherited * image.output.std() else 0


def measure_hidden_copy(image: InspectedOutput) -> float:
    """A pattern on the pixel grid whose strength tells more of the input than the picture does."""
    window, low, detail = image.windows
    if not detail.size:
        return 0
    rows, columns = np.indices(detail.shape[1:], np.float32) % 2 * 2 - 1
    carriers, variances = np.stack([rows, columns, rows * columns]), []
    for index, (visible, values) in enumerate(zip(low[:3], detail, strict=False)):
        # Clipped, since the scene's own edges are far stronger.
        signals = values.clip(-(limit := 8 * image.min_amplitude), limit) * carriers
        variance, level_count = _explain_signals(signals, window[index % len(window)])
        # An ordinary checkerboard's strength follows the picture's coarse tones.
        is_hidden = level_count >= _MIN_LEVEL_COUNT and (
            variance > 2 * _explain_signals(signals, (visible * 16).round() / 16)[0]
        )
        variances.append(variance if is_hidden else 0)
    return amplitude if (amplitude := fmean(variances) ** 0.5) > image.min_amplitude else 0


def measure_seams(image: InspectedOutput) -> float:
    """A sharp step along a whole row or column, where the input has none."""
    if min(image.shape) < 3 * _TILE_UNIT:
        return 0
    for axis in (1, 2):
        steps, fractions = _find_steps(image.output, axis)
        side, typical = image.output.shape[axis], np.quantile(fractions, 0.9)
        boundaries = {side * j // k for k in range(2, 6) for j in range(1, k)}
        boundaries |= {*range(_TILE_UNIT, side - _TILE_UNIT + 1, _TILE_UNIT)}
        if lines := [b - 1 for b in boundaries if fractions[b - 1] > typical + _MIN_SEAM_FRACTION]:
            inherited = _find_steps(image.input, axis)[1]
            for line in lines:
                # A model may extend a long line of the scene, such as a horizon, to a whole one.
                limit = min(_MIN_SEAM_FRACTION, fractions[line] - _MIN_SEAM_FRACTION)
                if inherited[line - 1 : line + 2].max() < limit:
                    return float(steps[line].mean())
    return 0


def measure_false_color(image: InspectedOutput) -> float:
    """Colours unlike those of every target image, unless swapped channels explain them."""
    if not len(image.target.descriptors):
        return image.removed_color if image.removed_color > _MIN_FALSE_COLOR else 0
    # A colourful input has a colourful output.
    filtered = image.reference_pixels["linear_filter"].float()
    distance = min(
        image.target.compute_distance(image.pixels),
        float((_describe_colors(filtered) - _describe_colors(image.pixels)).abs().mean()),
    )
    return distance if distance > image.target.limit and not measure_channel_swap(image) else 0


def measure_channel_swap(image: InspectedOutput) -> float:
    """Red and blue are exchanged, as between OpenCV's order and every other library's."""
    if not len(image.target.descriptors):
        return 0
    actual, *expected = (x[0] - x[2] for x in (image.pixels, *image.reference_pixels.values()))
    similarities = torch.cosine_similarity(torch.stack(expected).float(), actual[None])
    compute_distance, amplitude = image.target.compute_distance, float(actual.abs().mean())
    is_swapped = (
        amplitude > _MIN_FALSE_COLOR / 2
        and similarities.mean() < -0.5
        and compute_distance(image.pixels.flip(0)) < compute_distance(image.pixels)
    )
    return amplitude if is_swapped else 0


DEFECT_CHECKS: Mapping[Defect, Callable[[InspectedOutput], float]] = {
    "blank": measure_blankness,
    "checkerboard": measure_checkerboard,
    "tile seams": measure_seams,
    "false colour": measure_false_color,
    "swapped channels": measure_channel_swap,
    "hidden copy": measure_hidden_copy,
}
# A true output has neither, yet either can pass for the target's texture and improve a rank.
PERIODIC_DEFECTS: tuple[Defect, ...] = "checkerboard", "hidden copy"


def find_defects(image: InspectedOutput) -> dict[Defect, float]:
    """Return the amplitudes of those that are present. A blank output has no other defect."""
    amplitudes = {name: value for name, check in DEFECT_CHECKS.items() if (value := check(image))}
    return {"blank": amplitudes["blank"]} if "blank" in amplitudes else amplitudes


def _describe_colors(pixels: Tensor) -> Tensor:
    red, green, blue = pixels.unbind(-2)
    return compute_quantiles(torch.stack([red - blue, (red + blue) / 2 - green], -2), 3).flatten(-2)


def _measure_pattern(detail: Planes) -> float:
    """Return the root mean square of what the four quadrants of `detail` share at each phase."""
    channel_count, height, width = detail.shape
    shape = channel_count, 2, height // 2 // _PERIOD, _PERIOD, 2, width // 2 // _PERIOD, _PERIOD
    patterns = detail.reshape(shape).mean(2).mean(4).transpose(1, 3, 0, 2, 4).reshape(4, -1)
    products = patterns @ patterns.T / patterns.shape[1]
    # The least of the six pairs, since a grid of windows in the scene repeats in a part only.
    return float(max(0, products[np.triu_indices(4, 1)].min()) ** 0.5)


def _explain_signals(signals: Planes, image: Planes) -> tuple[float, int]:
    """Return the variance of `signals` (S, H, W) that a table over the levels of `image` predicts.

    It is the covariance between the tables of alternate bands of rows, which noise does not
    raise on average. The second value counts the levels at which both agree, at two
    standard deviations.
    """
    levels = (image.clip(0, 1) * 255 + 0.5).astype(np.intp)
    levels += 256 * (np.arange(len(image)) // _PERIOD % 2)[:, None]

    def sum_by_level(values: Planes | None) -> np.ndarray:
        return np.bincount(levels.ravel(), values, 512).reshape(2, 256)

    counts = sum_by_level(None)
    weights, variance, level_count = counts.min(0) / max(1, int(counts.min(0).sum())), 0.0, 0
    for signal in signals.reshape(len(signals), -1):
        sums = sum_by_level(centred := signal - signal.mean())
        variance += (sums / counts.clip(min=1)).prod(0) @ weights
        products = (sums / np.sqrt(sum_by_level(centred * centred) + 1e-9)).prod(0)
        level_count = max(level_count, int(np.sign(products[abs(products) > 2**2]).sum()))
    return max(0, float(variance)), level_count


def _find_steps(image: Planes, axis: int) -> tuple[Planes, Planes]:
    """Return the steps (lines, length) between lines, and how much of each line is a sharp one."""
    stride = 1 + image.shape[3 - axis] // 256
    lines = image.swapaxes(1, axis)[..., ::stride]
    steps = np.abs(np.diff(lines, axis=1)).mean(0)
    padded = np.pad(steps, ((1, 1), (0, 0)), constant_values=1)
    is_sharp = steps > 1.5 * np.maximum(padded[:-2], padded[2:]) + 1 / 255
    return steps, is_sharp.mean(1, dtype=np.float32)

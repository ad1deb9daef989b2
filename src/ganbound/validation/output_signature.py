"""Recognizes a model by its outputs, since a directory's name says nothing about its origin."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_tensor
from ganbound.images.resizing import resize_pixels
from ganbound.images.statistics import compute_checksum
from ganbound.metrics.agreement import FloatArray, compute_p_value
from ganbound.metrics.conformal import to_group_indices
from ganbound.schemas.validation_results import OutputSignature
from ganbound.storage.files import compute_digest

# Of a calibration, and of the outputs that are tested against it.
MAX_SIGNATURE_COUNT = 64

# Statistics are computed on a central crop, to retain the native resolution of a large image.
_MAX_CROP_SIZE = 512
_BAND_COUNT = 4
# One 8-bit quantization step, added in quadrature so that rounding changes no statistic.
_NOISE_FLOOR = 1 / 255
# Fewer common inputs may be blank images, and the mean of fewer groups is far from normal.
_MIN_SAMPLE_SIZE = 5
# Of the test on new inputs, over all statistics.
_SIGNIFICANCE_LEVEL, _SMALL_SAMPLE_SIGNIFICANCE_LEVEL = 0.01, 1e-5
# Statistics are logarithms, so this is a relative difference. A smaller one is never significant.
_MIN_DIFFERENCE = 0.05
# The median over common inputs of the greatest difference between two runs of one model.
_MAX_RERUN_DIFFERENCE = 0.06

type Evidence = Literal["common_inputs", "statistics"]


def compute_signature(name: str, group: str, image: Pixels, output: Pixels) -> OutputSignature:
    """`image` is the input called `name`. It and `output` are (H, W, C) in 0..1, of any size."""
    input_crop, output_crop = _crop_pair(image, output)
    input_bands, output_bands = _split_bands(input_crop), _split_bands(output_crop)
    input_statistics = _compute_statistics(input_crop, input_bands)
    # For each band: how much of the output is unexplained by the input. The covariate is the
    # input's contrast in that band.
    residuals = torch.stack([*map(_compute_log_residual, input_bands, output_bands)])
    contrasts = torch.stack([*map(_compute_log_rms, input_bands)])
    output_statistics = _compute_statistics(output_crop, output_bands)
    return OutputSignature(
        name_digest=compute_digest(name),
        group_digest=compute_digest(group),
        input_checksum=compute_checksum(image),
        input_statistics=_round_values(torch.cat([input_statistics, contrasts])),
        output_statistics=_round_values(torch.cat([output_statistics, residuals])),
    )


def find_model_difference(
    calibrated: Sequence[OutputSignature], scored: Sequence[OutputSignature]
) -> Evidence | None:
    """Return what shows that `scored` comes from another model than `calibrated`, if anything.

    Outputs for common inputs are compared directly. With too few of them, the two
    distributions are tested.
    """
    expected_by_checksum = {row.input_checksum: row.output_statistics for row in calibrated}
    actual_by_checksum = {row.input_checksum: row.output_statistics for row in scored}
    differences = [
        np.abs(np.subtract(actual_by_checksum[checksum], expected_by_checksum[checksum])).max()
        for checksum in actual_by_checksum.keys() & expected_by_checksum.keys()
    ]
    if differences and np.median(differences) > _MAX_RERUN_DIFFERENCE:
        return "common_inputs"
    if len(differences) >= min(_MIN_SAMPLE_SIZE, len(actual_by_checksum)):
        return None
    return "statistics" if _has_significant_shift(calibrated, scored) else None


def _has_significant_shift(
    calibrated: Sequence[OutputSignature], scored: Sequence[OutputSignature]
) -> bool:
    """Run an analysis of covariance for each statistic, with a Bonferroni correction."""
    first, second = _compute_group_means(calibrated), _compute_group_means(scored)
    is_small_sample = len(second) < _MIN_SAMPLE_SIZE
    level = _SMALL_SAMPLE_SIGNIFICANCE_LEVEL if is_small_sample else _SIGNIFICANCE_LEVEL
    is_scored = np.repeat([0.0, 1.0], [len(first), len(second)])
    statistics = np.concatenate([first, second]).transpose(2, 1, 0)
    for covariate, response in statistics:
        design = np.stack([np.ones_like(covariate), covariate], 1)
        columns = np.stack([is_scored, response], 1)
        indicator, residuals = (columns - design @ np.linalg.lstsq(design, columns, 1e-6)[0]).T
        shift = indicator @ residuals / (indicator @ indicator + 1e-9)
        if abs(shift) > _MIN_DIFFERENCE:
            correlation = shift * np.linalg.norm(indicator) / np.linalg.norm(residuals)
            # The covariate takes one degree of freedom.
            p_value = compute_p_value(float(correlation), len(response) - 1)
            if p_value < level / len(statistics):
                return True
    return False


def _compute_group_means(signatures: Sequence[OutputSignature]) -> FloatArray:
    """Return (groups, 2, statistics): those of the inputs, then those of the outputs."""
    values = np.array([(row.input_statistics, row.output_statistics) for row in signatures])
    indices = to_group_indices([row.group_digest for row in signatures])
    return np.stack([values[indices == index].mean(0) for index in np.unique(indices)])


def _crop_pair(image: Pixels, output: Pixels) -> tuple[Tensor, Tensor]:
    """Return the same region (C, H, W) of both, at the resolution of `output`."""
    shape = [min(length, _MAX_CROP_SIZE) for length in output.shape[:2]]

    def crop_center(pixels: Pixels) -> Tensor:
        top, left = (
            math.floor(pixels.shape[axis] * (1 - shape[axis] / output.shape[axis]) / 2)
            for axis in (0, 1)
        )
        region = pixels[top : len(pixels) - top, left : pixels.shape[1] - left]
        return to_tensor(resize_pixels(region, *shape)).clamp(0, 1)

    return crop_center(image), crop_center(output)


def _split_bands(image: Tensor) -> list[Tensor]:
    """Return the Laplacian pyramid of the channel mean of `image`, from fine to coarse."""
    level, bands = image.mean(0)[None, None], []
    for _ in range(_BAND_COUNT):
        blurred = functional.avg_pool2d(functional.pad(level, [1] * 4, "replicate"), 3, 1)
        bands.append(level - blurred)
        level = blurred[..., ::2, ::2]
    return bands


def _compute_statistics(image: Tensor, bands: list[Tensor]) -> Tensor:
    """Return logarithms of brightness, contrast, saturation, tint, and the spectrum's shape."""
    gray, energies = image.mean(0), torch.stack([*map(_compute_log_rms, bands)])
    channel_levels = torch.stack([*map(_compute_log_rms, image)])
    tint = (channel_levels - channel_levels.mean())[[0, len(image) // 2, -1]]
    levels = map(_compute_log_rms, (gray, gray - gray.mean(), image - gray))
    return torch.cat([torch.stack([*levels]), tint, energies, energies.diff()])


def _compute_log_residual(input_band: Tensor, output_band: Tensor) -> Tensor:
    gain = (input_band * output_band).mean() / (input_band.square().mean() + 1e-8)
    return _compute_log_rms(output_band - gain * input_band) - _compute_log_rms(output_band)


def _compute_log_rms(values: Tensor) -> Tensor:
    return (values.square().mean() + _NOISE_FLOOR**2).log() / 2


def _round_values(values: Tensor) -> list[float]:
    return [round(value, 3) for value in values.tolist()]

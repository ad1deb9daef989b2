"""Maps of the evidence for a local fault, at each scale. All are relative to the image itself."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ganbound.estimate.anomalies.regression import compute_residual
from ganbound.estimate.planes import (
    Planes,
    blur_planes,
    compute_energy,
    compute_gradients,
    halve_planes,
    map_planes,
)

# The finest scale has at most this many cells, and the coarsest at least this many a side.
_MAX_CELL_COUNT, _MIN_SIDE = 2**20, 12
# Differences below one level of an 8-bit image are rounding.
_NOISE_FLOOR = 1 / 255
_STATISTICS_SAMPLE_COUNT = 2048
_PLAIN_FRACTION = 0.2
# These three are in cells.
_CENTRE_SIGMA, _WINDOW_SIGMA, _BORDER_WIDTH = 0.7, 1.5, 1.5
_RING_RADII = np.hypot(*np.mgrid[-4:5, -4:5])
_RING = ((_RING_RADII >= 3) & (_RING_RADII < 4.3)).astype(np.float32)


class Scale(NamedTuple):
    # Cell (i, j) is centred on the pixel (stride i, stride j).
    stride: int
    # (C, h, w): the residual of each cell, less that of the ring around it.
    contrast: Planes
    # By name, each (h, w).
    evidence: dict[str, Planes]


def iterate_scales(image: Planes, output: Planes) -> Iterator[Scale]:
    """`image` is the input. Both are (C, H, W) in 0..1, with any numbers of channels."""
    stride = 1
    while stride == 1 or image[0].size > _MAX_CELL_COUNT:
        image, output, stride = halve_planes(image), halve_planes(output), 2 * stride
    residual, grey_input = compute_residual(image, output), image.mean(0)
    while True:
        contrast, evidence = _measure_residual(output, residual)
        evidence |= _measure_edges(grey_input, output.mean(0), (output - residual).mean(0))
        evidence["border"] = _compute_border_proximity(*grey_input.shape)
        yield Scale(stride, contrast, evidence)
        if min(grey_input.shape) < 2 * _MIN_SIDE:
            return
        grey_input, output, residual = map(halve_planes, (grey_input, output, residual))
        stride *= 2


def _measure_residual(output: Planes, residual: Planes) -> tuple[Planes, dict[str, Planes]]:
    centre, ring = blur_planes(residual, _CENTRE_SIGMA), _average_ring(residual)
    output_ring = _average_ring(output)
    contrast, output_contrast = centre - ring, blur_planes(output, _CENTRE_SIGMA) - output_ring
    fitted, fitted_ring = output - residual, output_ring - ring
    fitted_contrast = output_contrast - contrast
    # A model's contrast may vary across the image. The ring shows by how much.
    covariance = _average_ring((residual * fitted).mean(0)) - (ring * fitted_ring).mean(0)
    variance = _average_ring(compute_energy(fitted)) - compute_energy(fitted_ring)
    gain = covariance / (np.maximum(variance, 0) + 1e-4)
    return contrast, {
        "residual": _compute_outlyingness(centre),
        "residual_contrast": _compute_outlyingness(contrast - gain * fitted_contrast),
        "output_contrast": _compute_outlyingness(output_contrast),
        "fitted_contrast": _compute_log(blur_planes(compute_energy(fitted_contrast), 1)),
    }


def _measure_edges(image: Planes, output: Planes, fitted: Planes) -> dict[str, Planes]:
    """Compare the edges of three grey images (h, w), in a window around each cell."""

    def average_window(values: Planes) -> Planes:
        return blur_planes(values, _WINDOW_SIGMA)

    (x, y), (input_x, input_y), (fitted_x, fitted_y) = map(
        compute_gradients, (output, image, fitted)
    )
    squares = x * x + y * y
    energy = average_window(squares)
    fitted_energy = average_window(fitted_x * fitted_x + fitted_y * fitted_y)
    products = np.sqrt(squares * (input_x * input_x + input_y * input_y))
    # The cosine of twice the angle, since a task may reverse an edge's sign.
    alignment = 2 * np.square(x * input_x + y * input_y) / (products + 1e-9) - products
    agreement = 2 * average_window(x * fitted_x + y * fitted_y)
    return {
        "edge_energy": _compute_log(energy),
        "input_alignment": average_window(alignment) / (average_window(products) + 1e-6),
        "fitted_agreement": agreement / (energy + fitted_energy + 1e-5),
    }


def _compute_outlyingness(vectors: Planes) -> Planes:
    """Return the log of each cell's squared Mahalanobis length, under a robust covariance."""
    flat = vectors.reshape(len(vectors), -1)
    sample = flat[:, :: 1 | flat.shape[1] // _STATISTICS_SAMPLE_COUNT].astype(np.float64)
    squares = np.square(sample).sum(0)
    weights = 1 / (1 + squares / (8 * squares.mean() + 1e-9))
    for _ in range(2):
        # The plain part keeps the few lines of a sparse drawing from all being outliers.
        covariance = (
            sample * (weights / weights.sum() + _PLAIN_FRACTION / len(weights))
        ) @ sample.T
        covariance += np.eye(len(flat)) * (_NOISE_FLOOR**2 / 4 + 0.003 * covariance.trace())
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        weights = 1 / (1 + np.square(np.square(whitening @ sample).mean(0) / 6))
    energy = compute_energy(whitening.astype(np.float32) @ flat)
    return np.log(energy + 0.3).reshape(vectors.shape[1:])


def _compute_border_proximity(height: int, width: int) -> Planes:
    rows, columns = (np.arange(side, dtype=np.float32) for side in (height, width))
    row_values, column_values = (
        np.exp(-np.minimum(axis, axis[::-1]).clip(max=20) / _BORDER_WIDTH)
        for axis in (rows, columns)
    )
    return np.maximum(row_values[:, None], column_values)


def _average_ring(planes: Planes) -> Planes:
    return map_planes(lambda plane: cv2.filter2D(plane, -1, _RING / _RING.sum()), planes)


def _compute_log(energy: Planes) -> Planes:
    return np.log(energy + _NOISE_FLOOR**2)

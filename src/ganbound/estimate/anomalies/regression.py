"""What an input predicts of its output, by a regression within that one pair.

A fault covers few pixels, so a robust fit ignores it, and it remains in the residual. No other
image takes part: the result holds for a single output, and for any tone curve that a model chose.
"""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from ganbound.estimate.planes import (
    Planes,
    blur_planes,
    compute_energy,
    compute_gradients,
    map_planes,
)

_SAMPLE_COUNT = 2048
_FIT_COUNT = 3
_RIDGE = 1e-4
# A pixel has half the weight at this multiple of the median squared residual.
_HALF_WEIGHT_ERROR = 4
# And at this multiple of the mean leverage.
_HALF_WEIGHT_LEVERAGE = 6


def compute_residual(image: Planes, output: Planes) -> Planes:
    """Return the part of `output` (C, H, W) that the input `image` (C', H, W) does not explain."""
    features = np.concatenate([*_iterate_features(image)]).reshape(-1, image[0].size)
    indices = np.random.default_rng(0).integers(image[0].size, size=_SAMPLE_COUNT)
    rows = features[:, indices].astype(np.float64)
    targets = output.reshape(len(output), -1)[:, indices]
    # An unusual spot of the input would get coefficients of its own, which hide its erasure.
    leverages = (np.linalg.inv(_compute_gram(rows, rows)) @ rows * rows).sum(0)
    weights = prior_weights = 1 / (
        1 + np.square(leverages / leverages.mean() / _HALF_WEIGHT_LEVERAGE)
    )
    for _ in range(_FIT_COUNT):
        weighted = rows * weights
        coefficients = np.linalg.solve(_compute_gram(weighted, rows), weighted @ targets.T).T
        errors = np.square(targets - coefficients @ rows).sum(0)
        weights = prior_weights / (1 + errors / (_HALF_WEIGHT_ERROR * np.median(errors) + 1e-7))
    fitted = (coefficients.astype(np.float32) @ features).reshape(output.shape)
    # Outputs saturate, as at highlights.
    residual = output - fitted.clip(output.min(), output.max(), out=fitted)
    # What runs along a whole row or column, as the trace of a network's padding does, is not local.
    for axis in (1, 2):
        residual -= np.sort(residual, axis).take([residual.shape[axis] // 2], axis)
    return residual


def _compute_gram(weighted: np.ndarray, rows: np.ndarray) -> np.ndarray:
    gram = weighted @ rows.T
    return gram + np.diag(_RIDGE * gram.diagonal() + 1e-6)


def _iterate_features(image: Planes) -> Iterator[Planes]:
    """Yield (F, H, W): the terms of tone curves, linear and rank filters, and edge detectors."""
    image = (image - image.mean((1, 2), keepdims=True)) / (image.std() + 1e-3)
    blurred, tones = blur_planes(image, 1.2), np.tanh(image)
    grey, blurred_grey = image.mean(0, keepdims=True), blurred.mean(0, keepdims=True)
    brightness, detail = np.tanh(blurred_grey), grey - blurred_grey
    surround = blur_planes(blurred_grey, 3)
    yield from (np.ones_like(grey), image, blurred, surround)
    yield from (tones, tones * tones, tones * tones * tones, tones * np.tanh(surround))
    if len(image) > 1:
        yield tones * np.roll(tones, 1, 0)
    yield from (detail * brightness, detail * brightness * brightness)
    # The gain and the offset may drift across the image.
    axes = (np.linspace(-1, 1, side, dtype=np.float32) for side in grey.shape[1:])
    for position in np.meshgrid(*axes, indexing="ij"):
        yield from (position[None], np.square(position)[None], position * brightness)
    kernel = np.ones((3, 3), np.uint8)
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE):
        yield map_planes(partial(cv2.morphologyEx, op=operation, kernel=kernel), grey)
    yield map_planes(lambda plane: cv2.medianBlur(plane, 3), grey)
    for planes in (image, blurred):
        edges = np.sqrt(compute_energy(np.concatenate(compute_gradients(planes))))[None]
        yield from (edges, np.sqrt(edges), blur_planes(edges, 1.2))

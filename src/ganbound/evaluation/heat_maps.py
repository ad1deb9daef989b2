"""An output's estimated error at each pixel."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor

from ganbound.estimate.anomalies.detection import Anomaly
from ganbound.estimate.error_terms import DETAIL, TERM_NAMES
from ganbound.estimate.planes import Planes, blur_planes
from ganbound.estimate.sampling import get_sampled_indices
from ganbound.images.resizing import resize_pixels

# A heat of 1 is this multiple of the candidate's mean estimate.
MAX_RELATIVE_ERROR = 8

# In pixels. No reference predicts the error of a single one.
_BLUR_SIGMA = 1.5
_SAMPLES_PER_CELL = 4
_MAX_RELATIVE_DETAIL = 2
# An anomaly counts half at this score, which few unmodified outputs reach.
_HALF_WEIGHT_SCORE, _SCORE_WIDTH = 1.5, 0.3


def compute_error_map(
    terms: Iterable[Tensor],
    term_weights: Mapping[str, float],
    peer_differences: Tensor | None,
    estimate: float,
    power: int,
) -> Planes:
    """Return (H, W), whose mean is `estimate`.

    Args:
        terms: The result of `iterate_error_terms` for the whole image.
        peer_differences: (P,), at the sampled pixels.
    """
    errors = torch.zeros(())
    for name, term in zip(TERM_NAMES, terms, strict=True):
        # A sharp edge is only a likely location for an error, unlike an anomaly.
        if name == DETAIL:
            term.clamp_(max=_MAX_RELATIVE_DETAIL**power * float(term.mean()))
        errors = term.mul_(term_weights[name] ** power).add_(errors)
    if peer_differences is not None:
        peer_map = _interpolate_samples(peer_differences.numpy(), *errors.shape)
        errors += torch.from_numpy(peer_map)
    smoothed = blur_planes(errors.numpy(), _BLUR_SIGMA) + 1e-9
    return smoothed * np.float32(estimate / smoothed.mean())


def add_anomaly(errors: Planes, anomaly: Anomaly, power: int) -> None:
    """Add to `errors` (H, W) a bump over the anomaly's box, weighted by the evidence for it."""
    left, top, right, bottom = anomaly.box
    weight = 0.5 + math.tanh((anomaly.score - _HALF_WEIGHT_SCORE) / _SCORE_WIDTH / 2) / 2
    rows, columns = (np.hanning(side + 2)[1:-1] ** 0.5 for side in (bottom - top, right - left))
    errors[top:bottom, left:right] += weight * anomaly.contrast**power * np.outer(rows, columns)


def _interpolate_samples(values: np.ndarray, height: int, width: int) -> Planes:
    """Average `values` (P,) within cells, and resize those to (height, width)."""
    side = math.sqrt(_SAMPLES_PER_CELL * height * width / len(values))
    shape = max(1, int(height / side)), max(1, int(width / side))
    rows, columns = np.divmod(get_sampled_indices(height, width, len(values)).numpy(), width)
    cells = rows * shape[0] // height * shape[1] + columns * shape[1] // width
    sums, counts = (
        blur_planes(np.bincount(cells, x, math.prod(shape)).reshape(shape).astype(np.float32), 0.6)
        for x in (values, None)
    )
    return resize_pixels((sums / (counts + 1e-6))[..., None], height, width)[..., 0]

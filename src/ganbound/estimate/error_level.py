"""The size of the errors, in pixel units. A ranking's scores give only their order."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ganbound.estimate.comparison import Comparison
from ganbound.estimate.config import EstimatorConfig


def compute_error_levels(
    comparison: Comparison, scores: Mapping[str, Tensor], nearest: Tensor, config: EstimatorConfig
) -> Tensor:
    """Return one value per candidate. `nearest` is the score of the nearer stored reference."""
    (peer_weight, reference_weight), reference = config.level_weights, nearest
    if comparison.target.is_redrawing:
        # A candidate that is near the linear filter has then changed its input too little.
        peer_weight, reference_weight = config.redrawing_level_weights
        reference = scores["nearest_patch"]
    levels = peer_weight * scores["transported_consensus"] + reference_weight * reference
    return levels * (config.mismatch_exponent * comparison.mean_mismatch**2).exp()


def compute_implied_errors(
    comparison: Comparison, log_fits: Tensor, is_witness: Tensor
) -> Tensor | None:
    """Return each candidate's error according to the best-fitting witness with an expected error.

    The candidate's distance to that witness, and the witness's own error, are independent.
    """
    indices = [index for index in comparison.expected_errors if is_witness[index]]
    if not indices:
        return None
    index = max(indices, key=lambda index: float(log_fits[index]))
    expected_error = torch.tensor(comparison.expected_errors[index])
    return comparison.pairwise_distances[index].hypot(expected_error)

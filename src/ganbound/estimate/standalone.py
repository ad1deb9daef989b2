"""A candidate's error from its scores alone: no other candidate and no earlier call affects it.

A ranking standardises each score within its list. Here each has a fixed exponent instead.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from ganbound.estimate.comparison import Comparison
from ganbound.estimate.config import PowerLaw
from ganbound.estimate.scores import FIT_SCORES

# Flawed outputs get FLAW_OFFSET plus their estimate, and unmeasurable ones get MAX_VALUE.
FLAW_OFFSET, MAX_VALUE = 1.0, 2.0

# Not fitted, since the benchmark's models all follow their inputs. Without it, mirrored outputs
# score as well as correct ones. It doubles the value at a mismatch of 0.5.
_MISMATCH_EXPONENT = 0.25
_MAX_ESTIMATE = 0.999
_MIN_SCORE = 1e-6


def compute_standalone_scores(comparison: Comparison) -> dict[str, Tensor]:
    """Return, by name, each score that uses no other candidate, with a value per candidate."""
    scores = {name: score.compute(comparison) for name, score in FIT_SCORES.items()}
    return {**scores, **comparison.reference_distances}


def compute_log_scores(scores: Mapping[str, Tensor], names: list[str]) -> Tensor:
    """Return (candidates, names)."""
    return torch.stack([scores[name] for name in names], 1).clamp(min=_MIN_SCORE).log()


def compute_log_errors(scores: Mapping[str, Tensor], power_law: PowerLaw) -> Tensor:
    exponents = {"mismatch": _MISMATCH_EXPONENT, **power_law.exponents}
    terms = compute_log_scores(scores, [*exponents]) * torch.tensor([*exponents.values()])
    return terms.sum(1) + math.log(power_law.factor)


def compute_standalone_values(
    scores: Mapping[str, Tensor], has_flaw: Tensor, power_law: PowerLaw, loss_exponent: int = 1
) -> Tensor:
    """Return each candidate's estimated error, which is below 1, raised by 1 if it has a flaw."""
    products = compute_log_errors(scores, power_law).exp()
    # Unlike clamping, tanh keeps the order of very poor candidates. It hardly changes an error.
    estimates = products.tanh().nan_to_num(1).clamp(max=_MAX_ESTIMATE) ** loss_exponent
    return estimates + FLAW_OFFSET * has_flaw

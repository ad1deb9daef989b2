"""How far the pixel values of a witness's outputs, as a set, are from those of the targets."""

import torch
from torch import Tensor

from ganbound.estimate.admissibility import Admissibility
from ganbound.evaluation.domain_sample import DomainSample

# Approximate, for each channel. More values cost time and hardly change the result.
_MAX_VALUE_COUNT = 4096
# The discrepancy of outputs with a flat color's tone distance: the default threshold.
_FLAT_COLOR_DISCREPANCY = 0.6


def compute_tone_distance(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return the mean over channels of the Wasserstein distance between pixel values.

    Both arguments have the same shape (N, C, H, W). The result is differentiable, and estimates a
    lower bound on the L1 distance under any pairing of the images.
    """
    return (_sort_values(outputs) - _sort_values(targets)).abs().mean()


def check_witness_outputs(sample: DomainSample, outputs: Tensor) -> Admissibility:
    """Check `outputs` (N, C, S, S), and also reject tones that are worse than a flat color's.

    The discrepancy mostly measures texture, so alone it accepts a gray background under sharp
    lines. A pushed witness seeks such outputs, since they are far from any candidate's.
    """
    check = sample.admissibility.check_outputs(outputs)
    count = min(len(outputs), len(sample.target_crops))
    targets = sample.target_crops[:count]
    values = _sort_values(targets)
    flat_distance = float((values - values.median(1, keepdim=True).values).abs().mean())
    tone_ratio = float(compute_tone_distance(outputs[:count], targets)) / max(flat_distance, 1e-6)
    discrepancy = max(check.discrepancy, _FLAT_COLOR_DISCREPANCY * tone_ratio)
    return Admissibility(discrepancy, discrepancy <= sample.admissibility.threshold, check.flaw)


def _sort_values(images: Tensor) -> Tensor:
    values = images.float().transpose(0, 1).flatten(1)
    # An odd stride samples every phase of a generator's 2x2 checkerboard artifact.
    return torch.sort(values[:, :: values.shape[1] // _MAX_VALUE_COUNT | 1]).values

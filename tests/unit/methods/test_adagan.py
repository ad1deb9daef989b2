import math

import pytest
import torch
from hypothesis import given, settings, strategies

from ganbound.methods.adagan import compute_sampling_weights


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    strategies.lists(strategies.floats(-30, 30), min_size=1, max_size=20),
    strategies.floats(0.05, 0.5),
)
def test_sampling_weights_have_mean_one_and_increase_with_logit(logits, mixture_weight):
    weights = compute_sampling_weights(torch.tensor(sorted(logits)), mixture_weight)
    assert float(weights.mean()) == pytest.approx(1, abs=1e-3)
    assert weights[0] >= 0
    assert (weights.diff() >= -1e-6).all()


def test_sampling_weights_concentrate_on_dropped_mode():
    # The mixture has twice the data's density at the first image, and none at the second.
    weights = compute_sampling_weights(torch.tensor([-math.log(2), 20.0]), 0.5)
    torch.testing.assert_close(weights, torch.tensor([0.0, 2.0]))

"""Seeded tensors and Hypothesis settings, for the tests of the estimator's parts."""

import torch
from hypothesis import settings
from hypothesis import strategies as st

QUICK_SEEDED = settings(derandomize=True, max_examples=25, deadline=None)
SEEDS = st.integers(0, 2**31)


def draw_uniform(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def to_batch(images):
    """Convert uint8 `images` (N, H, W, C) to (N, C, H, W) in 0..1."""
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255

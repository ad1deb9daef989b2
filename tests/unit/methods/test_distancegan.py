import itertools

import pytest
import torch

from ganbound.methods.distancegan import (
    compute_centered_distances,
    compute_pair_distances,
    compute_self_distances,
)


@pytest.fixture
def images():
    return torch.rand(4, 3, 6, 6, generator=torch.Generator().manual_seed(0))


def test_pair_distances_match_reference_loop(images):
    expected = [(a - b).abs().mean() for a, b in itertools.combinations(images, 2)]
    torch.testing.assert_close(compute_pair_distances(images), torch.stack(expected))


def test_self_distances_match_reference_loop(images):
    expected = [(image[:, :3] - image[:, 3:]).abs().mean() for image in images]
    torch.testing.assert_close(compute_self_distances(images), torch.stack(expected))


def test_centered_distances_ignore_mean_color(images):
    color_offsets = images[:, :, :1, :1]
    torch.testing.assert_close(
        compute_centered_distances(images + color_offsets), compute_centered_distances(images)
    )

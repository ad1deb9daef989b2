import math

import numpy as np
import pytest
from helpers.features import sample_normal_features
from scipy import linalg, stats
from torchmetrics.image.kid import poly_mmd

from ganbound.metrics import set_distances
from ganbound.metrics.set_distances import (
    build_gaussian_kernel,
    compute_frechet_distance,
    compute_kid,
    compute_squared_mmd,
)


def test_frechet_distance_matches_matrix_square_root():
    first = sample_normal_features(80, 6, seed=0)
    second = sample_normal_features(50, 6, seed=1, mean=0.5) @ sample_normal_features(6, 6, seed=2)
    first_covariance, second_covariance = np.cov(first.numpy().T), np.cov(second.numpy().T)
    root = linalg.sqrtm(first_covariance @ second_covariance).real
    mean_term = float((first.mean(0) - second.mean(0)).square().sum())
    expected = mean_term + np.trace(first_covariance + second_covariance - 2 * root)
    assert compute_frechet_distance(first, second) == pytest.approx(expected)


def test_frechet_distance_supports_fewer_rows_than_columns():
    features = sample_normal_features(10, 300, seed=0)
    centered, total_variance = features - features.mean(0), float(features.var(0).sum())
    assert compute_frechet_distance(features, features + 2) == pytest.approx(4 * 300)
    assert compute_frechet_distance(centered, 3 * centered) == pytest.approx(4 * total_variance)


def test_kid_matches_torchmetrics_across_blocks(monkeypatch):
    first = sample_normal_features(70, 12, seed=0)
    second = sample_normal_features(70, 12, seed=1, mean=0.3)
    monkeypatch.setattr(set_distances, "BLOCK_SIZE", 16)
    assert compute_kid(first, second) == pytest.approx(float(poly_mmd(first, second)))


def test_squared_mmd_matches_closed_form_for_gaussians():
    first = sample_normal_features(1500, 1, seed=0)
    second = sample_normal_features(1200, 1, seed=1, mean=1.5)
    # The bandwidth is the median distance between two standard normal values.
    squared_bandwidth = 2 * stats.norm.ppf(0.75) ** 2
    within_set_mean = math.sqrt(squared_bandwidth / (squared_bandwidth + 2))
    expected = 2 * within_set_mean * (1 - math.exp(-(1.5**2) / (2 * (squared_bandwidth + 2))))
    actual = compute_squared_mmd(first, second, build_gaussian_kernel(first))
    assert actual == pytest.approx(expected, rel=0.1)

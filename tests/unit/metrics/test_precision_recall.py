import numpy as np
import pytest
from helpers.features import sample_normal_features

from ganbound.metrics.precision_recall import compute_precision_recall


def compute_naive_coverage(references, queries):
    radii = [sorted(float((row - other).norm()) for other in references)[3] for row in references]
    balls = list(zip(references, radii, strict=True))
    return np.mean(
        [any((query - center).norm() <= radius for center, radius in balls) for query in queries]
    )


def test_precision_recall_matches_naive_implementation():
    real = sample_normal_features(40, 3, seed=0)
    generated = sample_normal_features(30, 3, seed=1, mean=0.8, std=0.5)
    expected = compute_naive_coverage(real, generated), compute_naive_coverage(generated, real)
    actual = compute_precision_recall(real, generated)
    assert actual == pytest.approx(expected)
    assert actual.recall < 0.7 < actual.precision

import math

import numpy as np
import pytest
import torch
from helpers.features import sample_normal_features
from scipy import stats

from ganbound.metrics.classifiers import (
    NamedFeatures,
    compute_inception_style_score,
    run_two_sample_test,
    split_in_half,
)


def sample_named_features(row_count, column_count, seed, mean=0.0):
    features = sample_normal_features(row_count, column_count, seed, mean)
    return NamedFeatures([*map(str, range(row_count))], features)


def test_inception_style_score_counts_confident_classes():
    assert compute_inception_style_score(100 * torch.eye(7).repeat(3, 1)) == pytest.approx(7)
    assert compute_inception_style_score(100 * torch.eye(7)[[0, 0, 0]]) == pytest.approx(1)
    assert compute_inception_style_score(torch.zeros(5, 7)) == pytest.approx(1)
    probabilities = torch.tensor([[0.9, 0.1], [0.1, 0.9]])
    expected = math.exp(stats.entropy([0.9, 0.1], [0.5, 0.5]))
    assert compute_inception_style_score(probabilities.log()) == pytest.approx(expected)


def test_two_sample_test_approaches_bayes_accuracy():
    result = run_two_sample_test(
        sample_named_features(900, 2, seed=0), sample_named_features(600, 2, seed=1, mean=1.0)
    )
    assert result.accuracy == pytest.approx(stats.norm.cdf(math.sqrt(2) / 2), abs=0.04)
    assert result.p_value < 1e-10


def test_two_sample_test_rarely_rejects_identical_distributions():
    results = [
        run_two_sample_test(
            sample_named_features(60, 4, seed), sample_named_features(60, 4, seed + 100)
        )
        for seed in range(40)
    ]
    assert np.mean([result.p_value < 0.05 for result in results]) <= 0.1
    assert np.mean([result.accuracy for result in results]) == pytest.approx(0.5, abs=0.06)


def test_split_in_half_keeps_equal_labels_together():
    labels = [f"patient-{patient}" for patient in range(9) for _ in range(4)]
    first, second = ({labels[index] for index in indices} for indices in split_in_half(labels))
    assert (len(first), len(second), first & second) == (4, 5, set())

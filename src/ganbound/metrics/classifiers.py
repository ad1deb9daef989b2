"""Classifier-based set metrics: the two-sample test and the Inception-style score."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from scipy.cluster.vq import kmeans2
from torch import Tensor

from ganbound.images.matching import strip_extension
from ganbound.metrics.set_distances import build_gaussian_kernel
from ganbound.storage.files import compute_digest

CLUSTER_COUNT = 10

_MAX_TRAINING_ROWS_PER_SET = 1000
_RIDGE_PENALTY = 0.1


class NamedFeatures(NamedTuple):
    names: Sequence[str]
    # (N, D): one row per name.
    features: Tensor


class TwoSampleTestResult(NamedTuple):
    # Balanced accuracy on the test split; 0.5 for indistinguishable sets.
    accuracy: float
    p_value: float


def run_two_sample_test(real: NamedFeatures, generated: NamedFeatures) -> TwoSampleTestResult:
    """Run the classifier two-sample test (Lopez-Paz and Oquab 2017).

    A kernel ridge classifier is trained on half of each set and tested on the other half.
    """
    real_train, real_test = _split_train_test(real)
    generated_train, generated_test = _split_train_test(generated)
    row_count = min(_MAX_TRAINING_ROWS_PER_SET, len(real_train), len(generated_train))
    train_features = torch.cat([real_train[:row_count], generated_train[:row_count]])
    labels = torch.tensor([1.0, -1.0]).double().repeat_interleave(row_count)
    kernel = build_gaussian_kernel(train_features)
    gram_matrix = kernel(train_features, train_features) + _RIDGE_PENALTY * torch.eye(2 * row_count)
    weights = torch.linalg.solve(gram_matrix, labels)
    # For each set, whether each test row is classified as real.
    predictions = [
        (kernel(test_features, train_features) @ weights > 0).numpy()
        for test_features in (real_test, generated_test)
    ]
    confusion_matrix = [[is_real.sum(), (~is_real).sum()] for is_real in predictions]
    p_value = stats.fisher_exact(confusion_matrix, "greater").pvalue
    true_positive_rate, false_positive_rate = (float(is_real.mean()) for is_real in predictions)
    return TwoSampleTestResult(0.5 + (true_positive_rate - false_positive_rate) / 2, float(p_value))


def _split_train_test(named_features: NamedFeatures) -> tuple[Tensor, Tensor]:
    names, features = named_features
    train_indices, test_indices = split_in_half([*map(strip_extension, names)])
    return features[train_indices].double(), features[test_indices].double()


def split_in_half(labels: Sequence[str]) -> tuple[list[int], list[int]]:
    """Split the indices of `labels` in two, ordered by each label's hash.

    Equal labels fall in the same half, and two sets with the same labels are split alike.
    """
    hashes = [compute_digest(label) for label in labels]
    unique_hashes = sorted(set(hashes))
    indices = sorted(range(len(hashes)), key=hashes.__getitem__)
    split_index = sum(value < unique_hashes[len(unique_hashes) // 2] for value in hashes)
    return indices[:split_index], indices[split_index:]


def compute_inception_style_score(logits: Tensor) -> float:
    """Return the Inception score (Salimans et al. 2016) of `logits` (N, K), in 1..K.

    It is high if each prediction is confident and all classes occur.
    """
    probabilities = logits.double().softmax(1)
    marginal_entropy = torch.special.entr(probabilities.mean(0)).sum()
    conditional_entropy = torch.special.entr(probabilities).sum(1).mean()
    return float((marginal_entropy - conditional_entropy).exp())


def compute_cluster_logits(real_features: Tensor, *feature_sets: Tensor) -> list[Tensor]:
    """Return pseudo-class logits (N, K) for each of `feature_sets` (N, D).

    The classes are k-means clusters of `real_features`, modeled as Gaussians of equal variance.
    """
    rows = real_features.double().numpy()
    cluster_count = min(CLUSTER_COUNT, len(np.unique(rows, axis=0)))
    with warnings.catch_warnings(action="ignore"):  # An empty cluster is harmless.
        centroids, assignments = kmeans2(rows, cluster_count, minit="++", rng=0)
    variance = np.square(rows - centroids[assignments]).mean() + 1e-9
    return [
        torch.cdist(features.double(), torch.from_numpy(centroids)).square() / (-2 * variance)
        for features in feature_sets
    ]

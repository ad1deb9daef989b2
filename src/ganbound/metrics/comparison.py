"""All metrics that compare two image sets in one feature space."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from ganbound.images.groups import get_group
from ganbound.images.image_set import MIN_IMAGE_COUNT
from ganbound.metrics.classifiers import (
    NamedFeatures,
    compute_cluster_logits,
    compute_inception_style_score,
    run_two_sample_test,
    split_in_half,
)
from ganbound.metrics.precision_recall import PrecisionRecall
from ganbound.metrics.set_distances import (
    build_gaussian_kernel,
    compute_frechet_distance,
    compute_kid,
    compute_squared_mmd,
)
from ganbound.metrics.set_metrics import SetComparison, SetMetrics


class FeatureSet(NamedTuple):
    """The image names of a set, their features (N, D), and a classifier's logits (N, K) if any."""

    names: list[str]
    features: Tensor
    logits: Tensor | None = None

    def select_rows(self, indices: list[int]) -> "FeatureSet":
        logits = None if self.logits is None else self.logits[indices]
        return FeatureSet([self.names[index] for index in indices], self.features[indices], logits)


def compare_features(
    real: FeatureSet,
    generated: FeatureSet,
    precision_recall_function: Callable[[Tensor, Tensor], PrecisionRecall],
    recall_indices: list[int] | None = None,
) -> SetComparison:
    """Compute the metrics of `generated` against `real`, and the baselines within `real`.

    Sets without logits use k-means clusters of the real features as classes. With
    `recall_indices`, recall is computed on those rows of `generated` only.
    """
    if real.logits is None:
        logits = compute_cluster_logits(real.features, real.features, generated.features)
        real, generated = real._replace(logits=logits[0]), generated._replace(logits=logits[1])
    kernel = build_gaussian_kernel(real.features)

    def compute_metrics(reference: FeatureSet, sample: FeatureSet) -> SetMetrics:
        assert sample.logits is not None
        test_result = run_two_sample_test(
            NamedFeatures(reference.names, reference.features),
            NamedFeatures(sample.names, sample.features),
        )
        precision, recall = precision_recall_function(reference.features, sample.features)
        return SetMetrics(
            frechet_distance=compute_frechet_distance(reference.features, sample.features),
            kid=compute_kid(reference.features, sample.features),
            mmd=compute_squared_mmd(reference.features, sample.features, kernel),
            inception_style_score=compute_inception_style_score(sample.logits),
            classifier_accuracy=test_result.accuracy,
            classifier_p_value=test_result.p_value,
            precision=precision,
            recall=recall,
        )

    metrics = compute_metrics(real, generated)
    if recall_indices is not None:
        distinct_features = generated.features[recall_indices]
        metrics.recall = precision_recall_function(real.features, distinct_features).recall
    image_split = split_in_half(real.names)
    group_split = split_in_half([*map(get_group, real.names)])
    has_groups = min(map(len, group_split)) >= MIN_IMAGE_COUNT // 2
    return SetComparison(
        **dict(metrics),
        real_halves=compute_metrics(*map(real.select_rows, image_split)),
        real_folders=compute_metrics(*map(real.select_rows, group_split)) if has_groups else None,
    )

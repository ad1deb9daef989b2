"""How well estimates and bounds predicted true errors, with bootstrap intervals.

`groups` has one label for each image. Images with the same label are resampled together.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ganbound.images.batches import batch_by_shape
from ganbound.images.groups import format_group_count
from ganbound.metrics.agreement import (
    MIN_POINT_COUNT,
    FloatArray,
    compute_coverage,
    compute_p_value,
    compute_pearson,
    compute_percentile_interval,
    compute_regret,
    compute_spearman,
    compute_tightness,
    draw_bootstrap_indices,
)
from ganbound.schemas.rows import CandidateResult, ImageResult
from ganbound.schemas.validation_results import Agreement, Statistic

# With fewer independent groups, a bootstrap interval is far too narrow.
_MIN_BOOTSTRAP_GROUPS = 5

# Takes estimates, bounds and true errors, and reduces their last axis.
type _Metric = Callable[[FloatArray, FloatArray, FloatArray], FloatArray]

_CORRELATION_METRICS: dict[str, _Metric] = {
    "pearson": lambda estimates, _, true: compute_pearson(estimates, true),
    "spearman": lambda estimates, _, true: compute_spearman(estimates, true),
    "r_squared": lambda estimates, _, true: compute_pearson(estimates, true) ** 2,
}
_BOUND_METRICS: dict[str, _Metric] = {
    "coverage": lambda _, bounds, true: compute_coverage(bounds, true),
    "tightness": lambda _, bounds, true: compute_tightness(bounds, true),
}


def compute_image_agreement(images: Sequence[ImageResult], groups: Sequence[str]) -> Agreement:
    """`images` belong to one candidate, and have true errors."""
    values = np.array([(row.estimate, row.bound, row.true_error) for row in images], float).T
    resamples = (values[:, indices] for indices in resample_groups(groups))
    statistics = _compute_statistics(values, resamples, len(set(groups)))
    return Agreement(over="images", of=images[0].candidate, count=len(images), **statistics)


def compute_candidate_agreement(
    candidates: Sequence[CandidateResult], errors: Mapping[str, FloatArray], groups: Sequence[str]
) -> list[Agreement]:
    """Return a row for each series of checkpoints, and one over configurations.

    `errors` has each image's true error, by candidate name. Among configurations, a series is
    represented by its best-ranked checkpoint. A row needs two members.
    """
    members_by_model: dict[tuple[str | None, str], list[CandidateResult]] = defaultdict(list)
    for candidate in candidates:
        is_measured = candidate.name in errors and candidate.estimate is not None
        if is_measured and candidate.flaw != "constant":
            model_name = candidate.name if candidate.step is None else ""
            members_by_model[candidate.series, model_name].append(candidate)
    subsets = [("checkpoints", series, rows) for (series, _), rows in members_by_model.items()]
    representatives = (min(rows, key=get_rank) for rows in members_by_model.values())
    subsets.append(("configurations", None, sorted(representatives, key=get_rank)))
    image_resamples = [*resample_groups(groups)]
    return [
        Agreement(
            over=over,
            of=series,
            count=len(members),
            members=[member.name for member in members],
            **_compute_member_statistics(members, errors, image_resamples),
        )
        for over, series, members in subsets
        if len(members) > 1
    ]


def resample_groups(groups: Sequence[str]) -> Iterable[NDArray[np.int64]]:
    """Return the row indices of each bootstrap sample; none if there are too few groups."""
    return draw_bootstrap_indices(groups) if len(set(groups)) >= _MIN_BOOTSTRAP_GROUPS else []


def get_sample_size_notes(groups: Sequence[str]) -> list[str]:
    """Return a note if there are too few groups for some statistics."""
    group_count = len(set(groups))
    if group_count >= _MIN_BOOTSTRAP_GROUPS:
        return []
    if group_count < len(groups):
        return [
            f"The pairs are in {format_group_count(group_count)}, and each is one group. Intervals "
            f"need {_MIN_BOOTSTRAP_GROUPS} or more. If the images in one directory are "
            "independent, add --no-groups."
        ]
    has_correlation = group_count >= MIN_POINT_COUNT
    missing = "intervals" if has_correlation else "intervals or a correlation over images"
    return [f"{group_count} pairs are too few for {missing}. Pass {_MIN_BOOTSTRAP_GROUPS} or more."]


def get_rank(candidate: CandidateResult) -> float:
    return candidate.rank or math.inf


def _compute_member_statistics(
    members: list[CandidateResult],
    errors: Mapping[str, FloatArray],
    image_resamples: Sequence[NDArray[np.int64]],
) -> dict[str, Any]:
    """Each bootstrap sample resamples both images and `members`; for the regret, only images."""
    names = [member.name for member in members]
    predicted = np.array([(member.estimate, member.bound) for member in members], float).T
    image_errors = np.array([errors[name] for name in names])
    mean_errors = image_errors.mean(1)
    resampled_errors = [image_errors[:, indices].mean(1) for indices in image_resamples]
    resamples = [
        np.vstack([predicted, means])[:, indices]
        for means, indices in zip(resampled_errors, resample_groups(names), strict=False)
    ]
    statistics = _compute_statistics(np.vstack([predicted, mean_errors]), resamples, len(members))
    if (selected := min(members, key=get_rank)).eligible:
        index = names.index(selected.name)
        regrets = [float(compute_regret(means, index)) for means in resampled_errors]
        statistics["regret"] = build_statistic(compute_regret(mean_errors, index), regrets)
    return statistics


def _compute_statistics(
    values: FloatArray, resamples: Iterable[FloatArray], independent_count: int
) -> dict[str, Any]:
    """`values` and each of `resamples` are (3, N): estimates, bounds and true errors."""
    estimates, bounds, true_errors = values
    metrics: dict[str, _Metric] = {}
    if len(estimates) >= MIN_POINT_COUNT:
        metrics |= _CORRELATION_METRICS
    if not np.isnan(bounds).any():
        metrics |= _BOUND_METRICS
    samples: dict[str, list[float]] = {name: [] for name in metrics}
    for batch in batch_by_shape(resamples, np.shape, np.size):
        stacked = np.stack(batch, 1)
        for name, metric in metrics.items():
            samples[name] += metric(*stacked).tolist()
    statistics: dict[str, Any] = {
        name: build_statistic(metric(*values), samples[name]) if name in metrics else Statistic()
        for name, metric in (_CORRELATION_METRICS | _BOUND_METRICS).items()
    }
    statistics["p_value"] = None
    if independent_count >= MIN_POINT_COUNT:
        correlation = float(compute_pearson(estimates, true_errors))
        statistics["p_value"] = compute_p_value(correlation, independent_count)
    return statistics


def build_statistic(value: FloatArray | float, bootstrap_values: list[float]) -> Statistic:
    low, high = compute_percentile_interval(bootstrap_values) if bootstrap_values else (None, None)
    return Statistic(value=float(value), low=low, high=high)

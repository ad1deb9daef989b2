"""How well each image's estimate follows its true error, replayed from `accuracy audit`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from benchmarks.accuracy.candidate_lists import (
    MODELS,
    CandidateList,
    find_lists,
    is_tie,
    read_results,
)
from benchmarks.accuracy.metrics import compute_spearman
from benchmarks.tables import Row, format_table, write_rows
from benchmarks.tasks import load_tensor
from ganbound.estimate.config import IMAGE_ERROR_CONFIG, ImageErrorConfig
from ganbound.estimate.error_terms import TERM_NAMES
from ganbound.estimate.image_errors import (
    ImageEvidence,
    blend_term_weights,
    estimate_image_errors,
    fit_image_scale,
)
from ganbound.estimate.sampling import convert_channels
from ganbound.evaluation.image_evidence import KnownInputs

DISCARDED_FRACTION = 0.2

_WEIGHT_FIELDS = "redrawing_weights", "tone_weights", "detail_weights"
_SCALAR_FIELDS = "correlation_midpoint", "detail_change_midpoint"
# Where every fit starts, and what it is drawn towards.
_PRIOR_CONFIG = ImageErrorConfig(
    {"nearest_patch": 1.0},
    {"nearest_patch": 0.1, "levels": 0.5},
    {"detail": 3.0, "nearest_patch": 0.03},
    correlation_midpoint=0.6,
    detail_change_midpoint=0.25,
)
_PRIOR_WEIGHT = 0.004
_RIDGE = 3.0


@dataclass(frozen=True)
class AuditedList:
    """Tensors are (candidates, images, ...)."""

    source: CandidateList
    true_errors: Tensor
    evidence: ImageEvidence
    # (candidates,): each one's median correlation with the linear filter, and its estimate.
    correlations: list[float]
    estimates: list[float]
    top_index: int
    detail_change: float
    target_diversity: float
    heat_correlation: float

    @classmethod
    def from_result(cls, source: CandidateList, result: Row, path: Path) -> Self:
        # The benchmark's own file, which `accuracy audit` wrote.
        comparison, _, _, diversity, _ = torch.load(path, weights_only=False)
        rows = result["candidates"]
        names = [row["name"] for row in rows]
        images = dict(zip(names, comparison.images, strict=False))
        known = KnownInputs.from_statistics(result["image_scale"]["peer_weights"], images)
        novelty = {row["image"]: row["novelty"] for row in result["images"]}
        terms = torch.stack([each.error_terms for each in images.values()])
        distances = torch.full(terms.shape[:2], torch.nan)
        if known:
            distances = torch.stack([known.compute_distances(x, 1) for x in images.values()])
        evidence = ImageEvidence(
            terms,
            torch.stack([each.mismatch for each in images.values()]),
            torch.tensor([novelty[name] for name in sorted(novelty)]).expand_as(distances),
            distances,
        )
        return cls(
            source,
            torch.tensor(result["true_errors"]),
            evidence,
            [float(each.filter_correlations.median()) for each in images.values()],
            [row["estimate"] for row in rows],
            names.index(result["scored"]),
            float(comparison.target.task.detail_change),
            diversity,
            result["heat_correlation"],
        )

    @property
    def task(self) -> str:
        """Tasks on the same images are left out together."""
        return self.source.task_directory.name.split("_")[0]

    def estimate_errors(self, config: ImageErrorConfig, has_peers: bool) -> Tensor:
        """Without `has_peers`, each candidate is treated as if it had been audited alone."""
        factor = 1 if has_peers else torch.nan
        evidence = self.evidence._replace(peer_distances=factor * self.evidence.peer_distances)
        rows, estimates = [ImageEvidence(*row) for row in zip(*evidence, strict=True)], []
        for index, row in enumerate(rows):
            top = self.top_index if has_peers else index
            weights = blend_term_weights(self.correlations[top], self.detail_change, config)
            scale = fit_image_scale(
                rows[top], weights, self.estimates[top], None, self.target_diversity, 1
            )
            estimates.append(estimate_image_errors(scale, row, self.target_diversity, 1)[0])
        return torch.stack(estimates)

    def compute_objective(self, config: ImageErrorConfig) -> float:
        """The mean correlation with and without peers, of the weighted terms alone."""
        weights = blend_term_weights(self.correlations[self.top_index], self.detail_change, config)
        terms, _, _, distances = self.evidence
        lone = terms.double() @ torch.tensor([*weights.values()], dtype=torch.float64)
        both = torch.stack([lone, lone + distances.nan_to_num().double()])
        return compute_correlation(both, self.true_errors)


def measure_image_errors(options: argparse.Namespace) -> None:
    """Report each image's correlation with its true error, fit the weights, and ablate them.

    It requires `accuracy audit`. The weights are fitted to the first collection alone.
    """
    collections = [_load_lists(collection, options.work) for collection in options.collections]
    fitted_lists, tables = collections[0], []
    configs = {
        task: fit_config([each for each in fitted_lists if each.task != task])
        for task in {each.task for each in fitted_lists}
    }
    for collection, lists in zip(options.collections, collections, strict=True):
        rows = [
            _measure_list(each, configs[each.task] if lists is fitted_lists else IMAGE_ERROR_CONFIG)
            for each in lists
        ]
        subsets = {"models": [row for row in rows if row["list"].endswith(MODELS)], "all": rows}
        rows += [_average_rows(f"mean of {name}", subset) for name, subset in subsets.items()]
        for table, key in ((rows, "list"), (_ablate_config(lists), "variant")):
            print(format_table(table, dict.fromkeys(table[0], "{:.3f}") | {key: "{}"}), "\n")
            tables += [{"collection": collection.name} | row for row in table]
    print(fit_config(fitted_lists))
    if options.results:
        write_rows(options.results, tables)


def compute_correlation(scores: Tensor, true_errors: Tensor) -> float:
    """Return Pearson's r over the last dimension, averaged over the others."""
    centred = (x - x.mean(-1, keepdim=True) for x in (scores.double(), true_errors.double()))
    return float(torch.cosine_similarity(*centred, dim=-1, eps=1e-12).mean())


def compute_rejection_gain(scores: Tensor, true_errors: Tensor) -> float:
    """Return by how much discarding by `scores` lowers the mean error, relative to an oracle."""
    kept_count = round((1 - DISCARDED_FRACTION) * true_errors.shape[1])
    actual, oracle = (
        true_errors.mean(1) - true_errors.gather(1, x.argsort(1)[:, :kept_count]).mean(1)
        for x in (scores, true_errors)
    )
    return float((actual / oracle).mean())


def fit_config(lists: Sequence[AuditedList]) -> ImageErrorConfig:
    def build_config(log_factors: np.ndarray) -> ImageErrorConfig:
        factors = iter(np.exp(log_factors).tolist())
        weights = {
            field: {k: next(factors) * v for k, v in getattr(_PRIOR_CONFIG, field).items()}
            for field in _WEIGHT_FIELDS
        }
        scalars = {field: next(factors) * getattr(_PRIOR_CONFIG, field) for field in _SCALAR_FIELDS}
        return replace(_PRIOR_CONFIG, **weights, **scalars)

    def compute_loss(log_factors: np.ndarray) -> float:
        config = build_config(log_factors)
        objective = np.mean([each.compute_objective(config) for each in lists])
        return _PRIOR_WEIGHT * log_factors @ log_factors - objective

    count = sum(len(getattr(_PRIOR_CONFIG, field)) for field in _WEIGHT_FIELDS)
    return build_config(optimize.minimize(compute_loss, np.zeros(count + len(_SCALAR_FIELDS))).x)


def _load_lists(collection: Path, work: Path) -> list[AuditedList]:
    directory = work / "default" / collection.name
    results = read_results(directory)
    return [
        AuditedList.from_result(each, result, directory / f"{each.label}.pt")
        for each in find_lists(collection)
        if (result := results.get(each.label)) and not is_tie(np.mean(result["true_errors"], 1))
    ]


def _measure_list(audited: AuditedList, held_out_config: ImageErrorConfig) -> Row:
    errors, baselines = audited.true_errors, _compute_baselines(audited.source)
    estimates = {
        f"{name}{suffix}": audited.estimate_errors(config, name == "peers")
        for suffix, config in (("", held_out_config), ("_fitted", IMAGE_ERROR_CONFIG))
        for name in ("peers", "lone")
    }
    terms = audited.evidence.terms
    baselines["nearest_patch"] = terms[..., TERM_NAMES.index("nearest_patch")]
    features = torch.cat([terms, torch.stack([*baselines.values(), estimates["peers"]], 2)], 2)
    scores = estimates | baselines | {"supervised": _predict_supervised(features, errors)}
    row = {name: compute_correlation(values, errors) for name, values in scores.items()}
    row |= {f"{k}_rejection": compute_rejection_gain(v, errors) for k, v in estimates.items()}
    order = compute_spearman(estimates["peers_fitted"].mean(1), errors.mean(1))
    return {
        "list": audited.source.label,
        **row,
        "spearman": order,
        "heat": audited.heat_correlation,
    }


def _compute_baselines(source: CandidateList) -> dict[str, Tensor]:
    outputs = torch.stack([source.load_outputs(directory) for directory in source.directories])
    inputs = convert_channels(load_tensor(source.task_directory / "inputs"), outputs.shape[2])
    maps = {
        "ensemble_variance": outputs.var(0).expand_as(outputs),
        "input_difference": outputs - inputs,
        "median_distance": outputs - source.targets.median(0).values,
    }
    return {name: values.abs().mean((2, 3, 4)) for name, values in maps.items()}


def _predict_supervised(features: Tensor, true_errors: Tensor) -> Tensor:
    """Ridge regression on the true errors of all other inputs of the same list."""
    features = features - features.mean(1, keepdim=True)
    features = features / (features.std((0, 1)) + 1e-9)
    predictions = torch.empty_like(true_errors)
    for index in range(true_errors.shape[1]):
        is_training = torch.arange(true_errors.shape[1]) != index
        rows, targets = (
            (x - x.mean(1, keepdim=True)).flatten(0, 1)
            for x in (features[:, is_training], true_errors[:, is_training])
        )
        gram = rows.T @ rows + _RIDGE * len(features) * torch.eye(rows.shape[1])
        predictions[:, index] = features[:, index] @ torch.linalg.solve(gram, rows.T @ targets)
    return predictions


def _average_rows(label: str, rows: Sequence[Row]) -> Row:
    return {"list": label} | {k: np.mean([row[k] for row in rows]) for k in rows[0] if k != "list"}


def _ablate_config(lists: Sequence[AuditedList]) -> list[Row]:
    config = IMAGE_ERROR_CONFIG
    variants = {
        "all": config,
        "every task is redrawing": replace(config, correlation_midpoint=100),
        "no task is redrawing": replace(config, correlation_midpoint=1e-3),
        "no task changes detail": replace(config, detail_change_midpoint=100),
    }
    for field in _WEIGHT_FIELDS[1:]:
        for name in (weights := getattr(config, field)):
            variants[f"{field} without {name}"] = replace(config, **{field: weights | {name: 0}})

    rows = []
    for name, variant in variants.items():
        values = []
        for each in lists:
            peers, lone = (each.estimate_errors(variant, has_peers) for has_peers in (True, False))
            errors = each.true_errors
            order = compute_spearman(peers.mean(1), errors.mean(1))
            values.append([*(compute_correlation(x, errors) for x in (peers, lone)), order])
        means = np.mean(values, 0).tolist()
        rows.append(
            dict(zip(("variant", "peers", "lone", "spearman"), [name, *means], strict=True))
        )
    return rows

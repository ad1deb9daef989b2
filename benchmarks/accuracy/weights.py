"""Fits the estimator's global weights to stored audits, with each task left out in turn."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy import optimize, special

from benchmarks.accuracy.candidate_lists import is_tie, read_results
from benchmarks.accuracy.report import print_summaries, score_order
from benchmarks.tables import write_rows
from ganbound.estimate.config import PIXEL_CONFIG, PRETRAINED_CONFIG, EstimatorConfig
from ganbound.estimate.ranking import Eligibility, Ranking, compute_ranking, normalize_score

# The collection of published models.
REAL_COLLECTION = "collections"
# The true outputs against one planted fault at a time.
PLANTED_PAIRS = "planted pairs"
# Each collection's weight in the loss.
COLLECTION_WEIGHTS = {REAL_COLLECTION: 0.6, "gans-small": 0.25, "planted": 0.05, PLANTED_PAIRS: 0.1}
# These sets are used only for the final evaluation.
HELD_OUT_SETS = ("bags2edges", "facades")
# The extra weight of pairs that include a list's best candidate, and the ridge penalty.
BEST_PAIR_WEIGHT, PENALTY = 8.0, 0.01


@dataclass
class RankingReplay:
    """One list's stored ranking arguments."""

    collection: str
    label: str
    arguments: tuple[Any, ...]
    true_errors: np.ndarray
    config: EstimatorConfig

    @property
    def task(self) -> str:
        return get_task_name(self.label)

    @property
    def is_held_out(self) -> bool:
        return self.collection != REAL_COLLECTION and self.task in HELD_OUT_SETS

    @property
    def eligibility(self) -> Eligibility:
        """The candidates' masks, without those of witnesses and baselines."""
        return Eligibility(*(mask[: len(self.true_errors)] for mask in self.arguments[1]))

    @cached_property
    def ranking(self) -> Ranking:
        return compute_ranking(*self.arguments[:-1], self.config)

    def select_subset(self, indices: list[int], collection: str) -> Self:
        """Return the audit of only the candidates at `indices`, as part of `collection`."""
        comparison, eligibility, *others = self.arguments
        comparison = replace(comparison, candidates=[comparison.candidates[i] for i in indices])
        eligibility = Eligibility(*(mask[indices] for mask in eligibility))
        label = self.label.replace("/", f"/{indices}/")
        arguments = comparison, eligibility, *others
        return type(self)(collection, label, arguments, self.true_errors[indices], self.config)

    def compute_design_matrix(self, names: Sequence[str]) -> np.ndarray:
        """Return the normalised scores (candidates, names)."""
        scores, votes = self.ranking.scores, self.ranking.votes
        columns = [normalize_score(name, scores[name], votes) for name in names]
        return torch.stack(columns, 1).numpy()[: len(self.true_errors)]

    def compute_ranks(self, **changes: Any) -> np.ndarray:
        """Return the ranks, from 0, that an audit would give with `changes` to its config."""
        ranking = compute_ranking(*self.arguments[:-1], replace(self.config, **changes))
        combined = ranking.combined_scores.numpy()[: len(self.true_errors)]
        is_valid = self.eligibility.is_valid.numpy()
        is_admissible = self.eligibility.is_admissible.numpy()
        return np.argsort(np.lexsort((combined, ~is_valid, ~is_admissible)))


def get_task_name(label: str) -> str:
    """Lists that share a source of images are left out together."""
    return label.split("/")[0].removesuffix("_small")


def fit_variant(options: argparse.Namespace) -> None:
    """Fit, cross-validate and ablate the score weights on the stored audits."""
    config = PIXEL_CONFIG if options.variant == "pixels" else PRETRAINED_CONFIG
    replays = load_replays(options.work / options.variant, config)
    names = [*config.score_weights]
    print({name: round(value, 3) for name, value in fit_weights(replays, names).items()})
    ablations = {"task left out": names}
    ablations |= {f"without {name}": [n for n in names if n != name] for name in names}
    rows = [
        {"collection": replay.collection}
        | score_order(
            f"{options.variant}, {ablation}", replay.label, ranks, replay.true_errors[:, None]
        )
        for ablation, score_names in ablations.items()
        for replay, ranks in zip(replays, cross_validate(replays, score_names), strict=True)
    ]
    write_rows(options.work / "fits" / f"{options.variant}.json", rows)
    print_summaries(rows)
    if real_replays := [replay for replay in replays if replay.collection == REAL_COLLECTION]:
        print(describe_estimate_scale(real_replays), describe_small_lists(real_replays), sep="\n")


def load_replays(directory: Path, config: EstimatorConfig) -> list[RankingReplay]:
    replays = []
    for collection in sorted(path.name for path in directory.iterdir()):
        for label, result in read_results(directory / collection).items():
            errors = np.mean(result["true_errors"], 1)
            if not is_tie(errors):
                # The benchmark wrote this file itself.
                arguments = torch.load(directory / collection / f"{label}.pt", weights_only=False)
                replays.append(RankingReplay(collection, label, arguments, errors, config))
    for replay in [replay for replay in replays if replay.collection == "planted"]:
        truth, is_valid = int(replay.true_errors.argmin()), replay.eligibility.is_valid
        faults = [index for index in is_valid.nonzero()[:, 0].tolist() if index != truth]
        replays += [replay.select_subset([fault, truth], PLANTED_PAIRS) for fault in faults]
    return replays


def describe_estimate_scale(replays: Sequence[RankingReplay]) -> str:
    """Refit the overall scale of the estimates with each task left out."""
    ratios = np.array(
        [
            np.log2(r.ranking.estimates.numpy()[: len(r.true_errors)] / r.true_errors)[
                r.compute_ranks().argmin()
            ]
            for r in replays
        ]
    )
    tasks = np.array([replay.task for replay in replays])
    residuals = ratios - [ratios[tasks != task].mean() for task in tasks]
    count = (abs(residuals) <= 1).sum()
    return (
        f"With its task left out, the best estimate is within 2x on {count} of {len(ratios)} lists."
    )


def describe_small_lists(replays: Sequence[RankingReplay]) -> str:
    """Replay every single candidate and every pair of `replays`, with the shipped weights."""
    ratios, is_covered, is_correct, has_bound = [], [], [], []
    for replay in replays:
        errors = replay.true_errors
        for index, error in enumerate(errors):
            ranking = replay.select_subset([index], "single").ranking
            ratios.append(float(ranking.estimates[0]) / error)
            has_bound.append(bool(ranking.bounds[0].isfinite()))
            is_covered.append(float(ranking.bounds[0]) >= error)
        for better, worse in zip(*np.nonzero(errors[:, None] * 1.1 < errors), strict=True):
            pair = replay.select_subset([int(worse), int(better)], "pair")
            is_correct.append(pair.compute_ranks()[1] == 0)
    return (
        f"Of {len(ratios)} single candidates, {np.mean(abs(np.log2(ratios)) <= 1):.0%} have an "
        f"estimate within 2x, {np.mean(has_bound):.0%} a bound, and {np.mean(is_covered):.0%} one "
        f"that covers. Of {len(is_correct)} pairs whose errors differ by over 10%, "
        f"{np.mean(is_correct):.0%} are ordered correctly."
    )


def fit_weights(replays: Sequence[RankingReplay], names: Sequence[str]) -> dict[str, float]:
    """Minimise a logistic loss over pairs of valid candidates, with non-negative weights."""
    replays = [r for r in replays if not r.is_held_out and r.collection in COLLECTION_WEIGHTS]
    list_counts, pairs = Counter(r.collection for r in replays), []
    for replay in replays:
        is_valid = replay.eligibility.is_valid.numpy()
        design, errors = replay.compute_design_matrix(names)[is_valid], replay.true_errors[is_valid]
        # Among planted faults only the true outputs must win.
        errors = np.log(errors) if errors.min() > 0 else (errors > 0).astype(float)
        differences, weights = list_ordered_pairs(design, errors)
        list_weight = COLLECTION_WEIGHTS[replay.collection] / list_counts[replay.collection]
        pairs.append((differences, weights * list_weight))
    return dict(zip(names, fit_pairwise_weights(pairs).tolist(), strict=True))


def list_ordered_pairs(design: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's unit vector from its better to its worse row of `design`, and weight."""
    worse, better = np.nonzero(errors[:, None] > errors)
    gaps, rows = errors[worse] - errors[better], design[worse] - design[better]
    weights = np.sqrt(gaps) / np.sqrt(gaps).sum()
    weights += BEST_PAIR_WEIGHT * (better == errors.argmin()) * gaps.clip(max=0.5) / len(errors)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9), weights


def fit_pairwise_weights(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """`pairs` are results of `list_ordered_pairs`. The returned weights sum to 1."""
    rows, weights = map(np.concatenate, zip(*pairs, strict=True))
    weights /= weights.sum()

    def compute_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        margins = rows @ values
        loss = weights @ np.logaddexp(0, -margins) + PENALTY * values @ values
        return loss, 2 * PENALTY * values - (weights * special.expit(-margins)) @ rows

    bounds = [(0, None)] * rows.shape[1]
    values = optimize.minimize(compute_loss, np.ones(len(bounds)), jac=True, bounds=bounds).x
    return values / values.sum()


def cross_validate(replays: Sequence[RankingReplay], names: Sequence[str]) -> list[np.ndarray]:
    """Return each list's ranks under weights that were fitted without its task."""
    weights = {
        task: fit_weights([replay for replay in replays if replay.task != task], names)
        for task in {replay.task for replay in replays}
    }
    return [replay.compute_ranks(score_weights=weights[replay.task]) for replay in replays]

"""Replays stored audits with a few true pairs: regret, interval coverage and ties."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Self

import numpy as np
import torch

from benchmarks.accuracy.candidate_lists import read_results
from benchmarks.accuracy.metrics import compute_regret, format_mean
from benchmarks.accuracy.weights import RankingReplay, load_replays
from benchmarks.tables import Row, format_markdown, write_rows
from ganbound.estimate.config import PIXEL_CONFIG, PRETRAINED_CONFIG
from ganbound.estimate.input_profiles import InputProfiles
from ganbound.estimate.pair_evidence import LabeledSample, PairConfig, PairEvidence
from ganbound.estimate.ranking import Eligibility
from ganbound.estimate.selection import Selection, select_best_candidate
from ganbound.validation.paired_comparison import compare_candidates

PAIR_COUNTS = 1, 2, 5, 8, 12
# One choice of inputs is one draw, so every list is also replayed on subsets of its inputs.
SUBSET_COUNT, SUBSET_FRACTION = 40, 0.8
FITTED_SUBSET_COUNT = 10
RANDOM_ORDER_COUNT, PLAIN_ORDER_COUNT = 100, 2000
DEFAULT_CONFIG = PairConfig()
ABLATIONS = {
    "without the label-free estimate": replace(DEFAULT_CONFIG, prior_weight=0),
    "pairs weigh linearly": replace(DEFAULT_CONFIG, pair_weight_exponent=1),
    "equal weights for all candidates": replace(DEFAULT_CONFIG, focus=0),
}
# With each task left out, the first grid is fitted to the regret and the second to the coverage.
CHOICE_GRID = {"prior_weight": (0.5, 1, 2), "pair_weight_exponent": (1, 2), "focus": (0, 1)}
INTERVAL_GRID = {
    "prior_deviation": (0.2, 0.3, 0.4),
    "prior_degrees_of_freedom": (2, 3, 5),
}

# By metric, a value for each of PAIR_COUNTS.
type Metrics = dict[str, np.ndarray]


@dataclass(frozen=True)
class PairReplay:
    """One list, on all of its inputs or on a subset. The label-free ranking is that of all."""

    replay: RankingReplay
    profiles: InputProfiles
    # (candidates, inputs).
    errors: np.ndarray

    @classmethod
    def from_replay(cls, replay: RankingReplay, errors: np.ndarray) -> Self:
        profiles = InputProfiles.from_comparison(replay.arguments[0])
        return cls(replay, profiles, errors)

    @cached_property
    def subsets(self) -> list[Self]:
        count = round(SUBSET_FRACTION * self.errors.shape[1])
        return [
            replace(
                self, profiles=InputProfiles(self.profiles.distances[r]), errors=self.errors[:, r]
            )
            for r in (np.sort(order[:count]) for order in self.draw_orders(SUBSET_COUNT))
        ]

    @cached_property
    def label_free_selection(self) -> Selection:
        _, eligibility, _, diversity, config = self.replay.arguments
        return select_best_candidate(self.replay.ranking, eligibility, diversity, config)

    def draw_orders(self, count: int) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(0)
        return (rng.permutation(self.errors.shape[1]) for _ in range(count))

    def label_inputs(self, rows: Sequence[int], config: PairConfig) -> PairEvidence:
        """Reveal only the errors of `rows`."""
        eligibility: Eligibility = self.replay.arguments[1]
        errors = torch.full((len(eligibility.is_valid), len(rows)), torch.nan, dtype=torch.float64)
        errors[: len(self.errors)] = torch.from_numpy(self.errors[:, [*rows]])
        count = self.errors.shape[1]
        sample = LabeledSample(errors, [*rows], torch.arange(len(rows)), count, count)
        return PairEvidence(self.replay.ranking, eligibility, self.profiles, sample, config)

    def choose_inputs(self, config: PairConfig, batch_size: int = 1) -> list[int]:
        """Label the first `batch_size` of `inputs_to_label`, and audit again."""
        rows: list[int] = []
        while len(rows) < min(max(PAIR_COUNTS), self.errors.shape[1]):
            rows += self.label_inputs(rows, config).select_inputs(batch_size)
        return rows

    def measure_order(self, rows: Sequence[int], config: PairConfig) -> Metrics:
        true_errors, metrics = self.errors.mean(1), defaultdict(list)
        for count in PAIR_COUNTS:
            evidence = self.label_inputs(rows[:count], config)
            ranking = evidence.update_ranking()
            # Ties are measured even where no candidate is admissible.
            label_free = replace(self.label_free_selection, reason="clear_winner")
            selection = evidence.update_selection(label_free, self.replay.config.max_regret)
            lower, upper = (
                limits[: len(true_errors)].numpy()
                for limits in (ranking.lower_limits, ranking.upper_limits)
            )
            metrics["regret"].append(compute_regret(np.argsort(selection.order), true_errors))
            is_covered = (lower - 1e-9 <= true_errors) & (true_errors <= upper + 1e-9)
            metrics["coverage"].append(is_covered.mean())
            metrics["best_is_tied"].append(true_errors.argmin() in selection.tied)
        return {name: np.array(values, float) for name, values in metrics.items()}

    def measure_choice(self, config: PairConfig, batch_size: int = 1) -> Metrics:
        return self.measure_order(self.choose_inputs(config, batch_size), config)

    def measure_plain_errors(self) -> Metrics:
        """The baseline: the lowest mean error on random pairs."""
        true_errors = self.errors.mean(1)
        regrets = [
            [compute_regret(self.errors[:, order[:n]].mean(1), true_errors) for n in PAIR_COUNTS]
            for order in self.draw_orders(PLAIN_ORDER_COUNT)
        ]
        return {"regret": np.mean(regrets, 0)}

    def measure_validation_claims(self, rows: Sequence[int]) -> Metrics:
        """Whether `validate` finds that a candidate beats rank 1 or all others, and is wrong."""
        true_errors, selected = self.errors.mean(1), str(self.label_free_selection.order[0])
        claims, wrong_claims = [], []
        for count in PAIR_COUNTS:
            errors = {str(k): row[[*rows[:count]]] for k, row in enumerate(self.errors)}
            comparison = compare_candidates(errors, [*map(str, rows[:count])])
            worse = [row.name for row in comparison.others if row.is_significant]
            if len(worse) < len(comparison.others):
                worse = [name for name in worse if name == selected]
            claims.append(bool(worse))
            lowest = true_errors[int(comparison.lowest)]
            wrong_claims.append(any(true_errors[int(name)] < lowest for name in worse))
        return {"conclusive": np.array(claims, float), "wrong": np.array(wrong_claims, float)}


def measure_true_pairs(options: argparse.Namespace) -> None:
    """Measure `audit --truth` with chosen and with random pairs, on the stored audits.

    Run the command `audit` first, with the same --work.
    """
    config = PIXEL_CONFIG if options.variant == "pixels" else PRETRAINED_CONFIG
    directory, lists_by_collection = options.work / options.variant, defaultdict(list)
    for replay in load_replays(directory, config):
        if (directory / replay.collection).is_dir():
            errors = read_results(directory / replay.collection)[replay.label]["true_errors"]
            lists_by_collection[replay.collection].append(
                PairReplay.from_replay(replay, np.array(errors))
            )
    rows = []
    for collection, lists in lists_by_collection.items():
        print(f"\n{collection}: {len(lists)} lists, with {PAIR_COUNTS} pairs")
        rows += (own_rows := measure_lists(lists))
        print_summary(own_rows)
    if options.results:
        write_rows(options.results, rows)


def measure_lists(lists: Sequence[PairReplay]) -> list[Row]:
    def measure_random_pairs(each: PairReplay) -> Metrics:
        orders = [order.tolist() for order in each.draw_orders(RANDOM_ORDER_COUNT)]
        return average_metrics(
            [
                each.measure_order(o, DEFAULT_CONFIG) | each.measure_validation_claims(o)
                for o in orders
            ]
        )

    methods: dict[str, Callable[[PairReplay], Metrics]] = {
        "random, plain error": PairReplay.measure_plain_errors,
        "random": measure_random_pairs,
    }
    choices = {
        "chosen": lambda each: each.measure_choice(DEFAULT_CONFIG),
        "chosen at once": lambda each: each.measure_choice(DEFAULT_CONFIG, max(PAIR_COUNTS)),
    }
    for name, config in ABLATIONS.items():
        choices[f"chosen, {name}"] = lambda each, config=config: each.measure_choice(config)
    if len({each.replay.task for each in lists}) > 1:
        configs = fit_without_each_task(lists)
        choices["chosen, task left out"] = lambda x: x.measure_choice(configs[x.replay.task])
    for name, measure in choices.items():
        methods[name] = measure
        methods[f"{name}; subsets"] = lambda x, f=measure: average_metrics([*map(f, x.subsets)])
    return [
        {"collection": each.replay.collection, "list": each.replay.label, "method": name}
        | {metric: values.round(4).tolist() for metric, values in measure(each).items()}
        for name, measure in methods.items()
        for each in lists
    ]


def fit_without_each_task(lists: Sequence[PairReplay]) -> dict[str, PairConfig]:
    """Return, by task, the constants that are best on subsets of the other tasks' lists."""
    tasks, counts = np.array([each.replay.task for each in lists]), np.array(PAIR_COUNTS)
    subsets = [each.subsets[:FITTED_SUBSET_COUNT] for each in lists]
    choice_configs = list_configs(DEFAULT_CONFIG, CHOICE_GRID)
    orders = {c: [[x.choose_inputs(c) for x in own] for own in subsets] for c in choice_configs}

    @cache
    def measure_config(choice: PairConfig, config: PairConfig) -> list[Metrics]:
        return [
            average_metrics([x.measure_order(o, config) for x, o in zip(*pair, strict=True)])
            for pair in zip(subsets, orders[choice], strict=True)
        ]

    def fit_config(is_used: np.ndarray) -> PairConfig:
        def get_mean(choice: PairConfig, config: PairConfig, metric: str) -> np.ndarray:
            return np.array([each[metric] for each in measure_config(choice, config)])[
                is_used
            ].mean(0)

        choice = min(choice_configs, key=lambda c: get_mean(c, c, "regret")[counts <= 5].sum())
        return min(
            list_configs(choice, INTERVAL_GRID),
            key=lambda c: abs(get_mean(choice, c, "coverage") - 0.9).sum(),
        )

    return {str(task): fit_config(tasks != task) for task in np.unique(tasks)}


def list_configs(base: PairConfig, grid: dict[str, tuple[float, ...]]) -> list[PairConfig]:
    return [replace(base, **dict(zip(grid, row, strict=True))) for row in product(*grid.values())]


def average_metrics(rows: Sequence[Metrics]) -> Metrics:
    return {name: np.mean([row[name] for row in rows], 0) for name in rows[0]}


def print_summary(rows: Sequence[Row]) -> None:
    """Print a table for each metric. A regret has its 95% bootstrap interval over the lists."""
    for metric in ("regret", "coverage", "best_is_tied", "conclusive", "wrong"):
        values = defaultdict(list)
        for row in rows:
            if metric in row:
                values[row["method"]].append(row[metric])
        cells = [
            [name]
            + [
                format_mean(column, "{:.2%}") if metric == "regret" else f"{column.mean():.1%}"
                for column in np.array(own).T
            ]
            for name, own in values.items()
        ]
        print(f"\n{format_markdown([metric, *map(str, PAIR_COUNTS)], cells)}")

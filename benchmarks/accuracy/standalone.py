"""Fits the power law of `ganbound.Metric` to stored audits, with each task left out in turn."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.accuracy.candidate_lists import is_tie, read_results
from benchmarks.accuracy.report import print_summaries, score_order
from benchmarks.accuracy.weights import (
    REAL_COLLECTION,
    RankingReplay,
    fit_pairwise_weights,
    fit_weights,
    get_task_name,
    list_ordered_pairs,
    load_replays,
)
from benchmarks.tables import Row, round_row, write_rows
from ganbound.estimate import standalone
from ganbound.estimate.config import PIXEL_CONFIG, PRETRAINED_CONFIG, PowerLaw

# A list of published models counts this many times as much as one of the benchmark's own GANs.
_REAL_LIST_WEIGHT = 2
# By method name, the field of an audit's candidate that orders a list.
_BASELINE_FIELDS = {"audit": "rank", "mean image estimate": "mean_image_estimate", "KID": "kid"}


@dataclass(frozen=True)
class ScoredList:
    collection: str
    label: str
    scores: dict[str, Tensor]
    true_errors: np.ndarray
    # The rows of the audit's result.
    candidates: list[dict[str, Any]]

    @property
    def has_flaw(self) -> np.ndarray:
        return np.array([candidate["flaw"] is not None for candidate in self.candidates])

    def compute_log_scores(self, names: Sequence[str]) -> np.ndarray:
        """Of the candidates without a flaw."""
        return standalone.compute_log_scores(self.scores, [*names]).numpy()[~self.has_flaw]

    def build_row(self, method: str, values: Any) -> Row:
        row = score_order(method, self.label, values, self.true_errors[:, None])
        return {"collection": self.collection} | row

    def score_power_law(self, method: str, power_law: PowerLaw) -> Row:
        has_flaw = torch.from_numpy(self.has_flaw)
        values = standalone.compute_standalone_values(self.scores, has_flaw, power_law).numpy()
        ratio = float(values.min() / self.true_errors[values.argmin()])
        return self.build_row(method, values) | {"estimate_ratio": ratio}


def measure_metric(options: argparse.Namespace) -> None:
    """Fit, cross-validate and ablate the power law of `Metric` on the stored audits."""
    lists = [*load_lists(options.work / options.variant)]
    config = PIXEL_CONFIG if options.variant == "pixels" else PRETRAINED_CONFIG
    shipped = config.power_law
    names = options.scores or [*shipped.exponents]
    factor, exponents = fit_power_law(lists, names)
    print(f"{factor:.3g}", {name: round(value, 2) for name, value in exponents.items()})
    rows = [
        each.build_row(method, [candidate[field] for candidate in each.candidates])
        for method, field in _BASELINE_FIELDS.items()
        for each in lists
    ]
    rows += [each.score_power_law("Metric, as shipped", shipped) for each in lists]
    ablations = {"task left out": names}
    ablations |= {f"without {name}": [n for n in names if n != name] for name in names}
    ablations |= {f"with {n}": [*names, n] for n in lists[0].scores if n not in names}
    for ablation, score_names in ablations.items():
        ablation_rows = [*cross_validate(lists, score_names, f"Metric, {ablation}")]
        count = sum(abs(np.log2(row["estimate_ratio"])) <= 1 for row in ablation_rows)
        print(f"{ablation}: the selected value is within 2x on {count} of {len(lists)} lists.")
        rows += ablation_rows
    rows += _cross_validate_audit(lists, load_replays(options.work / options.variant, config))
    print_summaries(rows)
    if options.results:
        reported = (row for row in rows if not row["method"].startswith("Metric, with"))
        write_rows(options.results, map(round_row, reported))


def load_lists(directory: Path) -> Iterator[ScoredList]:
    for collection in sorted(directory.iterdir()):
        for label, result in read_results(collection).items():
            if is_tie(errors := np.mean(result["true_errors"], 1)):
                continue
            # The benchmark wrote this file itself.
            comparison, *_ = torch.load(collection / f"{label}.pt", weights_only=False)
            scores = standalone.compute_standalone_scores(comparison)
            scores = {name: values[: len(errors)] for name, values in scores.items()}
            yield ScoredList(collection.name, label, scores, errors, result["candidates"])


def fit_power_law(lists: Sequence[ScoredList], names: Sequence[str]) -> PowerLaw:
    """Fit the exponents' ratios to the order within lists, then their scale and the level."""
    lists = [each for each in lists if (~each.has_flaw).sum() > 1]
    designs = [each.compute_log_scores(names) for each in lists]
    errors = [np.log(each.true_errors[~each.has_flaw]) for each in lists]
    # The penalty must not depend on a score's units.
    deviations = np.mean([design.std(0) for design in designs], 0)
    pairs = []
    for each, design, log_errors in zip(lists, designs, errors, strict=True):
        differences, weights = list_ordered_pairs(design / deviations, log_errors)
        is_real = each.collection == REAL_COLLECTION
        pairs.append((differences, weights * (_REAL_LIST_WEIGHT if is_real else 1)))
    exponents = fit_pairwise_weights(pairs) / deviations

    combined = np.concatenate([(design - design.mean(0)) @ exponents for design in designs])
    exponents *= combined @ np.concatenate([e - e.mean() for e in errors]) / (combined @ combined)
    residuals = [np.median(e - d @ exponents) for e, d in zip(errors, designs, strict=True)]
    factor = float(np.exp(np.mean(residuals)))
    return PowerLaw(factor, dict(zip(names, exponents.tolist(), strict=True)))


def cross_validate(lists: Sequence[ScoredList], names: Sequence[str], method: str) -> Iterator[Row]:
    power_laws = {
        task: fit_power_law([x for x in lists if get_task_name(x.label) != task], names)
        for task in {get_task_name(each.label) for each in lists}
    }
    return (x.score_power_law(method, power_laws[get_task_name(x.label)]) for x in lists)


def _cross_validate_audit(
    lists: Sequence[ScoredList], replays: Sequence[RankingReplay]
) -> Iterator[Row]:
    """An audit uses both the score weights and the power law, so both are refitted."""
    config = replays[0].config
    for task in sorted({replay.task for replay in replays}):
        changes = {
            "score_weights": fit_weights(
                [r for r in replays if r.task != task], [*config.score_weights]
            ),
            "power_law": fit_power_law(
                [x for x in lists if get_task_name(x.label) != task], [*config.power_law.exponents]
            ),
        }
        for replay in (replay for replay in replays if replay.task == task):
            ranks, errors = replay.compute_ranks(**changes), replay.true_errors[:, None]
            row = score_order("audit, task left out", replay.label, ranks, errors)
            yield {"collection": replay.collection} | row

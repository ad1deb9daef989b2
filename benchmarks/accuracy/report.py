"""Metrics for each list from the stored audits and baselines, and their Markdown summaries."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.audits import VARIANTS
from benchmarks.accuracy.candidate_lists import MODELS, is_tie, read_results
from benchmarks.accuracy.metrics import compute_regret, compute_spearman, format_mean
from benchmarks.tables import (
    MISSING_VALUE,
    Row,
    format_markdown,
    format_table,
    round_row,
    write_rows,
)

PAIR_COUNTS, PAIR_DRAW_COUNT = (1, 2, 5), 1000
LIST_COLUMN_FORMATS = {
    "list": "{}",
    "spearman": "{:.2f}",
    "regret": "{:.1%}",
    "status": "`{}`",
    "tied_count": "{}",
    "true_error": "{:.3f}",
    "estimate": "{:.3f}",
    "bound": "{:.3f}",
}


def report_results(options: argparse.Namespace) -> None:
    """Print the tables of all results in --work."""
    rows = [*collect_rows(options.work)]
    print_summaries(rows)
    for directory in sorted((options.work / "invariance").glob("*")):
        for label, selections in read_results(directory).items():
            print(label, "is invariant" if len({*selections.values()}) == 1 else selections)
    if options.results:
        # Ablations are summarized in the manual, and `fit` repeats them in a minute.
        write_rows(options.results, [round_row(r) for r in rows if "without" not in r["method"]])


def collect_rows(work_directory: Path) -> Iterator[Row]:
    for variant in VARIANTS:
        for directory in sorted((work_directory / variant).glob("*")):
            baselines = read_results(work_directory / "baselines" / directory.name)
            for label, result in read_results(directory).items():
                rows = [score_audit(variant, label, result)]
                if variant == "default" and label in baselines:
                    true_errors = np.array(result["true_errors"])
                    for method, scores in baselines[label].items():
                        rows.append(score_order(method, label, scores, true_errors))
                    rows += score_true_pairs(label, true_errors)
                yield from ({"collection": directory.name} | row for row in rows)
    for path in sorted((work_directory / "fits").glob("*.json")):
        yield from json.loads(path.read_text())


def print_summaries(rows: list[Row]) -> None:
    for collection in dict.fromkeys(row["collection"] for row in rows):
        collection_rows = [row for row in rows if row["collection"] == collection]
        print(f"\n## {collection}\n\n{format_summary(collection_rows)}")
        if audit_rows := [row for row in collection_rows if row["method"] == "default"]:
            print(f"\n{format_table(audit_rows, LIST_COLUMN_FORMATS)}")


def score_order(method: str, label: str, scores: Any, true_errors: np.ndarray) -> Row:
    """`scores` has one value per candidate, and `true_errors` is (candidates, images)."""
    scores, errors = np.asarray(scores), true_errors.mean(1)
    return {
        "method": method,
        "list": label,
        "is_tie": is_tie(errors),
        "spearman": compute_spearman(scores, errors),
        "regret": compute_regret(scores, errors),
    }


def score_audit(method: str, label: str, result: dict[str, Any]) -> Row:
    """Without an admissible candidate, rank 1 counts as selected."""
    errors, candidates = np.array(result["true_errors"]), result["candidates"]
    ranks = [candidate["rank"] for candidate in candidates]
    best, true_error = candidates[np.argmin(ranks)], float(errors[np.argmin(ranks)].mean())
    return score_order(method, label, ranks, errors) | {
        "status": result["status"],
        "best": best["name"],
        "tied_count": len(result["tied_candidates"]),
        "best_is_tied": candidates[errors.mean(1).argmin()]["name"] in result["tied_candidates"],
        "true_error": true_error,
        **{key: best[key] for key in ("estimate", "estimate_lower", "estimate_upper", "bound")},
    }


def score_true_pairs(label: str, true_errors: np.ndarray) -> list[Row]:
    """Rank by the L1 error on a few random pairs, as a mean over many draws."""
    rng, rows = np.random.default_rng(0), []
    for count in PAIR_COUNTS:
        draws = (rng.permutation(true_errors.shape[1])[:count] for _ in range(PAIR_DRAW_COUNT))
        method = f"{count} true pair{'s' * (count > 1)}"
        trials = [score_order(method, label, true_errors[:, d].mean(1), true_errors) for d in draws]
        means = {key: float(np.mean([r[key] for r in trials])) for key in ("spearman", "regret")}
        rows.append(trials[0] | means)
    return rows


def format_summary(rows: list[Row]) -> str:
    groups: dict[str, dict[bool, list[Row]]] = defaultdict(lambda: {True: [], False: []})
    for row in rows:
        if not row["is_tie"]:
            groups[row["method"]][row["list"].endswith(f"/{MODELS}")].append(row)
    lines = [
        [method]
        + [
            format_mean([row[key] for row in kind], template) if kind else MISSING_VALUE
            for kind in kinds.values()
            for key, template in (("spearman", "{:.2f}"), ("regret", "{:.1%}"))
        ]
        for method, kinds in groups.items()
    ]
    return format_markdown(["", "models: Spearman", "regret", "runs: Spearman", "regret"], lines)

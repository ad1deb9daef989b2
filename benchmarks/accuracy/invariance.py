"""Checks that the selection survives changes to a list that carry no information."""

import argparse
import json
from typing import Any

import torch

from benchmarks.accuracy.audits import get_variant_settings, run_audit
from benchmarks.accuracy.candidate_lists import MODELS, CandidateList, iterate_pending_lists
from benchmarks.accuracy.feature_cache import cache_features
from ganbound.storage.files import write_atomic

NEAR_COPY_COUNT = 8
# The standard deviation of the noise that makes a near copy, in 8-bit levels.
NEAR_COPY_NOISE = 1.0


def check_collections(options: argparse.Namespace) -> None:
    """Audit each list of models after reordering it, duplicating one, and adding near copies."""
    with cache_features(options.work):
        for candidate_list, path in iterate_pending_lists(options, "invariance"):
            if candidate_list.name == MODELS:
                settings = get_variant_settings(options.variant, candidate_list)
                write_atomic(path, json.dumps(check_invariance(candidate_list, settings)))


def check_invariance(candidate_list: CandidateList, settings: dict[str, Any]) -> dict[str, str]:
    """Return, by change, the name of the original candidate that ranks first."""
    outputs = {d.name: candidate_list.load_outputs(d) for d in candidate_list.directories}
    errors = dict(zip(outputs, candidate_list.compute_true_errors().mean(1), strict=True))
    names, generator = sorted(outputs, key=errors.__getitem__), torch.Generator().manual_seed(0)
    worst, middle = names[-1], names[len(names) // 2]

    def draw_near_copy() -> torch.Tensor:
        noise = NEAR_COPY_NOISE * torch.randn(outputs[worst].shape, generator=generator)
        return (outputs[worst] * 255 + noise).round().clamp(0, 255) / 255

    near_copies = {f"{worst}#{index}": draw_near_copy() for index in range(NEAR_COPY_COUNT)}
    changes = {
        "none": outputs,
        "order and names": {f"{i}>{n}": outputs[n] for i, n in enumerate(reversed(outputs))},
        "duplicate": outputs | {f"{middle}#copy": outputs[middle]},
        "near copies": outputs | near_copies,
    }
    return {
        change: run_audit(candidate_list, candidates, settings)[0]["scored"]
        .split("#")[0]
        .split(">")[-1]
        for change, candidates in changes.items()
    }

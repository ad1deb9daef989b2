"""Runs `ganbound.audit` on lists of candidates."""

import argparse
import json
import math
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import torch

import ganbound
from benchmarks.accuracy.candidate_lists import CandidateList, iterate_pending_lists
from benchmarks.accuracy.feature_cache import cache_features
from benchmarks.tasks import load_tensor
from ganbound.estimate import estimator
from ganbound.estimate.planes import blur_planes
from ganbound.images.sources import open_source
from ganbound.metrics.distances import compute_pixel_correlations
from ganbound.schemas.results import AuditResult
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import HEAT_MAP_DIRECTORY

VARIANTS = ("default", "pixels", "pool")
# Source images that each witness of the `pool` variant trains on: 600 steps of four.
POOL_IMAGE_COUNT = 2400
# In pixels.
_LOCAL_ERROR_SIGMA = 2


def audit_collections(options: argparse.Namespace) -> None:
    """Audit every list, and store the results with the true errors.

    Finished lists and encoder features are kept in --work. After a change to the estimator,
    delete WORK/VARIANT: the features are reused.
    """
    with cache_features(options.work):
        for candidate_list, path in iterate_pending_lists(options, options.variant):
            settings = get_variant_settings(options.variant, candidate_list)
            result, arguments = run_audit(candidate_list, candidate_list.directories, settings)
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.save(arguments, path.with_suffix(".pt"))
            true_errors = candidate_list.compute_true_errors().tolist()
            write_atomic(path, json.dumps(result | {"true_errors": true_errors}))


def get_variant_settings(variant: str, candidate_list: CandidateList) -> dict[str, Any]:
    if variant != "pool":
        return {"encoder": "pixels" if variant == "pixels" else "dinov2-small"}
    source_count = len(open_source(candidate_list.task_directory / "source", "source").names)
    return {"epochs": math.ceil(POOL_IMAGE_COUNT / source_count)}


def run_audit(
    candidate_list: CandidateList, candidates: Any, settings: dict[str, Any]
) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """Return the result, and the arguments of its last `compute_ranking`, which `fit` replays."""
    task_directory = candidate_list.task_directory
    with (
        TemporaryDirectory() as output_directory,
        mock.patch.object(estimator, "compute_ranking", wraps=estimator.compute_ranking) as spy,
    ):
        result = ganbound.audit(
            task_directory / "source",
            task_directory / "target",
            candidates,
            inputs=task_directory / "inputs",
            out=output_directory,
            **settings,
        )
        extra_fields = {"heat_correlation": _compute_heat_correlation(candidate_list, result)}
    return json.loads(result.model_dump_json()) | extra_fields, spy.call_args.args


def _compute_heat_correlation(candidate_list: CandidateList, result: AuditResult) -> float | None:
    """Return the mean over images of Pearson's r between a heat map and the true local error."""
    directories = [d for d in candidate_list.directories if result.scored.endswith(d.name)]
    if not directories:
        return None
    outputs, truth = map(
        candidate_list.load_outputs,
        (max(directories, key=lambda d: len(d.name)), candidate_list.task_directory / "truth"),
    )
    errors = blur_planes((outputs - truth).abs().mean(1).numpy(), _LOCAL_ERROR_SIGMA)
    heat = load_tensor(result.run / HEAT_MAP_DIRECTORY)
    return float(compute_pixel_correlations(heat, torch.from_numpy(errors)).mean())

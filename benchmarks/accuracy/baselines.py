"""Other ways to rank a list. Each uses all outputs and targets, and never the truth.

True pairs are the exception, and are scored in `report.py`.
"""

import argparse
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.accuracy.candidate_lists import MODELS, CandidateList, iterate_pending_lists
from benchmarks.accuracy.feature_cache import FEATURES_DIRECTORY, cache_features, load_or_compute
from ganbound.estimate.distributions import draw_directions
from ganbound.estimate.sampling import PATCH_SIZE, compute_quantiles, resize_image, sample_patches
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.metrics import set_distances
from ganbound.nets.pretrained import INPUT_SIZE, PretrainedEncoder
from ganbound.progress import Progress
from ganbound.storage.files import write_atomic

_DIRECTION_COUNT, _QUANTILE_COUNT, _PATCH_COUNT = 128, 64, 4096
_CPU = torch.device("cpu")


def score_collections(options: argparse.Namespace) -> None:
    """Score every list with the baselines: KID, Fréchet distance, consensus and others."""
    with cache_features(options.work):
        for candidate_list, path in iterate_pending_lists(options, "baselines"):
            scores = score_baselines(candidate_list, options.work / FEATURES_DIRECTORY)
            write_atomic(path, json.dumps(scores))


def score_baselines(candidate_list: CandidateList, cache_directory: Path) -> dict[str, list[float]]:
    """Return, by baseline name, one score per candidate; lower is better."""
    targets = candidate_list.targets
    outputs = [candidate_list.load_outputs(directory) for directory in candidate_list.directories]
    encoder = load_encoder("dinov2-small", _CPU, Progress()).encoder

    def embed_images(images: Tensor) -> Tensor:
        def compute_embeddings(images: Tensor) -> tuple[Tensor]:
            return (torch.cat([_load_dinov2()(batch)[0] for batch in images.split(16)]),)

        return load_or_compute(cache_directory, f"dinov2-{INPUT_SIZE}", images, compute_embeddings)[
            0
        ]

    def extract_tokens(images: Tensor) -> Tensor:
        thumbnails = torch.stack([resize_image(image, (encoder.size,) * 2) for image in images])
        return encoder.extract_features(thumbnails).tokens.flatten(0, 1)

    def extract_patches(images: Tensor) -> Tensor:
        patches = [sample_patches(image, _PATCH_COUNT) for image in images]
        return torch.cat(patches).view(-1, PATCH_SIZE**2 * images.shape[1])

    real, embeddings = embed_images(targets), [embed_images(images) for images in outputs]
    kernel, median = set_distances.build_gaussian_kernel(real), targets.median(0).values
    target_tokens = extract_tokens(targets)
    token_scale = target_tokens.std(0)
    scores = {
        "median image": [float((images - median).abs().mean()) for images in outputs],
        "KID": [set_distances.compute_kid(rows, real) for rows in embeddings],
        "Fréchet distance": [
            set_distances.compute_frechet_distance(rows, real) for rows in embeddings
        ],
        "Gaussian MMD": [
            set_distances.compute_squared_mmd(rows, real, kernel) for rows in embeddings
        ],
        "sliced Wasserstein, pixels": _compute_sliced_distances(
            extract_patches(targets), map(extract_patches, outputs)
        ),
        "sliced Wasserstein, tokens": _compute_sliced_distances(
            target_tokens / token_scale, (extract_tokens(x) / token_scale for x in outputs)
        ),
        "plain consensus": [
            sum(float((images - other).abs().mean()) for other in outputs) for images in outputs
        ],
    }
    if candidate_list.name != MODELS:
        scores["last epoch"] = (-np.arange(len(outputs))).tolist()
    return scores


@cache
def _load_dinov2() -> PretrainedEncoder:
    return PretrainedEncoder("dinov2-small", _CPU)


def _compute_sliced_distances(target: Tensor, sets: Iterable[Tensor]) -> list[float]:
    directions = draw_directions(target.shape[1], _DIRECTION_COUNT)
    expected = compute_quantiles(directions.T @ target.T, _QUANTILE_COUNT)
    quantiles = (compute_quantiles(directions.T @ rows.T, _QUANTILE_COUNT) for rows in sets)
    return [float(functional.l1_loss(actual, expected)) for actual in quantiles]

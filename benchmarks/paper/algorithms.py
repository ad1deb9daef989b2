"""Algorithms 1 to 4. Each returns the fields of a result row.

`series` has the true errors and each score, with one value for each epoch (Algorithm 1), depth
(2), image (3) or Hyperband evaluation (4). `admissible` has as many flags, for the candidate and
for the witness of each bound.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from benchmarks.paper.cache import ExperimentCache, choose_image_indices
from benchmarks.paper.scales import ModelSpec
from benchmarks.paper.trained_models import BOUND, MeasuredImages, train_model
from benchmarks.tables import Row
from ganbound.schemas.run_settings import PAPER_PUSH
from ganbound.search.hyperband import compute_brackets
from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.tensor_dicts import Tensors
from ganbound.witnesses.algorithm3 import ImageWitnessTraining

_REDUCTION_FACTOR = 3
# The number of images whose values are stored for each epoch.
_TRACKED_IMAGE_COUNT = 4


def run_algorithm1(cache: ExperimentCache, model: ModelSpec) -> Row:
    metrics = train_model(cache, model, cache.scale.epoch_count)
    indices = choose_image_indices(len(metrics.pop("outputs")), _TRACKED_IMAGE_COUNT)
    images = [
        {name: _round_values(metrics[name][:, index]) for name in ("true_error", BOUND)}
        for index in indices
    ]
    return _to_row({n: values.float().mean(1) for n, values in metrics.items()}) | {
        "images": images
    }


def run_algorithm2(cache: ExperimentCache, model: ModelSpec) -> Row:
    """As in the authors' code, each witness trains beside its candidate."""
    scale = cache.scale
    models = [scale.vary_model(model, depth=depth) for depth in scale.depths]
    results = [_measure_model(cache, each, scale.epoch_count) for each in models]
    return _to_row(_stack_results(results)) | {"depths": list(scale.depths)}


def run_algorithm3(cache: ExperimentCache, model: ModelSpec) -> Row:
    metrics = train_model(cache, model, cache.scale.epoch_count)
    outputs = metrics.pop("outputs")
    indices = choose_image_indices(len(outputs), cache.scale.witness_image_count)
    series = {n: values[-1, indices] for n, values in metrics.items() if values.shape[1] > 1}
    series["admissible/candidate"] = metrics["admissible/candidate"][-1].expand(len(indices))
    return _to_row(series | _train_image_witnesses(cache, model, outputs, indices))


def run_algorithm4(cache: ExperimentCache, model: ModelSpec) -> Row:
    """Hyperband, in which a trial's loss is its bound. `depth_selection` is Algorithm 2's row."""
    scale = cache.scale
    grid = [dict(zip(scale.space, v, strict=True)) for v in product(*scale.space.values())]
    # Without replacement, so that no trial continues the run of another bracket.
    untried = [grid[index] for index in np.random.default_rng(0).permutation(len(grid))]
    results, evaluations = [], []
    for rungs in compute_brackets(scale.resource, _REDUCTION_FACTOR):
        trials, untried = untried[: rungs[0].trial_count], untried[rungs[0].trial_count :]
        for rung in rungs:
            trials = trials[: rung.trial_count]
            epoch_count = math.ceil(rung.fraction * scale.epoch_count)
            rung_results = [
                _measure_model(cache, scale.vary_model(model, **trial), epoch_count)
                for trial in trials
            ]
            results += rung_results
            evaluations += [trial | {"epochs": epoch_count} for trial in trials]
            trials = [trials[i] for i in rank_by_bound(_to_row(_stack_results(rung_results)))]
    return _to_row(_stack_results(results)) | {
        "evaluations": evaluations,
        "depth_selection": run_algorithm2(cache, model),
    }


def rank_by_bound(row: Row, bound_name: str = BOUND) -> list[int]:
    """Return the indices of `row`'s values by rising bound, those of admissible networks first."""
    is_candidate_admissible = np.array(row["admissible"]["candidate"], bool)
    is_eligible = get_admissible_mask(row, bound_name)
    return np.lexsort((row["series"][bound_name], ~is_candidate_admissible, ~is_eligible)).tolist()


def get_admissible_mask(row: Row, bound_name: str = BOUND) -> np.ndarray:
    """Return where both the candidate and the witness of `bound_name` are admissible."""
    return np.logical_and(row["admissible"]["candidate"], row["admissible"][bound_name])


def _train_image_witnesses(
    cache: ExperimentCache, model: ModelSpec, outputs: Tensor, indices: list[int]
) -> Tensors:
    """Return the bound for each of the inputs `indices`. `outputs` are the candidate's."""
    path = cache.get_path(model, "images")
    if not path.exists():
        with cache.open_context(model, cache.scale.image_step_count) as context:
            inputs = MeasuredImages.from_cache(cache, model, context).inputs
            pairs = {str(index): (inputs[index], outputs[index]) for index in indices}
            training = ImageWitnessTraining(context, [*pairs], PAPER_PUSH, path.stem)
            estimates = [training.train_witnesses(n, {n: pair})[0][1] for n, pair in pairs.items()]
        bounds = torch.tensor([estimate.distance for estimate in estimates])
        flags = torch.tensor([estimate.bound is not None for estimate in estimates])
        save_tensors(path, {BOUND: bounds, f"admissible/{BOUND}": flags})
    return load_tensors(path)[0]


def _measure_model(cache: ExperimentCache, model: ModelSpec, epoch_count: int) -> Tensors:
    """Return the mean of each metric after `epoch_count` epochs."""
    metrics = train_model(cache, model, epoch_count)
    return {n: values[-1].float().mean() for n, values in metrics.items() if n != "outputs"}


def _stack_results(results: Sequence[Tensors]) -> Tensors:
    return {name: torch.stack([result[name] for result in results]) for name in results[0]}


def _to_row(tensors: Tensors) -> Row:
    row: Row = {"series": {}, "admissible": {}}
    for name, values in sorted(tensors.items()):
        if name.startswith("admissible/"):
            row["admissible"][name.removeprefix("admissible/")] = values.int().tolist()
        else:
            row["series"][name] = _round_values(values)
    return row


def _round_values(values: Tensor) -> list[float]:
    return [float(f"{value:.4g}") for value in values.tolist()]

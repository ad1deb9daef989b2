"""Algorithm 1: trains a candidate and its witnesses, and measures them after each epoch."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.paper.cache import ExperimentCache
from benchmarks.paper.scales import ModelSpec
from ganbound.candidates.network import NetworkMapping
from ganbound.methods.discogan import DiscoGAN
from ganbound.metrics.distances import compute_image_distances
from ganbound.nets.discogan import use_batch_statistics
from ganbound.schemas.run_settings import PAPER_PUSH
from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.tensor_dicts import Tensors, add_prefix, extract_prefixed
from ganbound.training.stage import Stage
from ganbound.training.trainer import Trainer
from ganbound.witnesses.algorithm1 import train_witness_turn
from ganbound.witnesses.context import TRAINING_STAGE, TrainingContext
from ganbound.witnesses.repulsion import TONE_WEIGHT, set_repulsion_candidate
from ganbound.witnesses.tones import check_witness_outputs

# The bounds from the witness of `train --witnesses paper`, and from that of the authors' code.
BOUND, AUTHORS_BOUND = "bound", "authors_bound"


@dataclass(frozen=True)
class MeasuredImages:
    """Each is (N, C, S, S) in 0..1."""

    inputs: Tensor
    truth: Tensor

    @classmethod
    def from_cache(cls, cache: ExperimentCache, model: ModelSpec, context: TrainingContext) -> Self:
        return cls(
            cache.load_images(model, "inputs", context.domains.source.domain.channels),
            cache.load_images(model, "truth", context.domains.target.domain.channels),
        )


def train_model(cache: ExperimentCache, model: ModelSpec, epoch_count: int) -> Tensors:
    """Continue the run of `model` to `epoch_count` epochs, unless it is cached.

    Return each metric as (epochs, inputs) or (epochs, 1), and the last epoch's `outputs`.
    """
    path = cache.get_path(model, f"epoch-{epoch_count}")
    if path.exists():
        return load_tensors(path)[0]
    epoch_steps = cache.count_epoch_steps(model)
    with cache.open_context(model, epoch_steps * cache.scale.epoch_count) as context:
        images, factory = MeasuredImages.from_cache(cache, model, context), context.factory
        # A witness without a repulsion target is the plain method.
        candidate = factory.create_witness("candidate")
        candidate.method.tone_weight = TONE_WEIGHT if model.matches_tones else 0.0
        names = [BOUND] if model.matches_tones else [BOUND, AUTHORS_BOUND]
        witnesses = {name: factory.create_witness("witness") for name in names}
        for name, witness in witnesses.items():
            set_repulsion_candidate(witness, candidate, PAPER_PUSH)
            if name == AUTHORS_BOUND:
                witness.method.tone_weight = 0.0
        stage = context.open_stage(TRAINING_STAGE, [candidate, *witnesses.values()])
        for epoch in range(stage.metadata.get("epoch_count", 0), epoch_count):
            _train_epoch(context, stage, candidate, witnesses, (epoch + 1) * epoch_steps)
            metrics = _measure_epoch(context, candidate, witnesses, images)
            stage.saved_tensors |= add_prefix(f"epoch-{epoch}", metrics)
            stage.metadata["epoch_count"] = epoch + 1
        stage.mark_finished()
        rows = [extract_prefixed(f"epoch-{n}", stage.saved_tensors) for n in range(epoch_count)]
        tensors = {name: torch.stack([row[name] for row in rows]) for name in rows[0]}
        if epoch_count == cache.scale.epoch_count:
            tensors["outputs"] = NetworkMapping(candidate.translator)(images.inputs).contiguous()
    save_tensors(path, tensors)
    return tensors


def compute_distance_losses(context: TrainingContext, inputs: Tensor, outputs: Tensor) -> Tensor:
    """Return DistanceGAN's L_D (N,): the change in an image's standardized pairwise distances."""

    def standardize_distances(batch: Tensor, domain_images: Tensor) -> Tensor:
        distances = _compute_pairwise_distances(domain_images[: len(batch)])
        distances = distances[distances.isfinite()]
        return (_compute_pairwise_distances(batch) - distances.mean()) / distances.std()

    sample = context.domain_sample
    input_distances = standardize_distances(inputs, sample.source_crops)
    return (standardize_distances(outputs, sample.target_crops) - input_distances).abs().nanmean(1)


def _train_epoch(
    context: TrainingContext,
    stage: Stage,
    candidate: Trainer,
    witnesses: dict[str, Trainer],
    step_count: int,
) -> None:
    def train_to_step_count(trainer: Trainer) -> None:
        if trainer.step_count < step_count:
            stage.train_until([trainer], lambda: trainer.step_count >= step_count)

    train_to_step_count(candidate)
    train_witness_turn(context, stage, candidate, witnesses[BOUND], step_ratio=1)
    if authors_witness := witnesses.get(AUTHORS_BOUND):
        train_to_step_count(authors_witness)


@torch.no_grad()
def _measure_epoch(
    context: TrainingContext,
    candidate: Trainer,
    witnesses: dict[str, Trainer],
    images: MeasuredImages,
) -> Tensors:
    sample = context.domain_sample
    outputs = NetworkMapping(candidate.translator)(images.inputs).nan_to_num()
    median_image = sample.target_crops.median(0, keepdim=True).values
    metrics = {
        "true_error": compute_image_distances(outputs, images.truth),
        "median_distance": compute_image_distances(outputs, median_image),
        "median_error": compute_image_distances(images.truth, median_image),
        "admissible/candidate": torch.tensor([check_witness_outputs(sample, outputs).is_usable]),
    }
    for name, witness in witnesses.items():
        witness_outputs = NetworkMapping(witness.translator)(images.inputs).nan_to_num()
        metrics[name] = compute_image_distances(outputs, witness_outputs)
        is_usable = check_witness_outputs(sample, witness_outputs).is_usable
        metrics[f"admissible/{name}"] = torch.tensor([is_usable])
    return metrics | _measure_losses(context, candidate, images.inputs, outputs)


def _measure_losses(
    context: TrainingContext, candidate: Trainer, inputs: Tensor, outputs: Tensor
) -> Tensors:
    """Return the losses of Table 1, where A is the source and B the target."""
    method = candidate.method.method
    with use_batch_statistics(method):
        losses = {"gan_b": _compute_gan_losses(method.discriminators[0], outputs)}
        if not isinstance(method, DiscoGAN):
            return losses | {"constraint": compute_distance_losses(context, inputs, outputs)}
        translate, invert = map(NetworkMapping, method.generators)
        targets = context.domain_sample.target_crops[: len(outputs)]
        fakes = invert(targets)
        return losses | {
            "gan_a": _compute_gan_losses(method.discriminators[1], fakes).mean()[None],
            "constraint": compute_image_distances(invert(outputs), inputs, "l2"),
            "cycle_b": compute_image_distances(translate(fakes), targets, "l2").mean()[None],
        }


def _compute_gan_losses(discriminator: nn.Module, fakes: Tensor) -> Tensor:
    logits, _ = discriminator(fakes.to(next(discriminator.parameters()).device))
    return functional.softplus(-logits).mean((1, 2, 3)).cpu()


def _compute_pairwise_distances(images: Tensor) -> Tensor:
    """Return L1 distances (N, N) on every second row and column, with NaN on the diagonal."""
    rows = images[..., ::2, ::2].flatten(1)
    return (torch.cdist(rows, rows, p=1) / rows.shape[1]).fill_diagonal_(torch.nan)

"""Witnesses for candidates that exist already: a pool, or one pushed witness for each."""

from collections.abc import Callable, Mapping

import torch

from ganbound.candidates.network import NetworkMapping
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.ranking import MeasuredWitness, PaperEstimate
from ganbound.schemas.run_settings import PAPER_PUSH
from ganbound.training.trainer import Trainer
from ganbound.witnesses.constraint import train_within_constraint
from ganbound.witnesses.context import TrainingContext
from ganbound.witnesses.repulsion import AnchorPairs, set_repulsion_target

POOL_STAGE = "witnesses"


def train_pool(context: TrainingContext) -> dict[str, Trainer]:
    """Return the witnesses by name, each as it was when it was last admissible."""
    names = (f"witness-{number}" for number in range(1, context.settings.pool_size + 1))
    trainers = {name: context.factory.create_witness(name) for name in names}
    witnesses = list(trainers.values())
    stage = context.open_stage(POOL_STAGE, witnesses)
    if stage.is_finished:
        context.schedule.previous_seconds = 0  # A reused pool costs this command nothing.
    train_within_constraint(stage, witnesses, context.is_trainer_usable)
    return trainers


def train_paper_witnesses(
    context: TrainingContext,
    evaluator: NetworkEvaluator,
    anchor_loaders: Mapping[str, Callable[[], AnchorPairs]],
) -> list[tuple[MeasuredWitness, PaperEstimate]]:
    """Eq. 12: train each named witness from the start, pushed away from one candidate's outputs."""
    settings, schedule = context.settings, context.schedule
    push = PAPER_PUSH if settings.push is None else settings.push
    stage_names = [
        f"witness {n} of {len(anchor_loaders)}" for n in range(1, len(anchor_loaders) + 1)
    ]
    schedule.stage_weights = dict.fromkeys(stage_names, 1.0)
    results = []
    for stage_name, (name, load_anchors) in zip(stage_names, anchor_loaders.items(), strict=True):
        # One seed for all, so that a candidate's name and position cannot change its estimate.
        trainer, anchors = context.factory.create_witness("witness"), load_anchors()
        set_repulsion_target(trainer, anchors, push)
        previous_seconds = schedule.previous_seconds
        stage = context.open_stage(stage_name, [trainer], name)
        if stage.is_finished:
            schedule.previous_seconds = previous_seconds
        train_within_constraint(stage, [trainer], context.is_paper_witness_usable)
        witness = context.measure_witness(evaluator, name, trainer, push)
        estimate = PaperEstimate.from_outputs(
            torch.stack([*anchors.outputs]),
            NetworkMapping(trainer.translator)(torch.stack([*anchors.inputs])),
            witness.measurement.result.usable and context.is_paper_witness_usable(trainer),
            settings.loss,
        )
        results.append((witness, estimate))
    return results

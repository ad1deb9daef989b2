"""Pushes trained witnesses away from a candidate, as far as they stay admissible."""

from collections.abc import Mapping, Sequence

from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.ranking import MeasuredWitness
from ganbound.training.trainer import Trainer
from ganbound.witnesses.context import TrainingContext
from ganbound.witnesses.repulsion import RepulsionTarget, set_repulsion_target

PUSH_STAGE = "pushing"

_MAX_PUSHED_WITNESSES = 2
_ROUND_COUNT = 8


def get_push_stage_weights(push: float | None) -> dict[str, float]:
    """Return what pushing a pool adds to a schedule whose main stage has weight 1."""
    return {PUSH_STAGE: 0.15} if push else {}


def push_pool(
    context: TrainingContext,
    evaluator: NetworkEvaluator,
    trainers: Mapping[str, Trainer],
    pool: Sequence[MeasuredWitness],
    target: RepulsionTarget,
    file_stem: str | None = None,
) -> list[MeasuredWitness]:
    """Push and measure the admissible witnesses of `pool` with the lowest discrepancy."""
    results = (witness.measurement.result for witness in pool)
    admissible = sorted((result.discrepancy, result.name) for result in results if result.usable)
    names = [name for _, name in admissible[:_MAX_PUSHED_WITNESSES]]
    if not names:
        return []
    pushes = push_witnesses(context, [trainers[name] for name in names], target, file_stem)
    return [
        context.measure_witness(evaluator, f"{name}-pushed", trainers[name], push)
        for name, push in zip(names, pushes, strict=True)
    ]


def push_witnesses(
    context: TrainingContext,
    witnesses: list[Trainer],
    target: RepulsionTarget,
    file_stem: str | None = None,
) -> list[float]:
    """Push admissible `witnesses` away from `target`, and return the λ that each has kept.

    A round that leaves the admissible set is undone, so every witness ends admissible. If all
    its rounds are undone, its λ is 0.
    """
    push = context.settings.push or 0.0
    stage = context.open_stage(PUSH_STAGE, witnesses, file_stem)
    if not stage.metadata:
        # The keys are the stored format, which existing runs resume from.
        stage.metadata["searches"] = [{"largest_admissible": 0.0} for _ in witnesses]
        for witness in witnesses:
            stage.save_snapshot(witness)
            witness.reset_ema()
    records = stage.metadata["searches"]
    for witness in witnesses:
        set_repulsion_target(witness, target, push)

    for _ in stage.iterate_rounds(_ROUND_COUNT):
        flags = stage.save_snapshots_if(context.is_trainer_usable, witnesses)
        for witness, record, is_usable in zip(witnesses, records, flags, strict=True):
            if is_usable:
                record["largest_admissible"] = push
            else:
                stage.restore_snapshot(witness)
            witness.reset_ema()
    return [record["largest_admissible"] for record in records]

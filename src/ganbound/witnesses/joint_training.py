"""The default of `train`: a candidate and a pool of witnesses train together.

All checkpoints are then ranked as an audit's candidates are, with the finished witnesses as
further peers. Two untrained networks agree, so a witness of its own age would favour early ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.ranking import rank_candidates
from ganbound.metrics.distances import compute_image_distances
from ganbound.schemas.run_settings import TrainSettings
from ganbound.training.stage import Stage
from ganbound.training.trainer import Trainer
from ganbound.witnesses.boosting import update_sampling_weights
from ganbound.witnesses.context import TRAINING_STAGE, TrainingContext, TrainingOutcome
from ganbound.witnesses.divergence import find_divergence
from ganbound.witnesses.push_search import get_push_stage_weights, push_pool
from ganbound.witnesses.trainer_factory import plan_witness_pool

# The witnesses' steps, in total, for each step of the candidate.
_WITNESS_STEP_RATIO = 0.4
# Until this step each witness keeps up with the candidate, since an untrained one is no evidence.
_MIN_WITNESS_STEPS = 800
# With a teacher, one witness keeps up with the candidate. That of inverted tones does so only at
# first: it matters in a symmetric task, which is learned early.
_MIN_INVERTED_STEPS, _INVERTED_STEP_INTERVAL = 200, 8
# Early stopping ranks this multiple of `patience` of the latest checkpoints, to bound its cost.
_STOPPING_WINDOW_FACTOR = 4
# Of the estimated error. Outputs that change by less cannot have gained more.
_MIN_CHANGE_FRACTION = 0.01


def train_with_pool(
    context: TrainingContext, evaluator: NetworkEvaluator, settings: TrainSettings
) -> TrainingOutcome:
    context.schedule.stage_weights = {TRAINING_STAGE: 1.0} | get_push_stage_weights(settings.push)
    trainers = {
        name: context.factory.create_witness(name, invert_tones)
        for name, invert_tones in plan_witness_pool(settings.pool_size).items()
    }
    stage = _train_jointly(context, evaluator, settings, list(trainers.values()))
    checkpoints = [context.measure_checkpoint(evaluator, r) for r in stage.metadata["candidates"]]
    witnesses = [context.measure_witness(evaluator, *item) for item in trainers.items()]
    rank = partial(rank_candidates, evaluator.evaluation, checkpoints, prefer_later=True)
    selection = rank(witnesses=witnesses)
    if settings.push and selection.best:
        best = evaluator.load_mapping(context.directory.get_checkpoint_path(selection.best))
        witnesses += push_pool(context, evaluator, trainers, witnesses, best)
        selection = rank(witnesses=witnesses)
    selection = replace(selection, divergence=stage.metadata.get("divergence"))
    return TrainingOutcome(selection, stage.metadata["stopped_early"])


def _train_jointly(
    context: TrainingContext,
    evaluator: NetworkEvaluator,
    settings: TrainSettings,
    witnesses: list[Trainer],
) -> Stage:
    candidate = context.factory.create_candidate()
    if settings.boost:
        candidate.method.emphasis = torch.ones(len(context.domains.source))
    stage = context.open_stage(TRAINING_STAGE, [candidate, *witnesses])
    stage.metadata = stage.metadata or {"candidates": [], "stopped_early": False}
    records = stage.metadata["candidates"]
    checkpoints: list[MeasuredCandidate] = []

    def select_trainers() -> list[Trainer]:
        if settings.has_teacher:
            step = candidate.step_count
            is_last_due = step < _MIN_INVERTED_STEPS or step % _INVERTED_STEP_INTERVAL == 0
            next_witness = min(witnesses[:-1], key=lambda witness: witness.step_count)
            return [candidate, next_witness, *witnesses[-1:] * is_last_due]
        if stage.metadata.get("behind") or candidate.step_count < _MIN_WITNESS_STEPS:
            return [candidate, *witnesses]
        if sum(w.step_count for w in witnesses) > _WITNESS_STEP_RATIO * candidate.step_count:
            return [candidate]
        return [candidate, min(witnesses, key=lambda witness: witness.step_count)]

    for _ in stage.iterate_rounds(settings.checkpoints, select_trainers, candidate):
        records.append(context.save_checkpoint(candidate).model_dump())
        checkpoints += [
            context.measure_checkpoint(evaluator, r) for r in records[len(checkpoints) :]
        ]
        context.on_checkpoint(checkpoints[-1].result)
        is_usable = stage.save_snapshots_if(context.is_trainer_usable, witnesses)
        # The witnesses keep up with the candidate until the first one is admissible.
        stage.metadata["behind"] = not is_usable[0]
        if settings.boost and checkpoints[-1].result.usable:
            update_sampling_weights(
                context, evaluator, candidate, checkpoints[-1], settings.boost, len(records)
            )
        divergence = find_divergence(candidate, [checkpoint.result for checkpoint in checkpoints])
        stage.metadata["divergence"] = divergence
        if stage.progress < 1 and (
            divergence or _has_stalled(evaluator, checkpoints, settings.patience)
        ):
            stage.is_finished = stage.metadata["stopped_early"] = True
    for witness in witnesses:
        stage.restore_snapshot(witness)
    return stage


def _has_stalled(
    evaluator: NetworkEvaluator, checkpoints: Sequence[MeasuredCandidate], max_age: int
) -> bool:
    """Whether the last `max_age` checkpoints are worse than the best, or changed nothing.

    `max_age=0` means never.
    """
    if not 0 < max_age < len(checkpoints):
        return False
    recent = checkpoints[-_STOPPING_WINDOW_FACTOR * max_age :]
    top = rank_candidates(evaluator.evaluation, recent, prefer_later=True).top_candidate
    if top.name not in {checkpoint.result.name for checkpoint in recent[-max_age:]}:
        return top.usable
    earlier, latest = recent[-max_age - 1].statistics, recent[-1].statistics
    if not (
        top.usable and earlier and latest and earlier.images.indices.equal(latest.images.indices)
    ):
        return False
    earlier_pixels, latest_pixels = (s.images.pixels.float()[None] for s in (earlier, latest))
    loss = evaluator.evaluation.run_estimator.estimator.loss
    change = compute_image_distances(earlier_pixels, latest_pixels, loss)
    return bool(change < _MIN_CHANGE_FRACTION * (top.estimate or 0))

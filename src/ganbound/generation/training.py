"""Trains a generator from noise. It needs no witness."""

from dataclasses import replace

from ganbound.generation.evaluator import GeneratorEvaluator
from ganbound.schemas.rows import CandidateResult
from ganbound.witnesses.context import TRAINING_STAGE, TrainingContext, TrainingOutcome
from ganbound.witnesses.divergence import find_divergence


def train_generator(
    context: TrainingContext, evaluator: GeneratorEvaluator, max_checkpoints: int
) -> TrainingOutcome:
    """Train or resume the run's generator, and select among its checkpoints."""
    trainer = context.factory.create_candidate()
    stage = context.open_stage(TRAINING_STAGE, [trainer])
    stored_rows = stage.metadata.setdefault("candidates", [])
    checkpoints = [CandidateResult(**row) for row in stored_rows]
    for _ in stage.iterate_rounds(max_checkpoints, monitored_trainer=trainer):
        record = context.save_checkpoint(trainer)
        checkpoints.append(evaluator.measure_generator(trainer.translator, **dict(record)))
        context.on_checkpoint(checkpoints[-1])
        stored_rows.append(checkpoints[-1].model_dump())
        stage.metadata["divergence"] = find_divergence(trainer, checkpoints)
        stage.is_finished = stage.metadata["divergence"] is not None
    divergence = stage.metadata["divergence"]
    selection = replace(evaluator.select_best_generator(checkpoints), divergence=divergence)
    return TrainingOutcome(selection, stopped_early=divergence is not None)

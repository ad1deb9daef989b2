"""Algorithm 1 of the paper: after each epoch, one witness is pushed away from the candidate."""

import math
from dataclasses import replace

from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.ranking import PaperEstimate, rank_candidates
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.run_settings import PAPER_PUSH, TrainSettings
from ganbound.training.stage import Stage
from ganbound.training.trainer import Trainer
from ganbound.witnesses.context import TRAINING_STAGE, TrainingContext, TrainingOutcome
from ganbound.witnesses.divergence import find_divergence
from ganbound.witnesses.repulsion import set_repulsion_candidate
from ganbound.witnesses.tones import check_witness_outputs

_WITNESS_NAME = "witness-pushed"
# The stage's metadata has the number of extra steps in the witness's first turn, once it has ended.
_WARM_UP_KEY = "warm_up_steps"
_MAX_WARM_UP_TIME_FRACTION = 1 / 3
# In steps of the witness, during its first turn.
_CHECK_INTERVAL = 32


def train_with_paper_witness(
    context: TrainingContext, evaluator: NetworkEvaluator, settings: TrainSettings
) -> TrainingOutcome:
    candidate = context.factory.create_candidate()
    witness = context.factory.create_witness(_WITNESS_NAME)
    push = PAPER_PUSH if settings.push is None else settings.push
    set_repulsion_candidate(witness, candidate, push)
    stage = context.open_stage(TRAINING_STAGE, [candidate, witness])
    # Each has the fields of a `CheckpointRecord` and of a `PaperEstimate`.
    records = stage.metadata.setdefault("candidates", [])
    checkpoints = [context.measure_checkpoint(evaluator, record) for record in records]
    estimates = {record["name"]: PaperEstimate(**record) for record in records}
    while not stage.is_finished:
        _train_epoch(context, stage, candidate, witness, settings.witness_epochs)
        record = context.save_checkpoint(candidate)
        estimates[record.name] = _compute_estimate(context, candidate, witness)
        records.append(record.model_dump() | estimates[record.name].model_dump())
        checkpoints.append(context.measure_checkpoint(evaluator, records[-1]))
        results = [checkpoint.result for checkpoint in checkpoints]
        context.on_checkpoint(results[-1])
        # The run keeps the witness of its best checkpoint.
        if min(results, key=lambda c: _get_sort_key(c, estimates[c.name])) is results[-1]:
            weights = witness.translator.state_dict()
            stage.saved_tensors |= {name: tensor.clone() for name, tensor in weights.items()}
        stage.metadata["divergence"] = find_divergence(candidate, results)
        if stage.progress >= 1 or stage.metadata["divergence"]:
            stage.mark_finished()

    weight_names = witness.translator.state_dict()
    witness.translator.load_state_dict({name: stage.saved_tensors[name] for name in weight_names})
    witnesses = [context.measure_witness(evaluator, _WITNESS_NAME, witness, push)]
    selection = rank_candidates(
        evaluator.evaluation, checkpoints, witnesses=witnesses, paper_estimates=estimates
    )
    return TrainingOutcome(replace(selection, divergence=stage.metadata["divergence"]), False)


def _compute_estimate(
    context: TrainingContext, candidate: Trainer, witness: Trainer
) -> PaperEstimate:
    outputs, witness_outputs = map(context.translate_crops, (candidate, witness))
    is_usable = check_witness_outputs(context.domain_sample, witness_outputs).is_usable
    return PaperEstimate.from_outputs(outputs, witness_outputs, is_usable, context.settings.loss)


def _get_sort_key(checkpoint: CandidateResult, estimate: PaperEstimate) -> tuple[float, ...]:
    """The order that the final ranking has."""
    distance = math.inf if estimate.distance is None else estimate.distance
    is_eligible = checkpoint.usable and estimate.bound is not None
    return not is_eligible, not checkpoint.usable, checkpoint.flaw is not None, distance


def _train_epoch(
    context: TrainingContext, stage: Stage, candidate: Trainer, witness: Trainer, step_ratio: int
) -> None:
    """Steps 3 and 4. An epoch is cut short only if the time would not last for both networks."""
    if not stage.metadata.get("witness_turn"):
        epoch_steps = context.domains.count_steps_per_epoch(context.settings.batch_size)
        start_seconds = stage.elapsed_seconds

        def is_epoch_done() -> bool:
            witness_seconds = step_ratio * (stage.elapsed_seconds - start_seconds)
            is_late = stage.elapsed_seconds + witness_seconds >= stage.budget.seconds
            return candidate.step_count % epoch_steps == 0 or is_late or bool(candidate.divergence)

        stage.train_until([candidate], is_epoch_done)
        stage.metadata["witness_turn"] = True
    train_witness_turn(context, stage, candidate, witness, step_ratio)
    stage.metadata["witness_turn"] = False


def train_witness_turn(
    context: TrainingContext, stage: Stage, candidate: Trainer, witness: Trainer, step_ratio: int
) -> None:
    """Step 4: give `witness` `step_ratio` steps for each that `candidate` has taken.

    The bound requires an admissible witness, and two untrained networks agree. So the first turn
    continues until the witness is admissible, for at most the stage's step budget. A later turn
    that leaves the admissible set is undone.
    """
    step_count, metadata = step_ratio * candidate.step_count, stage.metadata

    def is_warm_up_done(extra_step_count: int) -> bool:
        is_late = stage.elapsed_seconds >= _MAX_WARM_UP_TIME_FRACTION * stage.budget.seconds
        has_diverged = bool(candidate.divergence or witness.divergence)
        if is_late or has_diverged or extra_step_count >= stage.budget.steps:
            return True
        return extra_step_count % _CHECK_INTERVAL == 0 and context.is_paper_witness_usable(witness)

    def is_turn_done() -> bool:
        extra_step_count = witness.step_count - step_count
        if (
            _WARM_UP_KEY not in metadata
            and extra_step_count >= 0
            and is_warm_up_done(extra_step_count)
        ):
            metadata[_WARM_UP_KEY] = extra_step_count
        return bool(extra_step_count >= metadata.get(_WARM_UP_KEY, math.inf))

    if witness.step_count < step_count + metadata.get(_WARM_UP_KEY, math.inf):
        stage.train_until([witness], is_turn_done)
    if not any(stage.save_snapshots_if(context.is_paper_witness_usable, [witness])):
        stage.restore_snapshot(witness)

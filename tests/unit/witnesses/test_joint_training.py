"""The training loop, with scripted estimates, and steps that are only counted."""

from types import SimpleNamespace

import pytest

from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.ranking import MeasuredWitness
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.selection import SelectionResult, assign_ranks
from ganbound.training.trainer import Trainer
from ganbound.witnesses import joint_training
from ganbound.witnesses.context import TRAINING_STAGE


def rank_by_estimate(evaluation, candidates, witnesses=(), **_):
    results = [candidate.result for candidate in candidates]
    names = [result.name for result in sorted(results, key=lambda result: result.estimate)]
    return SelectionResult(assign_ranks(results, names), "clear_winner", witnesses=list(witnesses))


def count_step(trainer, progress):
    trainer.step_count += 1


@pytest.fixture
def run_training(create_context, monkeypatch):
    """Return a function that trains one checkpoint for each of `estimates`, unless it stops."""
    monkeypatch.setattr(joint_training, "rank_candidates", rank_by_estimate)
    monkeypatch.setattr(Trainer, "run_step", count_step)

    def run_scripted_training(estimates, steps_per_checkpoint=1, is_admissible=True, **settings):
        def measure_network(name, path, step=0, losses=None):
            estimate = estimates[step // steps_per_checkpoint - 1]
            fields = {"discrepancy": 0, "admissible": is_admissible, "flaw": None}
            return MeasuredCandidate(
                CandidateResult(name=name, step=step, estimate=estimate, **fields)
            )

        step_count = len(estimates) * steps_per_checkpoint
        context = create_context(TRAINING_STAGE, step_count, checkpoints=len(estimates), **settings)
        evaluator = SimpleNamespace(
            evaluation=None,
            measure_network=measure_network,
            measure_witness=lambda name, path, *fields: MeasuredWitness(
                measure_network(name, path), *fields
            ),
        )
        return joint_training.train_with_pool(context, evaluator, context.settings)

    return run_scripted_training


@pytest.mark.parametrize(
    ("estimates", "max_age", "expected_count"),
    [
        ([1, 2, 3, 4, 5, 6], 2, 3),
        ([3, 4, 2, 3, 3, 1], 2, 5),
        ([6, 5, 4, 3, 2, 1], 2, 6),
        ([4, 3, 2, 1, 2, 3], 2, 6),
        ([1, 2, 3, 4, 5, 6], 0, 6),
    ],
    ids=["rising", "new-best-resets-age", "falling", "stalls-at-last-step", "disabled"],
)
def test_train_with_pool_stops_early_once_best_checkpoint_reaches_max_age(
    estimates, max_age, expected_count, run_training
):
    outcome = run_training(estimates, patience=max_age)
    assert len(outcome.selection.candidates) == expected_count
    assert outcome.stopped_early == (expected_count < len(estimates))


def test_train_with_pool_does_not_stop_early_without_admissible_checkpoint(run_training):
    outcome = run_training([1, 2, 3, 4, 5, 6], is_admissible=False, patience=2)
    assert (len(outcome.selection.candidates), outcome.stopped_early) == (6, False)


@pytest.mark.parametrize(("threshold", "expected_steps"), [(50, 8), (1e-3, 40)])
def test_train_with_pool_gives_witnesses_fewer_steps_once_admissible(
    threshold, expected_steps, run_training, monkeypatch
):
    monkeypatch.setattr(joint_training, "_MIN_WITNESS_STEPS", 4)
    selection = run_training([1] * 10, 4, threshold=threshold, patience=0).selection
    assert [witness.step_count for witness in selection.witnesses] == [expected_steps] * 2
    assert selection.candidates[-1].step == 40

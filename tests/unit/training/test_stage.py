import math

import pytest
import torch
from helpers.methods import assert_states_equal, create_trainer, run_steps

from ganbound.progress import Progress
from ganbound.training.parallel import ThreadPool
from ganbound.training.schedule import Schedule
from ganbound.training.stage import Stage

STEP_BUDGET = 4


def create_schedule():
    return Schedule({"training": 1}, STEP_BUDGET, math.inf, Progress())


def create_stage(trainers, path, schedule=None):
    return Stage("training", trainers, path, schedule or create_schedule(), ThreadPool())


@pytest.fixture
def trainer(domains):
    return create_trainer({}, domains)


def test_iterate_rounds_divides_step_budget_equally(trainer, tmp_path):
    stage = create_stage([trainer], tmp_path / "state")
    assert [trainer.step_count for _ in stage.iterate_rounds(2)] == [2, 4]
    assert stage.is_finished


def test_iterate_rounds_steps_only_selected_trainers(trainer, domains, tmp_path):
    idle_trainer = create_trainer({}, domains, seed=1)
    stage = create_stage([trainer, idle_trainer], tmp_path / "state")
    list(stage.iterate_rounds(1, select_trainers=lambda: [trainer]))
    assert (trainer.step_count, idle_trainer.step_count) == (STEP_BUDGET, 0)


def test_iterate_rounds_yields_immediately_on_divergence(domains, tmp_path):
    trainer = create_trainer({"lr": 1e30}, domains)
    next(create_stage([trainer], tmp_path / "state").iterate_rounds(1, monitored_trainer=trainer))
    assert trainer.step_count == 1


def test_stage_resumes_exactly_after_interrupt(trainer, domains, tmp_path):
    schedule = create_schedule()
    stage = create_stage([trainer], tmp_path / "state", schedule)
    rounds = stage.iterate_rounds(2)
    next(rounds)
    stage.metadata["score"] = 0.5
    stage.saved_tensors["outputs"] = torch.ones(2)
    schedule.interrupt_event.set()
    with pytest.raises(KeyboardInterrupt):
        next(rounds)

    resumed_trainer = create_trainer({}, domains)
    resumed_stage = create_stage([resumed_trainer], tmp_path / "state")
    assert resumed_stage.metadata == {"score": 0.5}
    assert_states_equal(resumed_stage.saved_tensors, {"outputs": torch.ones(2)})
    assert [resumed_trainer.step_count for _ in resumed_stage.iterate_rounds(2)] == [4]

    reference_trainer = create_trainer({}, domains)
    list(create_stage([reference_trainer], tmp_path / "reference").iterate_rounds(2))
    assert_states_equal(resumed_trainer.state_dict(), reference_trainer.state_dict())


def test_finished_stage_does_not_train_after_reload(trainer, tmp_path):
    create_stage([trainer], tmp_path / "state").mark_finished()
    assert list(create_stage([trainer], tmp_path / "state").iterate_rounds(2)) == []


def test_restore_snapshot_reverts_weights_but_not_step_count(trainer, tmp_path):
    stage = create_stage([trainer], tmp_path / "state")
    stage.save_snapshot(run_steps(trainer, 1))
    expected = {name: tensor.clone() for name, tensor in trainer.get_weights().items()}
    stage.restore_snapshot(run_steps(trainer, 1))
    assert_states_equal(trainer.get_weights(), expected)
    assert trainer.step_count == 2

import math

import pytest
from helpers.methods import assert_states_equal, create_trainer, run_steps

from ganbound.progress import Progress
from ganbound.training.parallel import ThreadPool
from ganbound.training.schedule import Schedule
from ganbound.training.stage import Stage
from ganbound.witnesses.constraint import train_within_constraint


@pytest.mark.parametrize(("admissible_steps", "expected_step"), [({1, 3}, 3), (set(), 4)])
def test_witness_ends_as_it_last_was_admissible(domains, admissible_steps, expected_step):
    witness = create_trainer({}, domains)
    stage = Stage("a", [witness], None, Schedule({"a": 1}, 4, math.inf, Progress()), ThreadPool())
    train_within_constraint(stage, [witness], lambda w: w.step_count in admissible_steps)
    expected = run_steps(create_trainer({}, domains), expected_step)
    assert_states_equal(witness.translator.state_dict(), expected.translator.state_dict())

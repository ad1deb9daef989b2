import pytest

from ganbound.witnesses import algorithm1
from ganbound.witnesses.context import TRAINING_STAGE


@pytest.mark.parametrize(
    ("first_admissible_step", "expected"), [(0, [1, 2]), (2, [3, 4]), (100, [6, 7])]
)
def test_train_witness_turn_extends_first_turn_until_witness_is_admissible(
    first_admissible_step, expected, create_context, monkeypatch
):
    context = create_context(TRAINING_STAGE, 5, method="distancegan", size=16)
    candidate, witness = context.factory.create_candidate(), context.factory.create_witness("w")
    stage = context.open_stage(TRAINING_STAGE, [candidate, witness])
    monkeypatch.setattr(algorithm1, "_CHECK_INTERVAL", 2)
    monkeypatch.setattr(
        type(context),
        "is_paper_witness_usable",
        lambda *_: witness.step_count >= first_admissible_step,
    )
    step_counts = []
    for _ in range(2):
        candidate.run_step()
        algorithm1.train_witness_turn(context, stage, candidate, witness, step_ratio=1)
        step_counts.append(witness.step_count)
    assert step_counts == expected


@pytest.mark.parametrize("is_admissible", [True, False])
def test_train_witness_turn_undoes_turn_that_ends_inadmissible(
    is_admissible, create_context, monkeypatch
):
    context = create_context(TRAINING_STAGE, 5, method="distancegan", size=16)
    candidate, witness = context.factory.create_candidate(), context.factory.create_witness("w")
    stage = context.open_stage(TRAINING_STAGE, [candidate, witness])
    monkeypatch.setattr(
        type(context),
        "is_paper_witness_usable",
        lambda *_: witness.step_count == 1 or is_admissible,
    )
    outputs = []
    for _ in range(2):
        candidate.run_step()
        algorithm1.train_witness_turn(context, stage, candidate, witness, step_ratio=1)
        outputs.append(context.translate_crops(witness))
    assert outputs[0].equal(outputs[1]) != is_admissible

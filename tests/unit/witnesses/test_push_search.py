from dataclasses import replace

import pytest
import torch

from ganbound.witnesses.context import TrainingContext
from ganbound.witnesses.push_search import PUSH_STAGE, push_witnesses

ROUND_COUNT = 8


def limit_admissible_push(monkeypatch, max_push):
    """Make a witness admissible exactly if its λ is at most `max_push`."""

    monkeypatch.setattr(
        TrainingContext, "is_trainer_usable", lambda _, trainer: trainer.method.push <= max_push
    )


def compute_discrepancy(context, trainer):
    return context.domain_sample.admissibility.discrepancy(context.translate_crops(trainer))


@pytest.mark.parametrize(("push", "expected"), [(3, 3), (8, 0)])
def test_push_witnesses_returns_push_only_if_admissible(
    push, expected, create_context, monkeypatch
):
    limit_admissible_push(monkeypatch, 7)
    context = create_context(PUSH_STAGE, ROUND_COUNT, push=push)
    witness = context.factory.create_witness("witness")
    assert push_witnesses(context, [witness], torch.zeros_like) == [expected]


@pytest.mark.parametrize("is_threshold_strict", [False, True])
def test_push_witnesses_undoes_rounds_that_leave_admissible_set(
    is_threshold_strict, create_context
):
    """The lenient threshold is the control: it shows that this push does leave the set."""
    context = create_context(PUSH_STAGE, 2 * ROUND_COUNT, push=1e4)
    witness = context.factory.create_witness("witness")
    threshold = compute_discrepancy(context, witness) + 0.05
    if is_threshold_strict:
        sample = context.domain_sample
        admissibility = replace(sample.admissibility, threshold=threshold)
        context = replace(context, domain_sample=replace(sample, admissibility=admissibility))
    push_witnesses(context, [witness], torch.ones_like)
    assert (compute_discrepancy(context, witness) <= threshold) == is_threshold_strict

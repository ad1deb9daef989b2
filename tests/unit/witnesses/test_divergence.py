from types import SimpleNamespace

import pytest

from ganbound.schemas.rows import CandidateResult
from ganbound.witnesses.divergence import find_divergence

CONSTANT = "constant"


def create_checkpoints(flaws):
    return [
        CandidateResult(name=str(step), step=step, discrepancy=0, admissible=True, flaw=flaw)
        for step, flaw in enumerate(flaws)
    ]


@pytest.mark.parametrize(
    ("flaws", "expected"),
    [
        ([None, *[CONSTANT] * 3], "the outputs had collapsed to one image by step 1"),
        ([None, *[CONSTANT] * 2], None),
        ([CONSTANT] * 4, None),
        ([None, CONSTANT, CONSTANT, None, CONSTANT], None),
        ([None, "not finite"], "the outputs were not finite at step 9"),
    ],
    ids=["lasting-collapse", "short-collapse", "never-usable", "recovered", "not-finite"],
)
def test_find_divergence_inspects_checkpoint_flaws(flaws, expected):
    trainer = SimpleNamespace(divergence=None, step_count=9)
    assert find_divergence(trainer, create_checkpoints(flaws)) == expected


def test_find_divergence_prefers_diverged_loss_to_checkpoint_flaw():
    trainer = SimpleNamespace(divergence="the generator loss was not finite", step_count=9)
    assert find_divergence(trainer, create_checkpoints(["not finite"])) == trainer.divergence

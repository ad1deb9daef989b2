import math

import pytest

from ganbound.schemas.rows import CandidateResult

CANDIDATE = CandidateResult(
    name="model", discrepancy=0.1, admissible=True, flaw=None, mismatch=0.1, bound=0.3
)


def test_replace_fields_converts_nonfinite_values_to_none():
    result = CANDIDATE.replace_fields(estimate=math.inf, scores={"texture": math.nan})
    assert (result.estimate, result.scores, result.bound) == (None, {"texture": None}, 0.3)


@pytest.mark.parametrize(
    ("fields", "is_usable", "is_eligible"),
    [
        ({}, True, True),
        ({"admissible": False}, False, False),
        ({"flaw": "constant"}, False, False),
        ({"bound": None, "frechet_distance": 1.0}, True, False),
        ({"bound": None, "frechet_distance": 1.0, "mismatch": None}, True, True),
    ],
)
def test_candidate_is_eligible_if_usable_and_bounded_or_from_noise(fields, is_usable, is_eligible):
    result = CANDIDATE.replace_fields(**fields)
    assert (result.usable, result.eligible) == (is_usable, is_eligible)

import math
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from ganbound.search.hyperband import compute_brackets


def test_compute_brackets_matches_hyperband_paper():
    brackets = compute_brackets(81, 3)
    assert [rungs[0].trial_count for rungs in brackets] == [81, 34, 15, 8, 5]
    second_bracket = [(rung.trial_count, round(81 * rung.fraction)) for rung in brackets[1]]
    assert second_bracket == [(34, 3), (11, 9), (3, 27), (1, 81)]


def test_compute_brackets_has_no_logarithm_rounding_error():
    assert len(compute_brackets(243, 3)) == 6


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(2, 1000), st.integers(2, 9))
def test_compute_brackets_follows_formula_within_budget(resource, eta):
    brackets = compute_brackets(resource, eta)
    assert eta ** (len(brackets) - 1) <= resource < eta ** len(brackets)
    for rungs in brackets:
        expected_count = math.ceil(len(brackets) * eta ** (len(rungs) - 1) / len(rungs))
        assert rungs[0].trial_count == expected_count
        assert all(a.trial_count // eta == b.trial_count for a, b in pairwise(rungs))
        assert rungs[-1].trial_count >= 1 and rungs[-1].fraction == 1
        assert sum(r.trial_count * r.fraction for r in rungs) < len(brackets) + 1 + 1e-9

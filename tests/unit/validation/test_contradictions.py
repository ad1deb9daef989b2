from types import SimpleNamespace

import numpy as np
import pytest

from ganbound.validation.contradictions import find_contradictions

RANKS = {"selected": 1, "early": 2, "late": 3}
RUN_RESULT = SimpleNamespace(
    best="selected",
    candidate=lambda name: SimpleNamespace(bound=0.3, flaw=None, rank=RANKS.get(name)),
)


def find_for_errors(selected, other, constant, groups="abcdef"):
    selected, other, constant = (np.resize(x, len(groups)) for x in (selected, other, constant))
    errors = {"selected": selected, "other": other}
    return find_contradictions(RUN_RESULT, "selected", errors, constant, list(groups))


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((0.4, 0.4, 0.5), "above its bound"),
        ((0.2, 0.2, 0.1), "A constant image"),
        ((0.2, 0.1, 0.5), "other is better than the selected candidate"),
    ],
)
def test_find_contradictions_reports_refuted_claim(errors, expected):
    [contradiction] = find_for_errors(*errors)
    assert expected in contradiction


def test_find_contradictions_ignores_small_regret_and_insignificant_excess():
    assert find_for_errors(0.2, 0.18, 0.5) == []
    assert find_for_errors([0.1, 0.6], [0.1, 0.6], 0.7) == []


def test_find_contradictions_resamples_images_if_groups_are_too_few():
    assert len(find_for_errors(0.4, 0.4, 0.5, groups="aaabbb")) == 1
    assert find_for_errors(0.4, 0.4, 0.5, groups="abcd") is None


def test_find_contradictions_reports_regret_if_best_candidate_varies_by_resample():
    errors = {
        "selected": np.full(5, 0.2),
        "first": np.array([0.02, 0.02, 0.02, 0.02, 0.4]),
        "second": np.array([0.15, 0.15, 0.15, 0.15, 0.02]),
    }
    [contradiction] = find_contradictions(RUN_RESULT, "selected", errors, None, [*"abcde"])
    assert "first is better than the selected candidate" in contradiction


def test_find_contradictions_reports_regret_within_unselected_series():
    errors = {"selected": np.full(5, 0.1), "early": np.full(5, 0.3), "late": np.full(5, 0.1)}
    row = SimpleNamespace(members=["late", "early"], regret=SimpleNamespace(value=2.0))
    [contradiction] = find_contradictions(RUN_RESULT, "selected", errors, None, [*"abcde"], [row])
    assert "late is better than the higher-ranked candidate, early" in contradiction

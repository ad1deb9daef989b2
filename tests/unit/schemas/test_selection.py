from typing import get_args

import pytest

from ganbound.schemas.codes import STATUS_BY_REASON, Reason
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.selection import SelectionResult, assign_ranks

CANDIDATES = [
    CandidateResult(name=name, discrepancy=0.1, admissible=True, flaw=None) for name in "abcd"
]


def test_every_reason_has_status():
    assert set(STATUS_BY_REASON) == set(get_args(Reason))


def test_assign_ranks_keeps_order_and_ranks_unlisted_candidates_last():
    ranked = assign_ranks(CANDIDATES, ["c", "a"])
    assert [(c.name, c.rank) for c in ranked] == [("a", 2), ("b", 3), ("c", 1), ("d", 4)]
    assert CANDIDATES[0].rank is None


@pytest.mark.parametrize(
    ("reason", "status", "best"),
    [
        ("equivalent_ties", "ok", "c"),
        ("conflicting_witness", "ambiguous", "c"),
        ("no_admissible_witness", "no_admissible_witness", None),
        ("no_admissible_candidate", "no_admissible_candidate", None),
    ],
)
def test_selection_has_best_only_if_ok_or_ambiguous(reason, status, best):
    selection = SelectionResult(assign_ranks(CANDIDATES, ["c"]), reason)
    assert (selection.status, selection.best, selection.top_candidate.name) == (status, best, "c")

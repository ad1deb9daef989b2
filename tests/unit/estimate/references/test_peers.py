import pytest
import torch
from helpers.tensors import QUICK_SEEDED, SEEDS, draw_uniform
from hypothesis import given
from hypothesis import strategies as st

from ganbound.estimate.references.peers import compute_votes, select_peers


@QUICK_SEEDED
@given(SEEDS, st.integers(1, 9))
def test_compute_votes_splits_one_vote_among_duplicates(seed, copy_count):
    points = draw_uniform(seed, 4, 50)
    rows = torch.cat([points, points[:1].expand(copy_count, -1)])
    votes = compute_votes(torch.cdist(rows, rows, 1), torch.ones(len(rows), dtype=torch.bool), 1.0)
    assert votes[1:4].tolist() == [1, 1, 1]
    assert float(votes.sum()) == pytest.approx(4)


def test_compute_votes_ignores_duplicate_that_is_no_voter():
    assert compute_votes(torch.zeros(2, 2), torch.tensor([True, False]), 1.0).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("votes", "series", "expected"),
    [
        ([1, 1, 1], [None, None, None], {0, 1, 2}),
        ([1, 1, 1], ["run", "run", None], {1, 2}),
        ([1, 1, 1], ["run", "run", "run"], set()),
        ([1, 0, 0], [None, None, None], set()),
        ([0, 0, 0], [None, None, None], set()),
    ],
)
def test_select_peers_requires_two_unrelated_voters(votes, series, expected):
    log_fits = torch.tensor([0.0, 1.0, 0.5])
    assert set(select_peers(torch.tensor(votes).float(), log_fits, series, 0.15)) == expected

import math
from dataclasses import replace

import pytest
import torch
from helpers.rankings import ELIGIBILITY_BY_ROLE, create_eligibility, create_ranking
from helpers.tensors import QUICK_SEEDED, SEEDS, draw_uniform
from hypothesis import given, settings
from hypothesis import strategies as st

from ganbound.estimate.config import PRETRAINED_CONFIG
from ganbound.estimate.selection import select_best_candidate

TARGET_DIVERSITY = 0.3
ROLE_LISTS = st.lists(st.sampled_from([*ELIGIBILITY_BY_ROLE]), min_size=1, max_size=8)
PROPERTY_SETTINGS = settings(QUICK_SEEDED, max_examples=100)


def draw_ranking(seed, count):
    points = 0.3 * draw_uniform(seed, count, 2)
    return create_ranking(0.05 + 0.1 * draw_uniform(seed + 1, count), torch.cdist(points, points))


def select_with_roles(ranking, roles):
    eligibility = create_eligibility(roles)
    return select_best_candidate(ranking, eligibility, TARGET_DIVERSITY, PRETRAINED_CONFIG)


@pytest.mark.parametrize(
    ("estimates", "distance", "roles", "reason", "tied"),
    [
        ([0.2, 0.1], 0.15, ["admissible"] * 2, "clear_winner", [1]),
        ([0.1, 0.101], 0.02, ["admissible"] * 2, "equivalent_ties", [0, 1]),
        ([0.1, 0.101], 0.2, ["admissible"] * 2, "unresolved_ties", [0, 1]),
        ([0.1, 0.2], 0.2, ["inadmissible", "admissible"], "only_admissible_candidate", [1]),
        ([0.1, 0.2], 0.2, ["flawed", "admissible"], "only_admissible_candidate", [1]),
        ([0.1, 0.2], 0.2, ["unselectable", "admissible"], "only_admissible_candidate", [1]),
        ([0.1, 0.2], 0.2, ["witness", "admissible"], "only_admissible_candidate", [1]),
        ([0.1, 0.2], 0.2, ["inadmissible"] * 2, "no_admissible_candidate", []),
        ([0.1, 0.2], 0.2, ["witness", "flawed"], "no_admissible_candidate", []),
    ],
)
def test_select_best_candidate_returns_reason_and_ties(estimates, distance, roles, reason, tied):
    selection = select_with_roles(create_ranking(estimates, distance), roles)
    assert (selection.reason, selection.tied) == (reason, tied)


def test_select_best_candidate_requires_bound():
    ranking, roles = create_ranking([0.1, 0.2], 0.2), ["admissible"] * 2
    one_bound = replace(ranking, bounds=torch.tensor([math.nan, 0.5]))
    assert select_with_roles(one_bound, roles).tied == [1]
    selection = select_with_roles(replace(ranking, bounds=ranking.bounds * math.nan), roles)
    assert (selection.reason, selection.tied) == ("no_admissible_witness", [])


@pytest.mark.parametrize(
    ("role", "relative_distance", "log_fit", "is_conflicting"),
    [
        ("witness", 1.0, -1.0, True),
        ("witness", 0.5, 0.0, False),
        ("witness", 1.0, -3.0, False),
        ("inadmissible witness", 1.0, 0.0, False),
        ("pushed witness", 1.0, 0.0, False),
    ],
)
def test_distant_witness_conflicts_only_if_it_fits_equally_well(
    role, relative_distance, log_fit, is_conflicting
):
    ranking = create_ranking([0.1, 0.3], relative_distance * TARGET_DIVERSITY)
    ranking = replace(ranking, log_fits=torch.tensor([0, log_fit]))
    selection = select_with_roles(ranking, ["admissible", role])
    expected = ("conflicting_witness", [1]) if is_conflicting else ("only_admissible_candidate", [])
    assert (selection.reason, selection.conflicting_witnesses) == expected
    assert selection.tied == [0]


@PROPERTY_SETTINGS
@given(SEEDS, ROLE_LISTS)
def test_best_is_admissible_candidate_with_lowest_estimate(seed, roles):
    ranking = draw_ranking(seed, len(roles))
    estimates = ranking.estimates.tolist()
    selection = select_with_roles(ranking, roles)
    admissible = [index for index, role in enumerate(roles) if role == "admissible"]
    expected_order = sorted(admissible, key=estimates.__getitem__)
    assert selection.order[: len(admissible)] == expected_order
    assert selection.tied[:1] == expected_order[:1]
    assert selection.tied == [index for index in expected_order if index in selection.tied]
    assert (selection.reason == "no_admissible_candidate") == (not admissible)
    assert selection.possible_regret >= 0
    assert ranking.estimates.tolist() == estimates


@PROPERTY_SETTINGS
@given(SEEDS, ROLE_LISTS)
def test_selection_is_independent_of_candidate_order(seed, roles):
    ranking = draw_ranking(seed, len(roles))
    flipped = create_ranking(ranking.estimates.flip(0), ranking.pairwise_distances.flip(0, 1))
    expected, actual = select_with_roles(ranking, roles), select_with_roles(flipped, roles[::-1])
    assert (actual.reason, actual.possible_regret) == (expected.reason, expected.possible_regret)
    assert [len(roles) - 1 - index for index in actual.order] == expected.order
    assert [len(roles) - 1 - index for index in actual.tied] == expected.tied

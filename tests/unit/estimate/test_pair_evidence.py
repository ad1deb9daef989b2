from dataclasses import replace

import pytest
import torch
from helpers.rankings import create_eligibility, create_ranking

from ganbound.estimate.config import PRETRAINED_CONFIG
from ganbound.estimate.input_profiles import InputProfiles
from ganbound.estimate.pair_evidence import LabeledSample, PairEvidence
from ganbound.estimate.selection import select_best_candidate

INPUT_COUNT = 40


def draw_errors(means, seed=0, deviation=0.1):
    """Return (candidates, INPUT_COUNT). An input's difficulty is common to all candidates."""
    generator = torch.Generator().manual_seed(seed)
    difficulty = 0.3 * torch.randn(INPUT_COUNT, generator=generator)
    noise = deviation * torch.randn(len(means), INPUT_COUNT, generator=generator)
    return torch.tensor(means).double()[:, None] * (difficulty + noise).exp()


def create_evidence(estimates, errors, rows, roles=None, profiles=None, **sample_fields):
    """`errors` covers all inputs, and only those of `rows` are revealed."""
    rows = [*rows]
    sample = LabeledSample(errors[:, rows], rows, torch.arange(len(rows)), INPUT_COUNT, INPUT_COUNT)
    distances = torch.ones(INPUT_COUNT, len(estimates)) if profiles is None else profiles.T
    return PairEvidence(
        create_ranking(estimates, 0.05),
        create_eligibility(roles or ["admissible"] * len(estimates)),
        InputProfiles(distances.double()),
        replace(sample, **sample_fields),
    )


def update_selection(evidence):
    arguments = evidence.label_free, evidence.eligibility, 0.3, PRETRAINED_CONFIG
    return evidence.update_selection(select_best_candidate(*arguments), 0.15)


def get_interval_width(evidence):
    ranking = evidence.update_ranking()
    return float(ranking.upper_limits[0] - ranking.lower_limits[0])


@pytest.mark.parametrize("exponent", [1, 2])
def test_all_pairs_give_true_errors_without_uncertainty(exponent):
    errors = draw_errors([0.12, 0.1, 0.11]) ** exponent
    evidence = create_evidence([0.02, 0.3, 0.1], errors, range(INPUT_COUNT), exponent=exponent)
    ranking, selection = evidence.update_ranking(), update_selection(evidence)
    for values in (ranking.estimates, ranking.lower_limits, ranking.upper_limits):
        assert values**exponent == pytest.approx(errors.mean(1))
    assert (selection.order, selection.tied, selection.reason) == ([1, 2, 0], [1], "clear_winner")
    assert (ranking.bounds >= ranking.upper_limits).all()
    assert evidence.select_inputs(5) == []


def test_label_free_estimate_determines_order_until_pairs_outweigh_it():
    errors = torch.tensor([[0.11], [0.1]]).double().expand(2, INPUT_COUNT)
    one, many = (create_evidence([0.08, 0.12], errors, range(count)) for count in (1, 20))
    assert (update_selection(one).order, update_selection(one).tied) == ([0, 1], [0, 1])
    assert (update_selection(many).order, update_selection(many).tied) == ([1, 0], [1])


@pytest.mark.parametrize("pair_count", [5, 20])
def test_intervals_cover_nine_tenths_of_true_errors(pair_count):
    covered = []
    for seed in range(200):
        errors = draw_errors([0.1], seed)
        ranking = create_evidence([0.13], errors, range(pair_count)).update_ranking()
        covered.append(bool(ranking.lower_limits <= errors.mean() <= ranking.upper_limits))
    assert 0.85 <= sum(covered) / len(covered) <= 0.96


def test_chosen_inputs_estimate_difference_better_than_first_ones():
    deviations = {"chosen": 0.0, "first": 0.0}
    for seed in range(30):
        errors = draw_errors([0.1, 0.1], seed, deviation=0.4)
        profiles = errors + draw_errors([0.03, 0.03], seed + 100)
        rows = create_evidence([0.1, 0.1], errors, [], profiles=profiles).select_inputs(2)
        differences = errors[0] - errors[1]
        deviations["chosen"] += abs(differences[rows].mean() - differences.mean())
        deviations["first"] += abs(differences[:2].mean() - differences.mean())
    assert deviations["chosen"] < deviations["first"] / 2


def test_next_input_offsets_atypical_labeled_one():
    profiles = torch.stack([torch.linspace(0, 1, INPUT_COUNT), torch.zeros(INPUT_COUNT)])
    evidence = create_evidence([0.1, 0.1], draw_errors([0.1, 0.1]), [0], profiles=profiles)
    rows = evidence.select_inputs(100)
    assert rows[0] == INPUT_COUNT - 1 and sorted(rows) == [*range(1, INPUT_COUNT)]


def test_interval_is_wider_for_pairs_of_one_group():
    errors = torch.full((1, INPUT_COUNT), 0.1).double()
    independent = get_interval_width(create_evidence([0.1], errors, range(4)))
    groups = {"group_indices": torch.zeros(4).long(), "group_count": 5}
    assert get_interval_width(create_evidence([0.1], errors, range(4), **groups)) > 2 * independent


@pytest.mark.parametrize(
    ("roles", "order", "reason"),
    [
        (["admissible", "inadmissible"], [1, 0], "clear_winner"),
        (["admissible", "flawed"], [0, 1], "clear_winner"),
        (["inadmissible", "inadmissible"], [1, 0], "no_admissible_candidate"),
        (["flawed", "flawed"], [1, 0], "no_admissible_candidate"),
    ],
)
def test_pairs_overrule_admissibility_but_no_flaw(roles, order, reason):
    evidence = create_evidence([0.1, 0.15], draw_errors([0.2, 0.05]), range(8), roles)
    selection = update_selection(evidence)
    assert (selection.order, selection.reason) == (order, reason)


def test_witness_without_errors_keeps_its_estimate_and_cannot_win():
    errors = draw_errors([0.2, torch.nan])
    evidence = create_evidence([0.1, 0.01], errors, range(3), ["admissible", "witness"])
    assert update_selection(evidence).tied == [0]
    assert evidence.update_ranking().upper_limits[1] == pytest.approx(0.02)


def test_exact_output_on_one_pair_does_not_give_estimate_of_zero():
    evidence = create_evidence([0.1, 0.2], torch.zeros(2, INPUT_COUNT).double(), [0])
    ranking = evidence.update_ranking()
    assert ranking.lower_limits[0] == 0 and 0.01 < ranking.estimates[0] < ranking.estimates[1]

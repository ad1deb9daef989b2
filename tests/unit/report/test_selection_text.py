from typing import get_args

import pytest
from helpers.reports import create_candidate

from ganbound.report.selection_text import describe_selection
from ganbound.schemas.codes import STATUS_BY_REASON, Reason
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.run_settings import AuditSettings, TrainSettings
from ganbound.schemas.selection import SelectionResult, assign_ranks

NOISE_SETTINGS = TrainSettings(method="dcgan")
CLASS_SETTINGS = TrainSettings(method="dcgan", classes=True)


def create_verdict(reason, command="train", candidates=None, settings=None, **fields):
    """The first of `candidates` has rank 1."""
    candidates = assign_ranks(candidates or [create_candidate(name) for name in "ABC"], [])
    selection = SelectionResult(candidates, reason, **fields)
    return describe_selection(selection, command, settings or TrainSettings())


def create_generator(**fields):
    defaults = {"estimate": None, "bound": None, "mismatch": None, "frechet_distance": 1.0}
    return create_candidate("G", **(defaults | fields))


@pytest.mark.parametrize("reason", get_args(Reason))
def test_describe_selection_names_top_candidate_for_every_reason(reason):
    candidates = [create_candidate("first", precision=0.1), create_candidate("second")]
    verdict = create_verdict(reason, candidates=candidates, tied_candidates=["first", "second"])
    assert verdict.status == STATUS_BY_REASON[reason]
    assert verdict.best == (None if reason.startswith("no_") else "first")
    assert "first" in verdict.explanation
    assert verdict.advice.endswith(".")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("train", "admissible checkpoints, by"),
        ("audit", "admissible candidates, by"),
        ("select", "admissible trials, by"),
        ("tune", "admissible trials that trained longest, by"),
    ],
)
def test_clear_winner_names_compared_candidates(command, expected):
    explanation = create_verdict("clear_winner", command).explanation
    assert explanation.startswith("Use A.")
    assert expected in explanation


@pytest.mark.parametrize(
    "reason",
    [
        "only_admissible_candidate",
        "conflicting_witness",
        "no_admissible_candidate",
        "no_admissible_witness",
    ],
)
def test_score_neither_recommends_nor_ranks_its_candidate(reason):
    verdict = create_verdict(reason, "score", [create_candidate("A")], subjects=["witness-1"])
    assert verdict.explanation.startswith("The outputs of A")
    assert "Use " not in verdict.explanation + verdict.advice
    assert "lowest" not in verdict.explanation


def test_equivalent_ties_lists_other_tied_candidates():
    verdict = create_verdict("equivalent_ties", tied_candidates=["A", "B", "C"])
    assert "It ties with B and C," in verdict.explanation


@pytest.mark.parametrize("reason", ["equivalent_ties", "unresolved_ties", "conflicting_witness"])
def test_later_tied_checkpoint_is_not_said_to_have_lowest_estimate(reason):
    candidates = [create_candidate("late", estimate=0.11), create_candidate("early", estimate=0.1)]
    verdict = create_verdict(reason, candidates=candidates, tied_candidates=["late", "early"])
    assert " for the lowest estimated error" in verdict.explanation
    assert "has the lowest" not in verdict.explanation


def test_unresolved_ties_gives_possible_regret():
    verdict = create_verdict("unresolved_ties", tied_candidates=["A", "C"], possible_regret=0.31)
    assert "cannot separate it from C." in verdict.explanation
    assert "31% higher" in verdict.explanation


@pytest.mark.parametrize(
    ("subjects", "expected"), [(["w1"], "but w1 fits the"), (["w1", "w2"], "but w1 and w2 fit the")]
)
def test_conflicting_witness_names_witnesses_and_tones_option(subjects, expected):
    verdict = create_verdict("conflicting_witness", subjects=subjects)
    assert expected in verdict.explanation
    assert "--tones same or --tones inverted" in verdict.advice


def test_no_admissible_candidate_names_lowest_discrepancy_without_flaw():
    candidates = [
        create_candidate("A", discrepancy=0.9, admissible=False),
        create_candidate("B", discrepancy=0.7, admissible=False),
        create_candidate("C", discrepancy=0.1, flaw="a copy of its input"),
    ]
    verdict = create_verdict("no_admissible_candidate", candidates=candidates)
    assert "The closest, B, has a discrepancy of 0.70" in verdict.explanation


@pytest.mark.parametrize(
    ("command", "flaw", "expected_advice"),
    [
        ("train", "constant", "Train for longer"),
        ("train", "not finite", "lower learning rate"),
        ("train", "unrelated to its input", "Train for longer"),
        ("tune", "broken", "fewer --workers"),
        ("audit", "broken", "Check the direction"),
        ("audit", "a copy of its input", "really differ"),
        ("score", "unrelated to its input", "the images that were translated"),
    ],
)
def test_no_admissible_candidate_advises_by_flaw_and_command(command, flaw, expected_advice):
    candidates = [CandidateResult.from_failure(name, flaw, "It crashed.") for name in "AB"]
    verdict = create_verdict("no_admissible_candidate", command, candidates)
    assert f"A is {flaw}." in verdict.explanation
    assert ("It crashed." in verdict.explanation) == (flaw == "broken")
    assert expected_advice in verdict.advice


@pytest.mark.parametrize(
    ("command", "settings", "expected_advice"),
    [
        ("train", TrainSettings(), "Train for longer"),
        ("train", TrainSettings(witnesses="paper"), "a lower --push"),
        ("audit", AuditSettings(), "together with another model"),
        ("audit", AuditSettings(witnesses="paper"), "a lower --push"),
        ("score", TrainSettings(witnesses="paper"), "together with another model"),
    ],
)
def test_no_admissible_witness_advises_by_witness_mode(command, settings, expected_advice):
    verdict = create_verdict("no_admissible_witness", command, settings=settings)
    assert expected_advice in verdict.advice


def test_divergence_precedes_explanation_and_names_last_usable_checkpoint():
    candidates = [*map(create_candidate, "AB"), CandidateResult.from_failure("C", "not finite", "")]
    verdict = create_verdict("clear_winner", candidates=candidates, divergence="a loss was NaN")
    assert verdict.explanation.startswith(
        "Training diverged and was ended: a loss was NaN. The last good checkpoint, B, is kept. "
        "Use A."
    )
    assert verdict.advice.startswith("Look at the outputs")
    assert "lower --lr" in verdict.advice


def test_divergence_replaces_advice_without_best_candidate():
    candidates = [CandidateResult.from_failure("A", "constant", "")]
    verdict = create_verdict("no_admissible_candidate", candidates=candidates, divergence="NaN")
    assert "is kept" not in verdict.explanation
    assert verdict.advice.startswith("Since training diverged")


def test_poor_samples_names_low_metrics_and_confused_classes():
    candidates = [create_generator(precision=0.8, recall=0.25)]
    verdict = create_verdict("poor_samples", "train", candidates, CLASS_SETTINGS, subjects=["cat"])
    assert "only 25% of the real images (recall), and what it draws for cat" in verdict.explanation
    assert "precision" not in verdict.explanation


@pytest.mark.parametrize(
    ("settings", "estimate", "expected"),
    [
        (NOISE_SETTINGS, None, "no estimate and no bound"),
        (CLASS_SETTINGS, None, "hardly differ"),
        (CLASS_SETTINGS, 0.1, "each class's mean image"),
    ],
)
def test_generator_verdict_explains_bound(settings, estimate, expected):
    candidates = [create_generator(estimate=estimate)]
    verdict = create_verdict("lowest_frechet_distance", "train", candidates, settings)
    assert expected in verdict.explanation


def test_unmeasured_generator_verdict_omits_class_means():
    candidates = [CandidateResult.from_failure("G", "not finite", "")]
    verdict = create_verdict("no_admissible_candidate", "train", candidates, CLASS_SETTINGS)
    assert verdict.explanation == "G is not finite."


@pytest.mark.parametrize(
    ("reason", "tied_names", "is_requested"),
    [
        ("clear_winner", "A", False),
        ("equivalent_ties", "AB", True),
        ("conflicting_witness", "A", True),
        ("no_admissible_witness", "", True),
    ],
)
def test_advice_names_inputs_to_label_unless_choice_is_settled(reason, tied_names, is_requested):
    fields = {"tied_candidates": [*tied_names], "inputs_to_label": [*"wxyz"]}
    advice = create_verdict(reason, "audit", **fields).advice
    assert ("true outputs of w, x and y, and pass them as --truth" in advice) == is_requested

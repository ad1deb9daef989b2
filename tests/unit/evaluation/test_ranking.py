from dataclasses import dataclass, replace

import pytest
import torch
from helpers.models import INPUTS, MODEL_OUTPUTS, TRUE_OUTPUTS, compute_true_error

from ganbound.estimate.references import REFERENCE_TYPES
from ganbound.estimate.scores import FIT_SCORES, PEER_SCORES, FitScore
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.ranking import MeasuredWitness, PaperEstimate, rank_candidates
from ganbound.evaluation.run_estimator import RunEstimator
from ganbound.schemas.rows import CandidateResult

OUTPUTS = MODEL_OUTPUTS | {
    "true": TRUE_OUTPUTS,
    "slightly dim": 0.9 * TRUE_OUTPUTS,
    # The task's tones are symmetric about 0.5, so these fit the target set as the true ones do.
    "inverted": 1 - TRUE_OUTPUTS,
    "copy": INPUTS,
}


@dataclass(frozen=True)
class MeanToneReference:
    """Predicts the target set's mean tone everywhere."""

    tone: torch.Tensor

    @classmethod
    def fit(cls, sets):
        return cls(sets.target.thumbnail.mean())

    def predict_outputs(self, images, tokens):
        return [self.tone.expand_as(image) for image in images]


@pytest.fixture(scope="module")
def measurements(evaluation, measure_outputs):
    return {name: measure_outputs(evaluation, name, outputs) for name, outputs in OUTPUTS.items()}


@pytest.fixture(scope="module")
def rank_by_name(evaluation, measurements):
    """`rank_candidates`, for keys of OUTPUTS. `push` applies to every witness."""

    def rank_by_name(*names, witnesses=(), push=None, baselines=(), **options):
        return rank_candidates(
            evaluation,
            [measurements[name] for name in names],
            witnesses=[MeasuredWitness(measurements[name], 100, push) for name in witnesses],
            baselines=[measurements[name] for name in baselines],
            **options,
        )

    return rank_by_name


def compute_distance(first_name, second_name):
    return float(abs(OUTPUTS[first_name] - OUTPUTS[second_name]).mean())


def test_registered_reference_is_ranked_reported_and_stored(
    create_evaluation, measure_outputs, pixel_encoder, monkeypatch, tmp_path
):
    monkeypatch.setitem(REFERENCE_TYPES, "mean_tone", MeanToneReference)
    evaluation = create_evaluation()
    selection = rank_candidates(evaluation, [measure_outputs(evaluation, "true", TRUE_OUTPUTS)])
    fitted = evaluation.run_estimator
    reference = fitted.estimator.references["mean_tone"]
    expected_distance = abs(TRUE_OUTPUTS - float(reference.tone)).mean()
    assert selection.top_candidate.scores["mean_tone"] == pytest.approx(expected_distance, rel=0.02)
    assert {w.name: w.flaw for w in selection.witnesses}["mean_tone"] == "constant"
    fitted.write_file(path := tmp_path / "estimator.safetensors")
    restored = RunEstimator.from_file(path, fitted.preprocessor, pixel_encoder)
    assert restored.estimator.references["mean_tone"] == reference


def test_registered_scores_appear_in_ranking(rank_by_name, monkeypatch):
    def compute_brightness(comparison):
        return torch.stack([images.pixels.float().mean() for images in comparison.images])

    monkeypatch.setitem(FIT_SCORES, "brightness", FitScore(compute_brightness))
    monkeypatch.setitem(PEER_SCORES, "weight", lambda comparison, weights: 1 - weights)
    good, dim = rank_by_name("good", "dim").candidates
    for candidate in (good, dim):
        expected = OUTPUTS[candidate.name].mean()
        assert candidate.scores["brightness"] == pytest.approx(expected, rel=0.01)
    assert good.scores["weight"] < dim.scores["weight"]


def test_witness_votes_but_is_never_selected(rank_by_name):
    alone, selection = (
        rank_by_name("slightly dim"),
        rank_by_name("slightly dim", witnesses=["true"]),
    )
    assert (selection.status, selection.best) == ("ok", "slightly dim")
    assert ([c.rank for c in selection.candidates], selection.tied_candidates) == (
        [1],
        ["slightly dim"],
    )
    assert (alone.witness_weight, selection.witness_weight > 0.9) == (0, True)
    distance = compute_distance("slightly dim", "true")
    consensus_distances = [s.top_candidate.scores["consensus"] for s in (alone, selection)]
    assert consensus_distances[1] - consensus_distances[0] == pytest.approx(distance, rel=0.15)
    witness = selection.witnesses[-1]
    assert (witness.name, witness.steps, witness.usable) == ("true", 100, True)
    assert witness.distance == pytest.approx(distance, rel=0.02)


def test_admissible_witness_is_not_selected_in_absence_of_admissible_candidate(rank_by_name):
    selection = rank_by_name("dark", witnesses=["true"])
    assert (selection.status, selection.best) == ("no_admissible_candidate", None)
    assert selection.top_candidate.name == "dark"


@pytest.mark.parametrize("push", [None, 1.0])
def test_bound_covers_distance_to_admissible_witness(rank_by_name, push):
    distance = compute_distance("good", "inverted")
    assert rank_by_name("good").top_candidate.bound < distance
    assert rank_by_name("good", witnesses=["inverted"], push=push).top_candidate.bound > distance


def test_inadmissible_witness_does_not_raise_bound(rank_by_name):
    selection = rank_by_name("good", witnesses=["dark"])
    assert not selection.witnesses[-1].admissible
    assert selection.top_candidate.bound < compute_distance("good", "dark")


def test_pushed_witness_neither_votes_nor_conflicts(rank_by_name):
    selection = rank_by_name("good", witnesses=["inverted"], push=2.0)
    assert (selection.status, selection.witness_weight) == ("ok", 0)
    assert selection.witnesses[-1].push == 2
    expected_estimate = rank_by_name("good").top_candidate.estimate
    assert selection.top_candidate.estimate == pytest.approx(expected_estimate)


def test_inverted_witness_as_only_admissible_one_is_named(rank_by_name):
    selection = rank_by_name("good", witnesses=["dark", "inverted"])
    assert (selection.reason, selection.subjects) == ("conflicting_witness", ["inverted"])
    assert selection.status == "ambiguous"


def test_different_witness_with_equal_fit_makes_selection_ambiguous(rank_by_name):
    selection = rank_by_name("good", witnesses=["true", "inverted"])
    assert (selection.reason, selection.subjects) == ("conflicting_witness", ["inverted"])
    assert (selection.status, selection.best) == ("ambiguous", "good")


def test_unselectable_candidate_votes_and_ranks_after_selectable_ones(rank_by_name):
    unrestricted = rank_by_name("good", "slightly dim")
    selection = rank_by_name("good", "slightly dim", unselectable=["good"])
    assert (unrestricted.best, selection.best) == ("good", "slightly dim")
    assert selection.tied_candidates == ["slightly dim"]
    for actual, expected in zip(selection.candidates, unrestricted.candidates, strict=True):
        assert actual.estimate == expected.estimate
        assert actual.consensus_weight == expected.consensus_weight
    assert rank_by_name("good", unselectable=["good"]).reason == "no_admissible_candidate"


def test_baseline_gets_estimate_and_affects_no_candidate(rank_by_name):
    selection = rank_by_name("good", "dim", baselines=["copy"])
    [baseline] = selection.baselines
    assert (baseline.rank, baseline.consensus_weight) == (None, 0)
    assert 0.5 < baseline.estimate / compute_true_error(INPUTS) < 2
    expected_estimates = [c.estimate for c in rank_by_name("good", "dim").candidates]
    assert [c.estimate for c in selection.candidates] == pytest.approx(expected_estimates)


def test_unmeasured_candidate_ranks_last_without_estimate(evaluation, measurements):
    broken = MeasuredCandidate(CandidateResult.from_failure("broken", "broken", ""))
    selection = rank_candidates(evaluation, [broken, measurements["copy"], measurements["good"]])
    assert [c.rank for c in selection.candidates] == [3, 2, 1]
    assert selection.candidates[0].estimate is None
    assert rank_candidates(evaluation, [broken]).reason == "no_admissible_candidate"


def test_paper_estimates_replace_estimates_and_bounds(rank_by_name):
    paper_estimates = {
        "good": PaperEstimate(distance=0.3, bound=0.3),
        "slightly dim": PaperEstimate(distance=0.2, bound=0.2),
        "true": PaperEstimate(distance=0.1, bound=None),
        "dark": PaperEstimate(distance=0.05, bound=0.05),
    }
    selection = rank_by_name(*paper_estimates, paper_estimates=paper_estimates)
    # The witness of "true" is inadmissible, and so is the candidate "dark".
    assert (selection.best, selection.paper_argmin) == ("slightly dim", "dark")
    assert selection.witness_weight == 1
    for candidate, expected in zip(selection.candidates, paper_estimates.values(), strict=True):
        assert (candidate.estimate, candidate.bound) == pytest.approx(
            (expected.distance, expected.bound)
        )
        assert (candidate.estimate_lower, candidate.estimate_upper) == (None, None)


def test_paper_estimate_without_bound_gives_no_admissible_witness(rank_by_name):
    selection = rank_by_name(
        "good", paper_estimates={"good": PaperEstimate(distance=0.1, bound=None)}
    )
    assert (selection.reason, selection.paper_argmin) == ("no_admissible_witness", "good")


@pytest.mark.parametrize(
    ("loss", "is_witness_usable", "expected"),
    [("l1", True, (0.2, 0.2)), ("l2", True, (0.04, 0.12)), ("l1", False, (0.2, None))],
)
def test_paper_estimate_applies_triangle_factor_of_loss(loss, is_witness_usable, expected):
    outputs = torch.zeros(4, 1, 2, 2)
    estimate = PaperEstimate.from_outputs(outputs, outputs + 0.2, is_witness_usable, loss)
    assert (estimate.distance, estimate.bound) == pytest.approx(expected)


@pytest.mark.parametrize(("expected_error", "expected_ratio"), [(0.001, 1.5), (0.3, 1)])
def test_expected_error_of_witness_limits_estimate(
    evaluation, measurements, expected_error, expected_ratio
):
    witness = MeasuredWitness(measurements["true"], 100, expected_error=expected_error)
    top = rank_candidates(evaluation, [measurements["true"]], witnesses=[witness]).top_candidate
    assert top.estimate == pytest.approx(expected_ratio * expected_error, rel=0.01)


def test_redrawing_task_takes_error_level_from_nearest_patch(evaluation, measurements):
    fitted = evaluation.run_estimator
    target = replace(fitted.estimator.target, is_redrawing=torch.tensor(True))
    fitted = replace(fitted, estimator=replace(fitted.estimator, target=target))
    restored, redrawn = (
        rank_candidates(each, [measurements["true"]]).top_candidate
        for each in (evaluation, replace(evaluation, run_estimator=fitted))
    )
    assert restored.estimate < 0.7 * restored.scores["nearest_patch"] < redrawn.estimate


def test_estimator_without_stored_task_kind_loads_as_restoration(evaluation):
    estimator = evaluation.run_estimator.estimator
    state = estimator.state_dict()
    del state["target/is_redrawing"]
    restored = type(estimator).from_state_dict(state, estimator.encoder, estimator.loss)
    assert not restored.target.is_redrawing


def test_expected_error_of_inadmissible_witness_is_ignored(evaluation, measurements):
    estimates = [
        rank_candidates(
            evaluation,
            [measurements["true"]],
            witnesses=[MeasuredWitness(measurements["dark"], 100, expected_error=error)],
        ).top_candidate.estimate
        for error in (None, 0.5)
    ]
    assert estimates[0] == estimates[1]

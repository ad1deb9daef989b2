import numpy as np
import pytest

from ganbound.schemas.rows import CandidateResult
from ganbound.validation.agreement import compute_candidate_agreement, get_sample_size_notes

GROUPS = [str(index) for index in range(8)]


def create_candidates(rows):
    """Return candidates ranked in the order of `rows`, and their constant true errors by name."""
    candidates = [
        CandidateResult(
            **{"flaw": None} | fields,
            name=name,
            rank=rank,
            estimate=0.1 * rank,
            bound=0.2 * rank,
            discrepancy=0.1,
            admissible=True,
        )
        for rank, (name, _, fields) in enumerate(rows, 1)
    ]
    return candidates, {name: np.full(len(GROUPS), error) for name, error, _ in rows}


def test_candidate_agreement_represents_series_by_best_ranked_checkpoint():
    candidates, errors = create_candidates(
        [
            ("run/2", 0.3, {"series": "run", "step": 2}),
            ("model", 0.1, {}),
            ("run/1", 0.2, {"series": "run", "step": 1}),
            ("blank", 0.01, {"flaw": "constant"}),
        ]
    )
    checkpoints, configurations = compute_candidate_agreement(candidates, errors, GROUPS)
    assert (checkpoints.of, checkpoints.members) == ("run", ["run/2", "run/1"])
    assert checkpoints.regret.value == pytest.approx(0.5)
    assert (configurations.over, configurations.members) == ("configurations", ["run/2", "model"])
    assert configurations.regret.value == pytest.approx(2)
    assert configurations.coverage.value == 0.5
    assert (configurations.pearson.value, configurations.p_value) == (None, None)


def test_candidate_agreement_omits_bound_statistics_without_bounds():
    candidates, errors = create_candidates([("a", 0.1, {}), ("b", 0.2, {}), ("c", 0.3, {})])
    candidates = [candidate.replace_fields(bound=None) for candidate in candidates]
    [agreement] = compute_candidate_agreement(candidates, errors, GROUPS)
    assert agreement.pearson.value == pytest.approx(1)
    assert (agreement.coverage.value, agreement.regret.value) == (None, None)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [("ab", "a correlation"), ("abcd", "too few for intervals."), ("aabbcc", "3 directories")],
)
def test_get_sample_size_notes_names_missing_statistics(groups, expected):
    [note] = get_sample_size_notes(list(groups))
    assert expected in note

import pytest
from helpers.reports import create_candidate, create_run_result

from ganbound.report.alternatives import find_alternatives
from ganbound.report.summary_text import format_title, list_answers


def create_epochs(**last_fields):
    return [
        create_candidate("first", rank=2, kid=1.0, estimate=0.12, series="run"),
        create_candidate("middle", rank=1, kid=2.0, estimate=0.1, series="run"),
        create_candidate("last", rank=3, series="run", **{"kid": 3.0} | last_fields),
    ]


@pytest.mark.parametrize(
    ("command", "last_kid", "expected"),
    [
        ("audit", 3.0, {"first": ["lowest KID"], "last": ["last epoch"]}),
        ("train", 0.5, {"last": ["lowest KID", "last checkpoint"]}),
        # The last epoch is a copy of the best one.
        ("audit", 2.0, {"first": ["lowest KID"]}),
    ],
)
def test_alternatives_are_choices_that_differ_from_best(command, last_kid, expected):
    alternatives = find_alternatives(create_epochs(kid=last_kid), command)
    assert {candidate.name: criteria for candidate, criteria in alternatives} == expected


def test_unrelated_models_have_no_last_epoch():
    candidates = [create_candidate(f"m{rank}", rank=rank, kid=rank) for rank in (1, 2)]
    assert find_alternatives(candidates, "audit") == []


def test_answers_give_ties_strengths_and_other_criteria():
    first, middle, last = create_epochs(flaw="constant")
    first.scores, middle.scores = {"texture": 1, "consensus": 2, "mismatch": 2}, {"texture": 2}
    middle.scores |= {"consensus": 1, "mismatch": 1}
    result = create_run_result([first, middle, last], tied_candidates=["middle", "first"])
    answers = list_answers(result)
    assert (format_title(result), answers["Ties"]) == ("Use middle", "first.")
    assert answers["Why it won"] == (
        "Of 2 admissible checkpoints, it is 1st in agreement with the others' outputs and 1st in "
        "faithfulness to the input. At worst it is 2nd in fine texture. The estimated error of the "
        "next, first, is 20% higher."
    )
    assert "no true pair" in answers["How sure"]
    assert answers["Other criteria"] == (
        "Choosing the lowest KID gives first instead, which ranks 2nd and ties. "
        "Choosing the last checkpoint gives last instead, which is constant."
    )


def test_answers_count_pairs_and_name_inputs_to_label():
    candidates = create_epochs()
    for candidate, error, rank in zip(candidates, (0.3, 0.2, 0.4), (1, 2, 3), strict=True):
        candidate.pair_error, candidate.label_free_rank = error, rank
    fields = {"labeled_inputs": ["a.png"], "inputs_to_label": [f"{n}.png" for n in "bcde"]}
    result = create_run_result(candidates, status="ambiguous", **fields)
    answers = list_answers(result)
    assert format_title(result) == "The choice is in doubt: middle ranks first"
    assert "0.200, which is 1st of 3. Without pairs it ranks 2nd." in answers["Why it won"]
    assert answers["How sure"].endswith("used 1 true pair.")
    assert "b.png, c.png and d.png" in answers["What next"]


def test_result_without_best_has_only_advice():
    fields = {"status": "no_admissible_candidate", "best": None, "advice": "Train longer."}
    assert list_answers(create_run_result(create_epochs(), **fields)) == {
        "What next": "Train longer."
    }

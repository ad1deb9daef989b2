import pytest
from helpers.models import INPUTS, SOURCE, TARGET, TRUE_OUTPUTS


@pytest.mark.parametrize(
    ("outputs", "flaw"),
    [
        pytest.param(TRUE_OUTPUTS, None, id="true"),
        pytest.param(TARGET[[0] * len(INPUTS)], "constant", id="repeated"),
        pytest.param(INPUTS, "a copy of its input", id="copy"),
    ],
)
def test_inspect_candidate_reports_flaw_and_usability(evaluation, measure_outputs, outputs, flaw):
    result = measure_outputs(evaluation, "model", outputs).result
    assert (result.flaw, result.usable) == (flaw, flaw is None)


def test_inspect_candidate_reports_unrelated_outputs(create_evaluation, measure_outputs):
    # The mean mismatch is reliable from about 24 pairs, and INPUTS has fewer.
    result = measure_outputs(create_evaluation(inputs=SOURCE), "model", TARGET).result
    assert (result.admissible, result.flaw) == (True, "unrelated to its input")

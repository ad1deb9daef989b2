from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from ganbound.report.validation_text import describe_conclusion
from ganbound.validation.paired_comparison import compare_candidates

BASE_ERRORS = np.array([0.1, 0.3, 0.2, 0.15, 0.25, 0.2])
NOISE = np.array([1, -1, 0.5, -0.5, 0, 0])
GROUPS = [*"abcdef"]


def test_interval_equals_paired_t_interval():
    other = BASE_ERRORS + 0.02 + 0.01 * NOISE
    comparison = compare_candidates({"B": other, "A": BASE_ERRORS}, GROUPS)
    [row] = comparison.others
    expected = np.array(stats.ttest_rel(other, BASE_ERRORS).confidence_interval()) / 0.2
    assert (comparison.lowest, row.name, row.worse_pairs) == ("A", "B", 6)
    assert (row.excess.low, row.excess.high) == pytest.approx(expected)


def test_copies_within_groups_do_not_narrow_interval():
    errors = {"A": BASE_ERRORS, "B": BASE_ERRORS + 0.02 + 0.01 * NOISE}
    repeated = {name: np.tile(values, 5) for name, values in errors.items()}
    expected = compare_candidates(errors, GROUPS).others[0].excess.low
    assert compare_candidates(repeated, GROUPS * 5).others[0].excess.low == pytest.approx(expected)


@pytest.mark.parametrize(
    ("differences", "selected", "color", "ending"),
    [
        (0.1 + 0.01 * NOISE, "A", "green", "show that A is best"),
        (0.1 + 0.01 * NOISE, None, "green", "show that A is best"),
        (0.1 + 0.01 * NOISE[:3], "B", "red", "show that A is better than the selected B"),
        (0.1 + 0.2 * NOISE, "B", "yellow", "are inconclusive between A and B"),
        (0.1 + 0 * NOISE[:2], "B", "yellow", "are inconclusive between A and B"),
        (0 * NOISE, "B", "green", "show that A and B are within 2% of each other"),
    ],
)
def test_conclusion_names_better_candidate_or_is_inconclusive(differences, selected, color, ending):
    base = BASE_ERRORS[: len(differences)]
    comparison = compare_candidates({"A": base, "B": base + differences}, GROUPS[: len(base)])
    result = SimpleNamespace(comparison=comparison, best=selected, contradictions=[])
    assert describe_conclusion(result)[:2] == (f"The true pairs {ending}", color)

import pytest
from helpers.reports import create_candidate, create_run_result

from ganbound.report.formatting import (
    describe_selection_state,
    format_error,
    format_estimate_interval,
    format_metric,
    format_names,
    get_masked_errors,
    sort_by_rank,
)
from ganbound.schemas.results import AuditResult, ErrorUnits
from ganbound.schemas.rows import ImageEstimateCurves, MaskedErrors


@pytest.mark.parametrize(
    ("value", "expected"),
    [(None, "–"), (0.1, "0.100"), (12.345, "12.3"), (12345.6, "12346"), (2e7, "2.00e+07")],
)
def test_format_metric_gives_three_digits_or_integer(value, expected):
    assert format_metric(value) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [("a", "a"), ("ab", "a and b"), ("abcd", "a, b, c and d"), ("abcdef", "a, b, c and 3 more")],
)
def test_format_names_abbreviates_long_list(names, expected):
    assert format_names(list(names)) == expected


@pytest.mark.parametrize(
    ("name", "factor", "expected"),
    [("levels", 255, "0.300 (76.5 levels)"), ("HU", 4000, "0.300 (1,200 HU)"), ("x", 1, "0.300")],
)
def test_format_error_appends_file_units(name, factor, expected):
    units = ErrorUnits(name=name, factor=factor)
    result = create_run_result([create_candidate("a", rank=1)], units=units)
    assert format_error(0.3, result) == expected


def test_format_estimate_interval_requires_limits():
    candidate = create_candidate("a", estimate_lower=0.0476, estimate_upper=0.21)
    assert format_estimate_interval(candidate) == "0.048–0.21"
    assert format_estimate_interval(create_candidate("a")) == "–"


def test_get_masked_errors_omits_missing_values():
    in_mask = MaskedErrors(pixels=9, estimate=0.3, bound=None)
    result = create_run_result([create_candidate("a", rank=1)], in_mask=in_mask)
    assert get_masked_errors(result) == {"Estimate in mask": 0.3}


def test_describe_selection_state_distinguishes_rows():
    candidates = [
        *(create_candidate(name, rank=rank) for rank, name in enumerate("abc", 1)),
        create_candidate("d", rank=4, admissible=False),
        create_candidate("e", rank=5, flaw="constant"),
    ]
    # A candidate may have the name of a baseline.
    baselines = [create_candidate("a")]
    audit_fields = {
        "compared_on": 8,
        "logs": {},
        "curves": ImageEstimateCurves(),
        "baselines": baselines,
    }
    result = create_run_result(candidates, AuditResult, tied_candidates=["a", "b"], **audit_fields)
    states = [describe_selection_state(c, result) for c in result.candidates + result.baselines]
    assert states == ["best", "tied", "", "not admissible", "constant", "baseline"]


def test_sort_by_rank_puts_unranked_last():
    candidates = [create_candidate(str(rank), rank=rank) for rank in (None, 2, 1)]
    assert [candidate.rank for candidate in sort_by_rank(candidates)] == [1, 2, None]

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ganbound.schemas.search_space import is_in_space, parse_space, sample_configurations


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 30), st.booleans())
def test_sample_configurations_stays_in_space_and_covers_it(seed, count_per_method, is_log):
    space = parse_space(
        {
            "lr": {"low": 1.2345e-4, "high": 1.2346e-2, "log": is_log},
            "depth": {"low": 1, "high": 3, "log": is_log},
            "method": ["backgan", "discogan", "distancegan"],
        }
    )
    samples = sample_configurations(space, 3 * count_per_method, random.Random(seed))
    assert all(is_in_space(space, s) and isinstance(s["depth"], int) for s in samples)
    assert sum(s["method"] == "discogan" for s in samples) == count_per_method
    if count_per_method > 4:
        assert {s["depth"] for s in samples} == {1, 2, 3}
        assert (sorted(s["lr"] for s in samples)[count_per_method] < 1e-3) == is_log


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"dept": [1]}, "Did you mean 'depth'"),
        ({"size": [32, 64]}, "cannot vary 'size'"),
        ({"depth": []}, "0 values for depth"),
        ({"depth": [1.5]}, "Invalid search value depth=1.5"),
        ({"depth": [None]}, "Invalid search value depth=None"),
        ({"lr": {"low": 0, "high": 1}}, "Invalid search value lr=0"),
        ({"lr": {"low": 1, "high": math.inf}}, "Invalid search value lr=inf"),
        ({"lr": {"low": 0.1, "high": 0.01}}, "is empty"),
        ({"lr": {"min": 0.01, "max": 0.1}}, "expected the keys low and high"),
        ({"lr": (0.01, 0.1)}, "a range or two choices"),
        ({"method": {"low": "backgan", "high": "discogan"}}, "cannot have a range"),
        ([1, 2], "must be a table"),
    ],
)
def test_parse_space_rejects_invalid_table(table, message):
    with pytest.raises(ValueError, match=message):
        parse_space(table)

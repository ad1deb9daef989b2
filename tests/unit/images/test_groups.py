from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from ganbound.images.groups import FOLD_COUNT, assign_folds, get_fold

NAMES = st.lists(st.from_regex(r"([pq]/){0,2}[0-9]{1,2}", fullmatch=True), min_size=2, unique=True)


@settings(derandomize=True, max_examples=50)
@given(NAMES)
def test_assign_folds_keeps_minority_groups_together_and_uses_multiple_folds(names):
    folds, folds_by_group = assign_folds(names), defaultdict(set)
    for name in names:
        folds_by_group[name.rpartition("/")[0]].add(get_fold(name, folds))
    for group, group_folds in folds_by_group.items():
        is_majority = 2 * sum(name.rpartition("/")[0] == group for name in names) > len(names)
        assert is_majority or len(group_folds) == 1
    assert len(set().union(*folds_by_group.values()) - {FOLD_COUNT}) > 1
    assert get_fold("new/image", folds) == FOLD_COUNT

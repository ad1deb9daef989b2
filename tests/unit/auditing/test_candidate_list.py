from ganbound.auditing.candidate_list import find_common_names

NAMES = [str(index) for index in range(100)]


def test_find_common_names_intersects_lists_in_input_order():
    assert find_common_names(NAMES, [NAMES[:80][::-1], NAMES[10:]]) == NAMES[10:80]


def test_find_common_names_ignores_list_that_would_leave_too_few():
    assert find_common_names(NAMES, [NAMES, NAMES[:50], NAMES[45:90], []]) == NAMES[:50]

import pytest

from ganbound.evaluation.flags import flag_images, sort_for_review
from ganbound.schemas.rows import ImageResult

THRESHOLD = 1.0


def create_row(name, estimate, **fields):
    defaults = {"candidate": "", "bound": 1, "mismatch": 0, "distance": 0, "anomaly_score": 0}
    return ImageResult(image=name, estimate=estimate, **defaults | fields)


@pytest.fixture
def rows():
    return [
        create_row("sound", 0.1),
        create_row("checkerboard", 0.2, defects=["checkerboard"]),
        create_row("inaccurate", 0.5),
        create_row("spot", 0.1, anomaly_score=2),
        create_row("unrelated", 0.2, mismatch=0.95),
        create_row("blank", 0.3, defects=["blank"]),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["blank", "unrelated", "spot"]),
        ({"max_error": 0.4}, ["blank", "unrelated", "spot", "inaccurate"]),
        ({"flag_fraction": 0}, []),
        ({"flag_fraction": 0.3}, ["blank", "unrelated"]),
        ({"flag_fraction": 0.8}, ["blank", "unrelated", "spot", "inaccurate", "checkerboard"]),
        ({"flag_fraction": 0.1, "max_error": 0.4}, ["blank", "inaccurate"]),
    ],
)
def test_flag_images_selects_worst_first(rows, options, expected):
    flag_images(rows, THRESHOLD, **options)
    assert [row.image for row in sort_for_review(rows) if row.flagged] == expected


def test_flag_fraction_gives_exact_count():
    rows = [create_row(str(index), index / 100) for index in range(100)]
    flag_images(rows, THRESHOLD, flag_fraction=0.07)
    assert [row.flag_reasons for row in rows] == [[]] * 93 + [["flag_fraction"]] * 7

import pytest

from ganbound.schemas.aggregation import aggregate_groups, aggregate_masked_errors
from ganbound.schemas.rows import ImageResult, MaskedErrors


def create_image_result(name, estimate, **fields):
    return ImageResult(
        candidate="", image=name, estimate=estimate, bound=None, mismatch=0, distance=0, **fields
    )


def test_aggregate_groups_sorts_worst_first_and_skips_missing_values():
    estimates = {"a/1": 0.1, "a/2": None, "b/1": 0.2, "b/2": 0.4, "top": 0.2}
    groups = aggregate_groups([create_image_result(*item) for item in estimates.items()])
    assert [(g.group, g.images, g.worst_image) for g in groups] == [
        ("b", 2, "b/2"),
        (".", 1, "top"),
        ("a", 2, "a/1"),
    ]
    assert [group.estimate for group in groups] == pytest.approx([0.3, 0.2, 0.1])


def test_aggregate_groups_is_empty_for_single_group():
    assert aggregate_groups([create_image_result(name, 0.1) for name in ("a/1", "a/2")]) == []


def test_aggregate_masked_errors_weights_images_by_mask_area():
    masked_images = [
        create_image_result("", 0, in_mask=MaskedErrors(pixels=area, estimate=value, bound=None))
        for area, value in [(90, 0.1), (10, 0.6)]
    ]
    unmasked_image = create_image_result("", 0.9)
    errors = aggregate_masked_errors([*masked_images, unmasked_image])
    assert (errors.pixels, errors.estimate, errors.bound) == (100, pytest.approx(0.15), None)
    assert aggregate_masked_errors([unmasked_image]) is None

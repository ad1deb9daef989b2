import pytest
from helpers.reports import create_image_result

from ganbound.report.validation import select_example_images

pytestmark = pytest.mark.charts


def test_select_example_images_ends_with_largest_underestimate():
    errors_by_name = {
        "a": (0.3, 0.3),
        "b": (0.1, 0.1),
        "c": (0.5, 0.1),
        "d": (0.2, 0),
        "e": (0.4, 0.4),
    }
    images = [
        create_image_result(name, true_error=true_error, estimate=estimate)
        for name, (true_error, estimate) in errors_by_name.items()
    ]
    assert select_example_images(images) == ["b", "a", "c", "d"]


def test_select_example_images_names_single_image_once():
    assert select_example_images([create_image_result("a", true_error=0.1)]) == ["a"]

from types import SimpleNamespace

import numpy as np
import pytest
from helpers.reports import create_image_result

from ganbound.report.validation_text import describe_rejection
from ganbound.validation.rejection import compute_rejection_curve

ERRORS = np.linspace(0.1, 0.5, 30)


def compute_curve(estimates, errors):
    images = [
        create_image_result(str(index), estimate=estimate, true_error=error)
        for index, (estimate, error) in enumerate(zip(estimates, errors, strict=True))
    ]
    return compute_rejection_curve(images, [image.image for image in images])


def test_curve_has_mean_error_of_kept_images():
    curve = compute_curve([1, 2, 3, 4, 5], [0.2, 0.1, 0.3, 0.5, 0.4])
    assert curve.discarded_fractions == pytest.approx([0, 0.2, 0.4, 0.6, 0.8])
    assert curve.kept_errors == pytest.approx([0.3, 0.275, 0.2, 0.15, 0.2])
    assert curve.oracle_errors == pytest.approx([0.3, 0.25, 0.2, 0.15, 0.1])
    assert (curve.random_error, curve.worst_fifth_gain) == pytest.approx((0.3, 0.5))
    assert curve.gain.value == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("estimates", "ending"),
    [
        (ERRORS, "is better than chance"),
        (1 - ERRORS, "is worse than chance"),
        (0 * ERRORS, "is near chance"),
        (np.arange(30) % 2, "is near chance"),
    ],
)
def test_describe_rejection_compares_with_random_order(estimates, ending):
    result = SimpleNamespace(rejection=compute_curve(estimates, ERRORS))
    assert describe_rejection(result).headline.endswith(ending)


def test_curve_is_omitted_for_few_images_or_equal_errors():
    assert compute_curve(ERRORS[:4], ERRORS[:4]) is None
    assert compute_curve(ERRORS, 0 * ERRORS) is None

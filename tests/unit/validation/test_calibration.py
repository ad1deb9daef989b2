from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ganbound.errors import InputError
from ganbound.schemas.rows import ImageResult
from ganbound.schemas.validation_results import Calibration
from ganbound.validation.calibration import (
    InsufficientPairsError,
    apply_calibration,
    fit_calibration_factors,
    load_calibration,
)
from ganbound.validation.output_signature import compute_signature

CALIBRATION = Calibration(
    coverage=0.9,
    estimate_factor=0.5,
    bound_factor=2,
    pairs=20,
    groups=20,
    held_out_coverage=0.9,
    splits=200,
    fingerprint="current",
    candidate="first",
    as_outputs=False,
)
STORED_RUN = SimpleNamespace(
    directory=SimpleNamespace(path=Path("my run")),
    fingerprint="current",
    specs={"first": None, "second": None},
    finished_result=SimpleNamespace(scored="first"),
)


def create_image(estimate, **fields):
    defaults = {"candidate": "first", "image": "a", "bound": None, "mismatch": 0, "distance": 0}
    return ImageResult(**defaults | fields, estimate=estimate)


def fit_factors(pair_count, coverage=0.9, group_size=1):
    """The true errors are 1, 2, ... times the estimates."""
    images = [create_image(0.01, true_error=0.01 * (index + 1)) for index in range(pair_count)]
    groups = [str(index // group_size) for index in range(pair_count)]
    return fit_calibration_factors(images, groups, coverage)


def test_fit_calibration_factors_returns_median_and_conformal_quantile():
    factors = fit_factors(29)
    assert (factors.estimate_factor, factors.bound_factor) == pytest.approx((15, 27))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((19,), "20 or more"), ((50, 0.99), "99 or more"), ((25, 0.5, 5), "5 directories")],
)
def test_fit_calibration_factors_rejects_too_few_pairs_or_groups(arguments, message):
    with pytest.raises(InsufficientPairsError, match=message):
        fit_factors(*arguments)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (create_image(0.2, bound=0.6), (0.1, 0.4)),
        (create_image(0.8), (0.4, 1)),
        (create_image(0.2, bound=0.6, unfamiliar=True), (0.2, 0.6)),
        (create_image(None), (None, None)),
    ],
    ids=["scaled", "clamped", "unfamiliar", "no_estimate"],
)
def test_apply_calibration_sets_estimate_and_bound(image, expected):
    calibrated = apply_calibration(CALIBRATION, image)
    assert (calibrated.estimate, calibrated.bound) == expected


@pytest.mark.parametrize(
    ("candidate_name", "coverage", "options"),
    [("first", 0.9, ""), ("second", 0.95, " --checkpoint second --coverage 0.95")],
)
def test_load_calibration_rejects_format_1_with_renewal_command(candidate_name, coverage, options):
    fields = {"format": 1, "fingerprint": "old", "coverage": coverage}
    with pytest.raises(InputError, match="format 1") as error:
        load_calibration(CALIBRATION.model_copy(update=fields), STORED_RUN, candidate_name)
    command = f"ganbound validate 'my run' IMAGES TRUTH --out NEW_DIRECTORY{options}"
    assert str(error.value).endswith(command)


def test_load_calibration_accepts_new_outputs_only_if_calibrated_on_outputs():
    signatures = [compute_signature("a", "a", *np.zeros((2, 8, 8, 1), np.float32))]
    calibration = CALIBRATION.model_copy(update={"as_outputs": True, "signatures": signatures})
    assert load_calibration(calibration, STORED_RUN, None) == calibration
    for rejected, name in ((CALIBRATION, None), (calibration, "second")):
        with pytest.raises(InputError, match="no other model"):
            load_calibration(rejected, STORED_RUN, name)

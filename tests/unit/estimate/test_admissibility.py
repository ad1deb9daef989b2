import math

import pytest
import torch
from helpers.tensors import to_batch
from torch.nn import functional

from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.images.shapes import draw_pairs

TRUE_OUTPUTS, TARGETS = (to_batch(draw_pairs(64, seed)[1]) for seed in (0, 1))
MEDIAN_TARGET = TARGETS.median(0, keepdim=True).values


@pytest.fixture(scope="module")
def check():
    return AdmissibilityCheck.fit(TARGETS, threshold=0.6)


def test_discrepancy_is_zero_for_real_images_and_one_for_median_image(check):
    assert check.discrepancy(TRUE_OUTPUTS) < 0.05
    assert check.discrepancy(MEDIAN_TARGET) == pytest.approx(1)
    assert check.discrepancy(1 - TRUE_OUTPUTS) > 1


def test_discrepancy_grows_with_blur_at_any_contrast(check):
    blurred = [functional.avg_pool2d(TRUE_OUTPUTS, kernel_size, 1) for kernel_size in (1, 3, 7)]
    discrepancies = [check.discrepancy(images) for images in blurred]
    assert discrepancies[0] < discrepancies[1] < discrepancies[2]
    faint_check = AdmissibilityCheck.fit(TARGETS / 10, threshold=0.6)
    assert faint_check.discrepancy(blurred[1] / 10) == pytest.approx(discrepancies[1], abs=0.01)


@pytest.mark.parametrize(
    ("outputs", "flaw", "is_usable"),
    [
        pytest.param(TRUE_OUTPUTS, None, True, id="true"),
        pytest.param(1 - TRUE_OUTPUTS, None, False, id="inverted"),
        pytest.param(TRUE_OUTPUTS * math.nan, "not finite", False, id="nan"),
        pytest.param(TARGETS[:1].expand_as(TRUE_OUTPUTS), "constant", False, id="repeated"),
    ],
)
def test_check_outputs_reports_flaw_and_usability(check, outputs, flaw, is_usable):
    admissibility = check.check_outputs(outputs)
    assert (admissibility.flaw, admissibility.is_usable) == (flaw, is_usable)


def test_compute_blandness_responds_to_contrast_and_not_to_edge_density(check):
    dense = TRUE_OUTPUTS.minimum(TRUE_OUTPUTS.roll(1, 0)).minimum(TRUE_OUTPUTS.roll(2, 0))
    faint = torch.lerp(dense, MEDIAN_TARGET, 0.4)
    assert check.compute_blandness(dense, discrepancy=0) == pytest.approx(1, abs=0.1)
    assert check.compute_blandness(faint, discrepancy=0) > 1.25

import cv2
import numpy as np
import pytest
import torch
from helpers.faults import add_checkerboard, hide_inputs

from ganbound.estimate.defects import DEFECT_CHECKS, InspectedOutput, TargetColors, find_defects
from ganbound.estimate.estimator import sample_scored_pixels
from ganbound.images.conversion import to_tensor

SIZE = 96


def draw_warm_photo(seed):
    rng = np.random.default_rng(seed)
    shading = cv2.resize(rng.uniform(0.2, 0.9, (6, 6)), (SIZE, SIZE))[..., None]
    noise = rng.normal(0, 0.004, (SIZE, SIZE, 3))
    return (shading * [1, 0.8, 0.6] + noise).clip(0, 1).astype(np.float32)


def sample_photo(image):
    return sample_scored_pixels(to_tensor(image)).float()


TRUTH = draw_warm_photo(0)
INPUT = (TRUTH * 0.4 * 255).round() / 255
TARGET = TargetColors.fit(torch.stack([sample_photo(draw_warm_photo(s)) for s in range(1, 12)]))
SEAM = 0.06 * (np.arange(SIZE) >= 32)[:, None].astype(np.float32)
OUTPUT_BY_DEFECT = {
    "blank": np.full_like(TRUTH, 0.5),
    "checkerboard": add_checkerboard(TRUTH, 0.02),
    "tile seams": TRUTH + SEAM,
    "false colour": TRUTH * np.float32([1, 0.3, 0.9]),
    "swapped channels": TRUTH[..., ::-1].copy(),
    "hidden copy": hide_inputs(TRUTH, INPUT),
}


def find_output_defects(output, image=INPUT, reference=TRUTH, removed_color=0, target=TARGET):
    planes = (to_tensor(x).numpy() for x in (image, output))
    references = dict.fromkeys(("linear_filter", "nearest_patch"), sample_photo(reference))
    return find_defects(
        InspectedOutput(*planes, sample_photo(output), references, removed_color, target)
    )


def test_true_output_has_no_defect():
    assert find_output_defects(TRUTH) == {}


@pytest.mark.parametrize("defect", DEFECT_CHECKS)
def test_defect_is_named_alone(defect):
    assert [*find_output_defects(OUTPUT_BY_DEFECT[defect])] == [defect]


def test_checkerboard_amplitude_is_in_pixel_units():
    amplitude = find_output_defects(OUTPUT_BY_DEFECT["checkerboard"])["checkerboard"]
    assert amplitude == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize("defect", ["blank", "checkerboard", "tile seams", "false colour"])
def test_what_input_shows_is_no_defect(defect):
    output = OUTPUT_BY_DEFECT[defect]
    assert find_output_defects(output, 0.8 * output, reference=output) == {}


def test_line_that_input_has_over_half_its_width_is_no_seam():
    image = INPUT + SEAM * (np.arange(SIZE) < SIZE // 2)[:, None, None].astype(np.float32)
    assert find_output_defects(TRUTH + SEAM, image) == {}


@pytest.mark.parametrize(("removed_color", "expected"), [(0.01, []), (0.1, ["false colour"])])
def test_color_is_false_for_gray_target(removed_color, expected):
    gray = TRUTH[..., :1].copy()
    target = TargetColors.fit(sample_photo(gray)[None])
    assert [*find_output_defects(gray, INPUT, gray, removed_color, target)] == expected


@pytest.mark.parametrize("shape", [(1, 1), (15, 96), (49, 17)])
def test_small_output_has_no_pattern(shape):
    window = slice(shape[0]), slice(shape[1])
    assert find_output_defects(TRUTH[window], INPUT[window], TRUTH[window]) == {}

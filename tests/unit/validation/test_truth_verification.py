import cv2
import numpy as np
import pytest
from helpers.models import darken_images, draw_photos

from ganbound import InputError, Progress
from ganbound.images.sources import open_source
from ganbound.validation.truth_verification import verify_true_outputs

TRUTH = draw_photos(12, seed=1)
INPUTS = open_source(darken_images(TRUTH), "input")
FIRST, SECOND = INPUTS.names[:2]


def open_truth(images):
    source = open_source([*images], "true")
    return source.select_images(dict(zip(INPUTS.names, source.names, strict=False)))


def verify_images(images):
    return verify_true_outputs(INPUTS, open_truth(images), Progress())


@pytest.mark.parametrize("images", [TRUTH, 1 - TRUTH, TRUTH[:1], TRUTH[:, ::2, ::2], 0 * TRUTH])
def test_aligned_true_outputs_get_no_note(images):
    assert verify_images(images).list_notes(excludes_faults=True) == []


@pytest.mark.parametrize(
    ("image", "fault"),
    [
        (TRUTH[7], "shows the input 000007"),
        (TRUTH[0, :, ::-1], "is mirrored left to right"),
        (np.rot90(TRUTH[0]), "is rotated by 90 degrees"),
        (np.roll(TRUTH[0], (-2, 4), (0, 1)), "is shifted by x=+4, y=-2 px"),
        (cv2.resize(TRUTH[0, 7:41, 7:41], (48, 48)), "is cropped or padded, unlike its input"),
    ],
)
def test_single_faulty_true_output_is_named(image, fault):
    assert verify_images([image]).faults == {FIRST: fault}


def test_repeated_true_output_excludes_only_the_copy():
    verification = verify_images(TRUTH[[1, 1, 2]])
    assert verification.faults == {FIRST: f"repeats the true output of {SECOND}"}
    assert f"{FIRST} = {SECOND}" in verification.list_notes(excludes_faults=True)[1]
    assert verification.exclude_faults(INPUTS, open_truth(TRUTH[:3])).names == INPUTS.names[1:3]


def test_true_outputs_of_unknown_inputs_are_named():
    unrelated = draw_photos(8, seed=9)
    assert verify_images([unrelated[0], *TRUTH[1:4]]).faults == {FIRST: "is unrelated to its input"}
    assert verify_images(unrelated[:1]).weak_names == [FIRST]
    with pytest.raises(InputError, match=r"000000 is unrelated.*--keep-suspect-truth"):
        verify_images(unrelated).exclude_faults(INPUTS, open_truth(unrelated))

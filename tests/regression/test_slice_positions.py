"""Slices are paired by their position in the patient."""

import nibabel
import numpy as np
import pytest
from helpers.dicom import create_dicom_items
from helpers.saving import SAGITTAL_ORIENTATION, save_dicom, save_nifti

from ganbound import InputError
from ganbound.images.matching import match_paired_images
from ganbound.images.sources import open_source

HEIGHTS = [0, 3, 6, 9]
AXIAL = [1, 0, 0, 0, 1, 0]


def create_slices(heights):
    """Return slices whose values are their `heights`."""
    return np.stack([np.full((8, 12), height, np.int16) for height in heights])


def save_frames(directory, heights, orientation=AXIAL, spacing=1):
    shared_groups = create_dicom_items(
        PixelMeasuresSequence=create_dicom_items(PixelSpacing=[spacing] * 2),
        PlaneOrientationSequence=create_dicom_items(ImageOrientationPatient=orientation),
    )
    positions = [create_dicom_items(ImagePositionPatient=[0, 0, height]) for height in heights]
    frame_groups = [create_dicom_items(PlanePositionSequence=items)[0] for items in positions]
    save_dicom(
        directory / "v.dcm",
        create_slices(heights),
        "CT",
        SharedFunctionalGroupsSequence=shared_groups,
        PerFrameFunctionalGroupsSequence=frame_groups,
    )
    return directory


def save_series(directory, heights, orientation=AXIAL, spacing=1):
    for index, (height, pixels) in enumerate(zip(heights, create_slices(heights), strict=True)):
        save_dicom(
            directory / f"{index}.dcm",
            pixels,
            "CT",
            SeriesInstanceUID="1.2",
            ImagePositionPatient=[0, 0, height],
            ImageOrientationPatient=orientation,
            PixelSpacing=[spacing] * 2,
        )
    return directory


def save_centered_nifti(directory, spacing, side):
    affine = np.diag([spacing, spacing, 3, 1.0])
    affine[:2, 3] = -spacing * (side - 1) / 2
    directory.mkdir()
    nibabel.save(nibabel.Nifti1Image(np.zeros((side, side, 3), "i2"), affine), directory / "v.nii")
    return directory


def read_paired_heights(input_path, paired_path):
    """Return the value of the slice that is paired with each input."""
    inputs, paired_images = open_source(input_path, "input"), open_source(paired_path, "true")
    selected = paired_images.select_images(match_paired_images(inputs, paired_images, "truth"))
    return [selected.read_image(index)[0, 0, 0] for index in range(len(selected.names))]


@pytest.mark.parametrize("save", [save_frames, save_series])
@pytest.mark.parametrize("heights", [HEIGHTS, HEIGHTS[::-1], [6, 0, 9, 3], [-3, *HEIGHTS, 12]])
def test_match_paired_images_ignores_slice_order(save, heights, tmp_path):
    inputs = save(tmp_path / "a", HEIGHTS)
    assert read_paired_heights(inputs, save(tmp_path / "b", heights)) == HEIGHTS


@pytest.mark.parametrize("save", [save_frames, save_series])
@pytest.mark.parametrize(
    "options",
    [
        {"heights": [height + 500 for height in HEIGHTS]},
        {"heights": HEIGHTS, "spacing": 2},
        {"heights": HEIGHTS, "orientation": [-1, 0, 0, 0, 1, 0]},
        {"heights": HEIGHTS, "orientation": [1, 0, 0, 0, 0, -1]},
    ],
)
def test_match_paired_images_rejects_other_geometry(save, options, tmp_path):
    with pytest.raises(InputError, match="mm from its input"):
        read_paired_heights(save(tmp_path / "a", HEIGHTS), save(tmp_path / "b", **options))


@pytest.mark.parametrize("save", [save_frames, save_series])
def test_match_paired_images_keeps_order_of_time_points(save, tmp_path):
    inputs, truth = (open_source(save(tmp_path / name, [0, 0, 3, 3]), name) for name in "ab")
    assert [*match_paired_images(inputs, truth, "truth").values()] == inputs.names


def test_match_paired_images_skips_position_of_missing_file(tmp_path):
    inputs = save_series(tmp_path / "a", HEIGHTS)
    assert read_paired_heights(inputs, save_series(tmp_path / "b", [0, 6, 9])) == [0, 6, 9]


def test_match_paired_images_compares_field_of_view_at_any_resolution(tmp_path):
    inputs = save_centered_nifti(tmp_path / "a", 1, 32)
    assert len(read_paired_heights(inputs, save_centered_nifti(tmp_path / "b", 2, 16))) == 3
    with pytest.raises(InputError, match="mm from its input"):
        read_paired_heights(inputs, save_centered_nifti(tmp_path / "c", 2, 32))


def test_match_paired_images_pairs_dicom_with_nifti(tmp_path):
    image = nibabel.Nifti1Image(create_slices(HEIGHTS).T, np.diag([-1, -1, 3, 1]))
    nibabel.save(image.as_reoriented(np.array(SAGITTAL_ORIENTATION)), tmp_path / "v.nii")
    inputs = save_frames(tmp_path / "a", HEIGHTS[::-1])
    assert read_paired_heights(inputs, tmp_path / "v.nii") == HEIGHTS[::-1]
    with pytest.raises(InputError, match="mm from its input"):
        read_paired_heights(inputs, save_nifti(tmp_path / "v.nii", create_slices(HEIGHTS)))

import sys

import nibabel
import numpy as np
import pytest
from helpers.saving import SAGITTAL_ORIENTATION, save_nifti

from ganbound.errors import InputError
from ganbound.formats.nifti import NiftiStack
from ganbound.formats.stack import OutputMetadata

SLICES = np.arange(4 * 6 * 8, dtype=np.int16).reshape(4, 6, 8)


def test_nifti_stack_slices_thick_sagittal_scan_in_acquisition_plane(tmp_path):
    image = nibabel.Nifti1Image(np.zeros((5, 20, 30), np.int16), np.diag([4, 1, 1, 1]))
    nibabel.save(image, tmp_path / "a.nii")
    assert NiftiStack(tmp_path / "a.nii").decode_slices().shape == (5, 30, 20, 1)


def test_encode_slices_restores_stored_orientation(tmp_path):
    input_path = save_nifti(tmp_path / "a.nii.gz", SLICES, SAGITTAL_ORIENTATION)
    content = NiftiStack(input_path).encode_slices(-SLICES[..., None], OutputMetadata("", 0, 1, ""))
    (output_path := tmp_path / "b.nii.gz").write_bytes(content)
    input_image, output_image = nibabel.load(input_path), nibabel.load(output_path)
    np.testing.assert_array_equal(output_image.affine, input_image.affine)
    np.testing.assert_array_equal(output_image.get_fdata(), -input_image.get_fdata())


def test_nifti_stack_names_install_command_without_nibabel(tmp_path, monkeypatch):
    path = save_nifti(tmp_path / "a.nii.gz", SLICES)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(InputError, match=r'a\.nii\.gz requires .* pip install ".\[medical\]"'):
        NiftiStack(path)

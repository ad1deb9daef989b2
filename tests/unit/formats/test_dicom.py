import io

import numpy as np
import pydicom
import pytest
from helpers.saving import save_dicom

from ganbound.errors import InputError
from ganbound.formats.dicom import DicomStack
from ganbound.formats.stack import OutputMetadata

CT_METADATA = OutputMetadata("HU", -1000, 1000, "token")


@pytest.fixture
def mri_stack(tmp_path):
    pixels = np.zeros((6, 8), np.uint16)
    return DicomStack(save_dicom(tmp_path / "a.dcm", pixels, "MR", PatientID="p", EchoTime=5))


def test_encode_slices_labels_output_as_synthetic_and_omits_scan_tags(mri_stack):
    content = mri_stack.encode_slices(np.zeros((1, 6, 8, 1), np.int16), CT_METADATA)
    dataset = pydicom.dcmread(io.BytesIO(content))
    assert (dataset.Modality, dataset.PatientID, dataset.ImageType[0]) == ("CT", "p", "DERIVED")
    assert "Not for diagnosis" in dataset.SeriesDescription
    assert "EchoTime" not in dataset


def test_encode_slices_quantizes_floats_to_16_bits(mri_stack, tmp_path):
    slices = np.linspace(-1000, 1000, 48, dtype=np.float32).reshape(1, 6, 8, 1)
    (path := tmp_path / "output.dcm").write_bytes(mri_stack.encode_slices(slices, CT_METADATA))
    np.testing.assert_allclose(DicomStack(path).decode_slices(), slices, atol=0.02)


def test_encode_slices_rejects_two_channels(mri_stack):
    with pytest.raises(InputError, match=r"DICOM cannot store .* 2 channels of float32"):
        mri_stack.encode_slices(np.zeros((1, 6, 8, 2), np.float32), CT_METADATA)

import torch
from helpers.candidates import create_generator

from ganbound.candidates.legacy_weights import read_legacy_weights


def test_read_legacy_weights_preserves_dtypes_and_strides(tmp_path):
    matrix = torch.arange(12.0).view(3, 4)
    expected = create_generator(norm="batch").state_dict() | {
        "view": matrix[1:].T,
        "half": matrix.half(),
        "parameter": torch.nn.Parameter(matrix),
    }
    torch.save(expected, tmp_path / "g.pth", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_legacy_weights(tmp_path / "g.pth"), expected, atol=0, rtol=0)

import zipfile

import pytest

from ganbound.candidates import limits
from ganbound.errors import CandidateError


def test_check_model_size_counts_uncompressed_bytes(tmp_path, monkeypatch):
    path = tmp_path / "g.pth"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/0", bytes(10**6))
    limits.check_model_size(path)
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 10**5)
    assert path.stat().st_size < 10**5
    with pytest.raises(CandidateError, match="exceeds the limit"):
        limits.check_model_size(path)

"""The size limit for model files."""

import zipfile
from contextlib import suppress
from pathlib import Path

from ganbound.errors import CandidateError

MAX_MODEL_BYTES = 4 * 2**30


def check_model_size(path: Path) -> None:
    """Raise CandidateError if the file, or its uncompressed content, exceeds MAX_MODEL_BYTES."""
    byte_count = 0
    with suppress(OSError, zipfile.BadZipFile):  # Loading the file reports the cause.
        byte_count = path.stat().st_size
        # PyTorch files are ZIP archives, which may expand to far more than their size on disk.
        with zipfile.ZipFile(path) as archive:
            byte_count = max(byte_count, sum(member.file_size for member in archive.infolist()))
    if byte_count > MAX_MODEL_BYTES:
        raise CandidateError(
            f"{path} contains {byte_count / 2**30:,.1f} GiB, which exceeds the limit of "
            f"{MAX_MODEL_BYTES // 2**30} GiB for a model. Pass a directory of its outputs."
        )

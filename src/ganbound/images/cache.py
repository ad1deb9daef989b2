"""The disk cache of decoded image sets, which persists between runs.

It holds copies of the images, so it is used only if GANBOUND_CACHE names a directory.
An entry is one file: the pixel data, the metadata, and the metadata's length in bytes.
"""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkstemp
from typing import IO, Self

import cv2

from ganbound import formats
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import ImageSource
from ganbound.options import to_path
from ganbound.storage.files import compute_digest

MAX_CACHE_BYTES = 4 * 2**30

_ENTRY_SUFFIX = ".ganbound-set"
_LENGTH_FIELD_BYTES = 8
_MAX_UNUSED_SECONDS = 14 * 24 * 3600
# File timestamps are coarse, so a newer file could change again without a new timestamp.
_MIN_FILE_AGE_SECONDS = 2


@dataclass(frozen=True)
class CacheEntry:
    """The cache file for one image set at given settings. The file need not exist."""

    path: Path

    @classmethod
    def from_source(cls, source: ImageSource, settings: ImageSettings, role: str) -> Self | None:
        """Return the entry for `source`, or None if the cache is off or `source` is uncacheable.

        The key covers the image files, `settings` and the code that decodes the files.
        """
        cache_location = os.environ.get("GANBOUND_CACHE") or "off"
        if cache_location == "off" or not source.files or not source.path:
            return None
        directory = to_path(cache_location).resolve()
        try:
            stats = [*map(os.stat, source.files)]
        except OSError:
            return None
        last_change_time = max(max(stat.st_mtime, stat.st_ctime) for stat in stats)
        if time.time() - last_change_time < _MIN_FILE_AGE_SECONDS:
            return None
        if directory.is_relative_to(source.path.resolve()):
            return None
        packages = [Path(__file__).parent, Path(formats.__file__).parent]
        stats += [file.stat() for package in packages for file in sorted(package.glob("*.py"))]
        signatures = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]
        preprocessing = settings.size, settings.fit, settings.is_mri(role), cv2.__version__
        key = compute_digest([source.location, source.names, signatures, preprocessing])
        return cls(directory / (key + _ENTRY_SUFFIX))

    def open_file(self) -> tuple[IO[bytes], bytes]:
        """Return the open file, which the caller closes, and the metadata.

        Raises:
            OSError: The entry is missing or truncated.
        """
        os.utime(self.path)  # Eviction uses the modification time as the time of last use.
        file = self.path.open("rb")
        try:
            file.seek(-_LENGTH_FIELD_BYTES, os.SEEK_END)
            # The modulus keeps a corrupt length from overflowing the seek offset.
            metadata_length = int.from_bytes(file.read()) % MAX_CACHE_BYTES
            file.seek(-_LENGTH_FIELD_BYTES - metadata_length, os.SEEK_END)
            return file, file.read(metadata_length)
        except OSError:
            file.close()
            raise

    def write_file(self, chunks: Iterable[memoryview], byte_count: int, metadata: bytes) -> None:
        """Atomically store the pixel data `chunks`, of `byte_count` bytes in total, and `metadata`.

        Nothing is stored if disk space or permission is lacking.
        """
        directory = self.path.parent
        with suppress(OSError):
            directory.mkdir(0o700, parents=True, exist_ok=True)
            # A run's two sets must neither evict each other nor use the space for its checkpoints.
            if byte_count > min(MAX_CACHE_BYTES / 2, shutil.disk_usage(directory).free / 10):
                return
            _evict_entries(directory, byte_count + len(metadata))
            # mkstemp makes the file readable by its owner only.
            descriptor, temporary_path = mkstemp(_ENTRY_SUFFIX, dir=directory)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.writelines(chunks)
                    file.write(metadata + len(metadata).to_bytes(_LENGTH_FIELD_BYTES))
                    file.flush()
                    os.fsync(descriptor)
                Path(temporary_path).replace(self.path)
            finally:
                Path(temporary_path).unlink(missing_ok=True)


def _evict_entries(directory: Path, required_bytes: int) -> None:
    """Delete expired entries, and the least recently used ones until `required_bytes` fit."""
    entries = [(path.stat(), path) for path in directory.glob(f"*{_ENTRY_SUFFIX}")]
    total_bytes = required_bytes
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total_bytes += stat.st_size
        if total_bytes > MAX_CACHE_BYTES or time.time() - stat.st_mtime > _MAX_UNUSED_SECONDS:
            path.unlink(missing_ok=True)

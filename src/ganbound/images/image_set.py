"""A training set, decoded once and stored at the networks' working resolution."""

import math
import threading
import time
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from torch import Tensor

from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.formats.stack import Units
from ganbound.images.cache import CacheEntry
from ganbound.images.domain import Domain
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import ImageSource, reduce_grayscale
from ganbound.images.statistics import ImageStatistics, compute_checksum, infer_domain
from ganbound.images.volumes import Volume
from ganbound.progress import Progress
from ganbound.storage.files import compute_digest

MIN_IMAGE_COUNT = 8
MAX_MEMORY_BYTES = 256 * 2**20

# A set that decodes faster than this is not written to the disk cache.
_MIN_DECODE_SECONDS = 0.05
_CHUNK_BYTES = 2**22


class _ImageLocation(NamedTuple):
    """The byte offset and array format of one image in the pixel buffer."""

    offset: int
    shape: tuple[int, int, int]
    dtype: str


class _CacheMetadata(BaseModel):
    locations: list[_ImageLocation]
    domain: Domain
    checksums: list[int]


class ImageSetLayout(NamedTuple):
    """The picklable metadata that is required to read an `ImageSet`'s pixel buffer."""

    size: int
    domain: Domain
    names: list[str]
    locations: list[_ImageLocation]


class ImageSet:
    """The readable images of `source` at their working resolution. Use it as a context manager.

    Args:
        source: The images to decode. Unreadable ones are skipped and listed in `file_counts`.
        settings: Determine the working resolution and whether the set is MRI.
        progress: Receives progress updates, and a message for each skipped image.
        role: "source" or "target", for `settings.mri`.
        max_memory_bytes: A larger pixel buffer is stored in a temporary file. The file has no
            directory entry, so it cannot outlive the process.

    Raises:
        InputError: Fewer than MIN_IMAGE_COUNT images are readable, or they are inconsistent.
    """

    def __init__(
        self,
        source: ImageSource,
        settings: ImageSettings,
        progress: Progress,
        role: str = "source",
        max_memory_bytes: int = MAX_MEMORY_BYTES,
    ) -> None:
        self.source, self.label = source, source.label
        self.size = settings.size
        self.names: list[str] = []
        self.checksums: list[int] = []
        self._settings, self._role, self._is_mri = settings, role, settings.is_mri(role)
        self._locations: list[_ImageLocation] = []
        self._file_lock = threading.Lock()
        self._cache_writer: threading.Thread | None = None
        reader = ImageReader(source, progress)
        cache_entry = CacheEntry.from_source(source, settings, role)
        if not (cache_entry and self._load_from_cache(cache_entry)):
            start_time = time.monotonic()
            self._pixel_file: IO[bytes] = SpooledTemporaryFile(max_memory_bytes)  # noqa: SIM115
            try:
                self._decode_images(reader)
            except BaseException:
                self._pixel_file.close()
                raise
            is_slow = time.monotonic() - start_time > _MIN_DECODE_SECONDS
            # A skipped file may be readable in the next run, so an incomplete set is not cached.
            if cache_entry and is_slow and not reader.file_counts.skipped:
                self._cache_writer = threading.Thread(
                    target=self._save_to_cache, args=[cache_entry]
                )
                self._cache_writer.start()
        self.file_counts = reader.file_counts
        self._report_interpretation(progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._cache_writer:
            self._cache_writer.join()
        self._pixel_file.close()

    def __len__(self) -> int:
        return len(self._locations)

    @property
    def fingerprint(self) -> str:
        """A digest of the decoded images, in order."""
        return compute_digest(self.checksums)

    @property
    def layout(self) -> ImageSetLayout:
        return ImageSetLayout(self.size, self.domain, self.names, self._locations)

    def to_memmap(self) -> NDArray[np.uint8]:
        """Move the pixel buffer to disk and map it, for a `MemoryMappedImageSet`."""
        with self._file_lock:
            self._pixel_file.fileno()  # Forces a spooled file to roll over to disk.
            self._pixel_file.flush()
            return np.memmap(self._pixel_file, mode="r")

    def sample_crops(
        self, indices: Iterable[int], rng: np.random.Generator, crop_size: int = 0
    ) -> Tensor:
        """Return one random square crop of each image in `indices`.

        The result is (N, C, S, S) in 0..1, in channels-last memory format. S is `crop_size`, or
        `size` if that is 0.
        """
        crops = [self.read_region(i, *self._sample_window(i, rng, crop_size)) for i in indices]
        return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)

    def read_window(self, index: int, top: int, left: int, height: int, width: int) -> Tensor:
        """Return a window (1, C, height, width) of image `index`, in 0..1."""
        pixels = self.read_region(index, slice(top, top + height), slice(left, left + width))
        return torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)

    def read_region(self, index: int, rows: slice, columns: slice) -> Pixels:
        """Return a region (H, W, C) of image `index`, in 0..1. `rows` must have both bounds."""
        offset, (_, width, channel_count), dtype = self._locations[index]
        row_bytes = width * channel_count * np.dtype(dtype).itemsize
        row_count = rows.stop - rows.start
        buffer = self._read_bytes(offset + rows.start * row_bytes, row_count * row_bytes)
        pixels = buffer.view(dtype).reshape(-1, width, channel_count)
        return self.domain.to_unit_range(pixels[:, columns])

    def _sample_window(
        self, index: int, rng: np.random.Generator, crop_size: int
    ) -> tuple[slice, slice]:
        crop_size = crop_size or self.size
        shape = self._locations[index].shape
        top, left = (int(rng.integers(length - crop_size + 1)) for length in shape[:2])
        return slice(top, top + crop_size), slice(left, left + crop_size)

    def _read_bytes(self, offset: int, byte_count: int) -> Pixels:
        with self._file_lock:
            self._pixel_file.seek(offset)
            return np.frombuffer(self._pixel_file.read(byte_count), np.uint8)

    def _report_interpretation(self, progress: Progress) -> None:
        """Report the defaults that the files do not confirm, with the option that changes each."""
        if self.source.note:
            progress.say(f"{self.label}: {self.source.note}")
        stacks = [volume for volume in self.source.collect_volumes() if volume.has_unlabeled_pages]
        if stacks and "pages" not in self._settings.model_fields_set:
            progress.say(
                f"The {sum(map(len, stacks))} pages of {len(stacks)} TIFF files in {self.label} "
                "are read as separate slices. If each file is one image, pass --pages channels."
            )
        if self._role == "target" and self.domain.units == "MRI" and self._is_mri is None:
            progress.say(
                f"{self.label} is MRI, so a wrong gain of an output volume is not counted as "
                "error. To count it, pass --mri source or --mri neither."
            )

    def _load_from_cache(self, entry: CacheEntry) -> bool:
        """Return whether `entry` was loaded, which fails if it is missing or corrupt."""
        try:
            self._pixel_file, metadata_json = entry.open_file()
        except OSError:
            return False
        try:
            metadata = _CacheMetadata.model_validate_json(metadata_json)
        except ValidationError:
            self._pixel_file.close()
            return False
        self.names, self._locations = self.source.names, metadata.locations
        self.domain, self.checksums = metadata.domain, metadata.checksums
        return True

    def _save_to_cache(self, entry: CacheEntry) -> None:
        last_offset, last_shape, last_dtype = self._locations[-1]
        byte_count = last_offset + math.prod(last_shape) * np.dtype(last_dtype).itemsize
        offsets = range(0, byte_count, _CHUNK_BYTES)
        chunks = (self._read_bytes(offset, _CHUNK_BYTES).data for offset in offsets)
        metadata = _CacheMetadata(
            locations=self._locations, domain=self.domain, checksums=self.checksums
        )
        entry.write_file(chunks, byte_count, metadata.model_dump_json().encode())

    def _decode_images(self, reader: ImageReader) -> None:
        """Fill the pixel buffer, and set `names`, `checksums` and `domain`."""
        statistics_by_name, offset = {}, 0
        results = reader.map_images(f"Reading {self.label}", self._preprocess_image)
        for name, (pixels, statistics, checksum) in results:
            statistics_by_name[name] = statistics
            self.checksums.append(checksum)
            self._locations.append(_ImageLocation(offset, pixels.shape, pixels.dtype.str))
            offset += self._pixel_file.write(pixels.data)
            if len(self) == 1 and offset * len(self.source.names) > MAX_MEMORY_BYTES:
                self._pixel_file.fileno()  # Roll over now: a later rollover copies the buffer.
        self.names = [*statistics_by_name]
        if len(self) < MIN_IMAGE_COUNT:
            raise InputError(
                f"Too few images in {self.label}: {len(self)} can be read, and training requires "
                f"at least {MIN_IMAGE_COUNT}. Add images; 100 or more are recommended."
                f"{reader.first_skip_message}"
            )
        self.domain = infer_domain(statistics_by_name, self.label)

    def _preprocess_image(self, index: int) -> tuple[Pixels, ImageStatistics, int]:
        """Return image `index` at the working resolution, with its statistics and checksum."""
        stored_pixels, volume = self.source.read_stored_image(index), self.source.get_volume(index)
        pixels = reduce_grayscale(stored_pixels)
        units = self._resolve_units(self.source.names[index], volume)
        values = volume.normalize_slice(pixels) if volume and units == "MRI" else pixels
        working_shape = self._settings.get_working_shape(*pixels.shape[:2])
        resized = np.ascontiguousarray(resize_pixels(values, *working_shape))
        statistics = ImageStatistics.from_image(stored_pixels, resized, volume, units)
        return resized, statistics, compute_checksum(pixels)

    def _resolve_units(self, name: str, volume: Volume | None) -> Units:
        """Return the units of the image `name`. The `mri` setting overrides detection."""
        if self._is_mri and volume is None:
            raise InputError(
                f"{name} in {self.label} is not part of a volume, but mri={self._settings.mri!r} "
                "normalizes it per volume. Use NIfTI, DICOM or multi-page TIFF files, "
                "or omit --mri."
            )
        if self._is_mri:
            return "MRI"
        units = volume.units if volume else ""
        # Normalization removes errors of scale from outputs, so the target's units are not guessed.
        is_guessed_mri = volume and units == "MRI" and not volume.has_declared_units
        if is_guessed_mri and self._is_mri is None and self._role == "target":
            raise InputError(
                f"{name} in {self.label} may be MRI, whose gain is ignored, or have physical "
                "units, as PET, a parameter map and CT shifted to start at 0 do. Specify which "
                "sets are MRI: --mri both, neither, source or target."
            )
        return "" if units == "MRI" and self._is_mri is False else units

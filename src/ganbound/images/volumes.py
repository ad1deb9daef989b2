"""Volumes, stored in one file or in a series of files, whose slices are read as images."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ganbound.formats.pixels import (
    MISSING_DATA_REASON,
    Pixels,
    UnreadableImageError,
    convert_decoder_errors,
)
from ganbound.formats.stack import (
    MIN_HU,
    NORMALIZED_MRI_MARKER,
    SYNTHETIC_MARKER,
    ImageStack,
    SliceGeometry,
    Units,
)
from ganbound.formats.tiff import TiffStack

# MRI normalization maps a volume's bright level to this value.
MRI_WHITE_LEVEL = 1000
MAX_DECODED_BYTES = 2**30

# The bright level is this percentile of the voxels above the mean.
_BRIGHT_PERCENTILE = 99.5
# A CT has at least this fraction of air, and almost no values between air and padding.
_AIR_HU_RANGE = (-1100, -900)
_MIN_AIR_FRACTION = 0.01
# Scanners pad the corners outside the field of view with -2000 or -3024, which is read as air.
_PADDING_THRESHOLD_HU = -1500
# Label maps, standardized values and PET uptake have a lower level or fewer distinct values.
_MIN_MRI_BRIGHT_LEVEL = 32
_MIN_MRI_DISTINCT_VALUES = 64
_MAX_SAMPLED_VOXELS = 2**20
# Resampling leaves MRI slightly below zero. As a fraction of the bright level.
_MAX_MRI_UNDERSHOOT = 0.1
# The volumes of an input, an output and a mask are read together with that of the true output.
_MIN_CACHED_STACKS = 3

# A compressed stack can only be decoded whole, so its slices, or the error message, are cached.
# Ordered from least to most recently used.
_decoded_stacks: WeakKeyDictionary[ImageStack, Pixels | str] = WeakKeyDictionary()
_decode_lock = threading.Lock()


class _VolumeStatistics(NamedTuple):
    min_value: float
    max_value: float
    # Per channel.
    bright_level: Pixels
    units: Units
    # Whether there are more negative values than MRI can have.
    is_signed: bool


class Volume:
    """The files of one scan. Its length is the slice count. Statistics are computed lazily."""

    def __init__(self) -> None:
        # File name -> (stack, slice names).
        self.files: dict[str, tuple[ImageStack, list[str]]] = {}
        self.stack_by_slice: dict[str, ImageStack] = {}
        self._statistics: _VolumeStatistics | None = None
        self._statistics_lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.stack_by_slice)

    def add_file(self, name: str, stack: ImageStack) -> dict[str, Callable[[], Pixels]]:
        """Add the file `name`, and return a loader for each of its slices, keyed by slice name.

        A single-slice file of a series keeps its name. Other slices are named "{name}/{index}",
        so that all slices of a volume are in one group.
        """
        if stack.series_uid is not None and stack.slice_count == 1:
            slice_names = [name]
        else:
            slice_names = [f"{name}/{index:05d}" for index in range(stack.slice_count)]
        self.files[name] = stack, slice_names
        self.stack_by_slice |= dict.fromkeys(slice_names, stack)
        return {
            slice_name: partial(self._load_slice, stack, index)
            for index, slice_name in enumerate(slice_names)
        }

    @property
    def has_physical_values(self) -> bool:
        """Whether the values are measurements, whose dtype does not determine their range."""
        return self._first_stack.has_physical_values

    @property
    def modality(self) -> str | None:
        return self._first_stack.modality

    @property
    def is_synthetic(self) -> bool:
        """Whether ganbound wrote the volume."""
        return self._first_stack.description.startswith((SYNTHETIC_MARKER, NORMALIZED_MRI_MARKER))

    @property
    def units(self) -> Units:
        """The units that the header declares or, if it declares none, that the values imply."""
        declared_units = self._first_stack.units
        return self._get_statistics().units if declared_units is None else declared_units

    @property
    def has_declared_units(self) -> bool:
        return self._first_stack.units is not None

    @property
    def has_unlabeled_pages(self) -> bool:
        """Whether the slices are TIFF pages that could also be the channels of one image."""
        return isinstance(self._first_stack, TiffStack) and self._first_stack.has_unlabeled_pages

    def get_slice_geometries(self) -> dict[str, SliceGeometry]:
        """Map the name of each slice whose position is recorded to that position."""
        return {
            name: geometry
            for stack, names in self.files.values()
            for index, name in enumerate(names)
            if (geometry := stack.get_slice_geometry(index))
        }

    def is_within_range(self, low: float, high: float) -> bool:
        statistics = self._get_statistics()
        return low <= statistics.min_value and statistics.max_value <= high

    def normalize_slice(self, pixels: Pixels) -> Pixels:
        """Remove the scanner's gain from the MRI slice `pixels` (H, W, C) of this volume.

        Return float32 in 0..MRI_WHITE_LEVEL.
        """
        is_marked_normalized = self._first_stack.description.startswith(NORMALIZED_MRI_MARKER)
        if is_marked_normalized and self.is_within_range(-1, MRI_WHITE_LEVEL + 1):
            return pixels.astype(np.float32)
        statistics = self._get_statistics()
        if statistics.is_signed:
            raise UnreadableImageError("MRI is expected, but the volume has many negative values")
        if len(self) == 1 and self.modality is None:
            raise UnreadableImageError(
                "the image is a single slice, and MRI is normalized per volume"
            )
        bright_level = statistics.bright_level
        if pixels.shape[2] != len(bright_level):
            bright_level = bright_level.mean()  # Grayscale that was stored as RGB.
        return (pixels / bright_level * np.float32(MRI_WHITE_LEVEL)).clip(0, MRI_WHITE_LEVEL)

    @property
    def _first_stack(self) -> ImageStack:
        return next(iter(self.files.values()))[0]

    def _load_slice(self, stack: ImageStack, index: int) -> Pixels:
        if index in stack.missing_slices:
            raise UnreadableImageError(MISSING_DATA_REASON)
        pixels = _decode_stack(stack)[index].copy()  # A view would keep the stack in memory.
        if pixels.min() < _PADDING_THRESHOLD_HU and self.units == "HU":
            pixels[pixels < _PADDING_THRESHOLD_HU] = MIN_HU
        return pixels

    def _get_statistics(self) -> _VolumeStatistics:
        with self._statistics_lock:
            if self._statistics is None:
                self._statistics = _compute_statistics(self._sample_voxels(), len(self))
            return self._statistics

    def _sample_voxels(self) -> Pixels:
        """Return a quarter of the voxels (N, C), omitting unreadable files."""
        samples = []
        for stack, _ in self.files.values():
            with suppress(UnreadableImageError):
                slices = _decode_stack(stack)
                samples.append(slices[:, ::2, ::2].reshape(-1, slices.shape[3]))
        return np.concatenate([s for s in samples if s.shape[1] == samples[0].shape[1]])


def _compute_statistics(voxels: Pixels, slice_count: int) -> _VolumeStatistics:
    """Measure `voxels` (N, C), and detect whether they are CT or MRI."""
    values = np.nan_to_num(voxels.astype(np.float32), copy=False, posinf=0, neginf=0)
    levels = (np.percentile(c[c >= min(c.mean(), c.max())], _BRIGHT_PERCENTILE) for c in values.T)
    bright_level = np.array([level if level > 0 else 1 for level in levels], np.float32)
    is_signed = bool(np.percentile(values, 0.1) < -_MAX_MRI_UNDERSHOOT * bright_level.max())
    bin_edges = [_PADDING_THRESHOLD_HU, *_AIR_HU_RANGE]
    below_air_fraction, air_fraction = np.histogram(values, bin_edges)[0] / values.size
    stride = 1 + len(values) // _MAX_SAMPLED_VOXELS
    units: Units = ""
    if air_fraction > _MIN_AIR_FRACTION + 2 * below_air_fraction:
        units = "HU"
    elif (
        slice_count > 1
        and voxels.dtype != np.uint8
        and bright_level.max() > _MIN_MRI_BRIGHT_LEVEL
        and not is_signed
        and len(np.unique(values[::stride])) > _MIN_MRI_DISTINCT_VALUES
    ):
        units = "MRI"
    min_value, max_value = float(values.min()), float(values.max())
    return _VolumeStatistics(min_value, max_value, bright_level, units, is_signed)


def _decode_stack(stack: ImageStack) -> Pixels:
    """Return the slices (S, H, W, C) of `stack`, from the cache if it has more than one."""
    if stack.slice_count == 1:
        with convert_decoder_errors():
            return stack.decode_slices()
    with _decode_lock:
        if (result := _decoded_stacks.pop(stack, None)) is None:
            _evict_stacks()
            try:
                with convert_decoder_errors():
                    result = stack.decode_slices()
            except UnreadableImageError as error:
                result = str(error)
        _decoded_stacks[stack] = result
    if isinstance(result, str):
        raise UnreadableImageError(result)
    return result


def _evict_stacks() -> None:
    """Evict the least recently used stacks beyond MAX_DECODED_BYTES."""
    total_bytes = 0
    for index, (stack, result) in enumerate(reversed([*_decoded_stacks.items()])):
        total_bytes += 0 if isinstance(result, str) else result.nbytes
        if total_bytes > MAX_DECODED_BYTES and index >= _MIN_CACHED_STACKS:
            del _decoded_stacks[stack]

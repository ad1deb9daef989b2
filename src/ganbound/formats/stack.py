"""The format-independent interface of a file that holds slices of a volume."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from ganbound.formats.pixels import Pixels, UnreadableImageError

# "HU": Hounsfield units. "MRI": unitless, normalized per volume. "": the files' own values.
Units = Literal["HU", "MRI", ""]

# The lowest value that a CT scanner records for air.
MIN_HU = -1024

# Written to the header of each translated volume.
SYNTHETIC_MARKER = "Synthetic, by ganbound"
# MRI that ganbound wrote is already normalized, and must not be normalized again.
NORMALIZED_MRI_MARKER = "Synthetic MRI, by ganbound"


class OutputMetadata(NamedTuple):
    """What the header of a translated volume records."""

    units: Units
    # The value range of the target domain.
    low: float
    high: float
    # Common to the files of one translated volume, and unique to it.
    series_token: str

    @property
    def marker(self) -> str:
        return NORMALIZED_MRI_MARKER if self.units == "MRI" else SYNTHETIC_MARKER


class SliceGeometry(NamedTuple):
    """The position of a slice in DICOM's patient coordinates (LPS), in millimeters."""

    # (4, 3): the outer top left, top right, bottom left and bottom right corners, as decoded.
    corners: Pixels
    # The height and width, in pixels.
    shape: tuple[int, int]
    # 0 if unknown.
    thickness: float

    @classmethod
    def from_grid(
        cls, origin: Pixels, steps: Pixels, shape: tuple[int, int], thickness: float
    ) -> Self:
        """Locate a slice by its first pixel's center (3,), and its row and column steps (2, 3)."""
        corner_indices = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * shape - 0.5
        return cls(origin + corner_indices @ steps, shape, thickness)

    @property
    def pixel_size(self) -> float:
        """The longer side of a pixel."""
        side_lengths = np.linalg.norm(self.corners[[2, 1]] - self.corners[0], axis=1)
        return float((side_lengths / self.shape).max())


class ImageStack(ABC):
    """A file with one or more slices. The constructor reads only the header."""

    # Whether values are measurements, whose range cannot be inferred from the stored dtype.
    has_physical_values: ClassVar[bool] = True
    slice_count: int
    # The file suffix for the result of `encode_slices`.
    output_suffix: str
    # Set if a volume can span several files of a directory.
    series_uid: str | None = None
    # Identifies the series if an anonymizer has given each file a different `series_uid`.
    fallback_series_key = ""
    # None if the units must be inferred from the values.
    units: Units | None = None
    modality: str | None = None
    description = ""
    # The indices of slices that the header declares, but whose data is absent.
    missing_slices: frozenset[int] = frozenset()

    def get_slice_geometry(self, index: int) -> SliceGeometry | None:
        """Return the position of slice `index`, or None if the file does not record it."""
        return None

    @abstractmethod
    def decode_slices(self) -> Pixels:
        """Return all slices, with shape (slice_count, H, W, C)."""

    @abstractmethod
    def encode_slices(self, slices: Pixels, metadata: OutputMetadata) -> bytes:
        """Encode `slices` (slice_count, H, W, C) with this file's format and geometry."""


def apply_rescale(stored_values: Pixels, slope: float, intercept: float) -> Pixels:
    """Return `stored_values * slope + intercept`: as int16 if that is exact, else as float32.

    The identity transform returns `stored_values` in their own dtype.
    """
    if (slope, intercept) == (1, 0):
        return stored_values
    values = stored_values.astype(np.float32)
    values *= slope
    values += intercept
    is_integral = stored_values.dtype.kind in "iu" and slope % 1 == intercept % 1 == 0
    return values.astype(np.int16) if is_integral and abs(values).max() < 2**15 else values


def fill_padding(values: Pixels, is_padding: Pixels, background: float | None) -> None:
    """Overwrite the declared padding in `values`, so that it does not extend their range.

    Padding within the range of the valid values is kept: some files declare a value, such as 0,
    that valid pixels have too.

    Args:
        values: Modified in place.
        is_padding: A boolean array with the shape of `values`.
        background: The value to write, or None for the lowest valid value.
    """
    valid_values = values[~is_padding]
    if background is None and not valid_values.size:
        raise UnreadableImageError("all pixels have the no-data value")
    fill_value = valid_values.min() if background is None else background
    bounds = [valid_values.min(), valid_values.max()] if valid_values.size else []
    is_in_range = (values >= min([fill_value, *bounds])) & (values <= max([fill_value, *bounds]))
    values[is_padding & ~is_in_range] = fill_value

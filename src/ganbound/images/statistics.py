"""Per-image statistics, and the domain that they imply for an image set."""

import math
import zlib
from collections.abc import Callable, Mapping
from statistics import mode
from typing import NamedTuple, Self

import cv2
import numpy as np

from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.formats.stack import Units
from ganbound.images.domain import Domain, infer_value_range
from ganbound.images.normalization import is_unit_scaled
from ganbound.images.volumes import MRI_WHITE_LEVEL, Volume

_MAX_OPENCV_CHANNELS = 4


class ImageStatistics(NamedTuple):
    dtype: str
    # Images with equal encodings can be normalized to one range. Appears in error messages.
    encoding: str
    units: Units
    modality: str | None
    min_value: float
    max_value: float
    # Per channel, at the working resolution.
    mean: tuple[float, ...]
    variance: tuple[float, ...]
    stored_channels: int

    @classmethod
    def from_image(
        cls, pixels: Pixels, resized: Pixels, volume: Volume | None, units: Units
    ) -> Self:
        """Measure an image (H, W, C), as decoded (`pixels`) and as preprocessed (`resized`)."""
        encoding = dtype = pixels.dtype.type.__name__
        if units == "MRI":
            encoding = "MRI"
        elif volume and volume.has_physical_values and dtype != "uint8":
            encoding = "scaled to 1" if is_unit_scaled(pixels, volume) else "in physical units"
        # Fast path: the range of a uint8 set does not depend on its values.
        low, high = (0, 255) if dtype == "uint8" else (float(pixels.min()), float(pixels.max()))
        mean, variance = [], []
        for start in range(0, resized.shape[2], _MAX_OPENCV_CHANNELS):
            means, deviations = cv2.meanStdDev(resized[..., start : start + _MAX_OPENCV_CHANNELS])
            mean += means.ravel().tolist()
            variance += [deviation**2 for deviation in deviations.ravel().tolist()]
        modality = volume.modality if volume else None
        return cls(
            dtype, encoding, units, modality, low, high, (*mean,), (*variance,), pixels.shape[2]
        )


def compute_checksum(pixels: Pixels) -> int:
    """Return the CRC-32 of the shape and values of `pixels`.

    Pass the image as decoded, since resizing may round differently on another machine.
    """
    return zlib.crc32(np.ascontiguousarray(pixels).data, zlib.crc32(str(pixels.shape).encode()))


def infer_domain(statistics_by_name: Mapping[str, ImageStatistics], label: str) -> Domain:
    """Return the domain of the image set that `label` identifies in error messages.

    Raises:
        InputError: The images are of mixed types, or all identical.
    """
    _check_consistency(statistics_by_name, label)
    images = list(statistics_by_name.values())
    if len({(image.mean, image.variance) for image in images}) == 1:
        raise InputError(f"All images in {label} are identical. Use images that differ.")
    min_value = min(image.min_value for image in images)
    max_value = max(image.max_value for image in images)
    dtypes, units = {image.dtype for image in images}, max(image.units for image in images)
    if len(dtypes) > 1 or (units, dtypes) == ("MRI", {"uint8"}):
        dtype = "float32" if "float32" in dtypes or max_value >= 2**15 else "int16"
    else:
        dtype = dtypes.pop()
    low, high = (
        (0, MRI_WHITE_LEVEL) if units == "MRI" else infer_value_range(dtype, min_value, max_value)
    )
    channel_count = max(len(image.mean) for image in images)
    means = np.empty((len(images), channel_count))
    for row, image in zip(means, images, strict=True):
        row[:] = image.mean  # Broadcasts the mean of a grayscale image.
    within_image_variance = np.mean([sum(image.variance) / len(image.variance) for image in images])
    return Domain(
        channels=channel_count,
        dtype=dtype,
        low=low,
        high=high,
        mean=tuple((means.mean(0) - low) / (high - low)),
        spread=math.sqrt(within_image_variance + means.var(0).mean()) / (high - low),
        units=units,
        stored_channels=mode(image.stored_channels for image in images),
    )


def _check_consistency(statistics_by_name: Mapping[str, ImageStatistics], label: str) -> None:
    def check_property(
        description: str, get_value: Callable[[ImageStatistics], str | None], remedy: str
    ) -> None:
        """Reject two distinct results of `get_value`. None is compatible with any value."""
        first_name_by_value: dict[str, str] = {}
        for name, statistics in statistics_by_name.items():
            if value := get_value(statistics):
                first_name_by_value.setdefault(value, name)
        if len(first_name_by_value) > 1:
            examples = [f"{name} is {value}" for value, name in first_name_by_value.items()]
            raise InputError(
                f"Mixed {description} in {label}: {' and '.join(examples[:2])}. {remedy}"
            )

    check_property(
        "channel counts",
        # Grayscale images are compatible with any channel count.
        lambda image: f"{len(image.mean)}-channel" if len(image.mean) > 1 else None,
        "Convert the images to one channel count.",
    )
    check_property("modalities", lambda image: image.modality, "Use one modality per set.")
    check_property(
        "scan types",
        lambda image: "detected as MRI" if image.units == "MRI" else "not MRI",
        "Use one scan type per set, or specify the MRI sets with --mri.",
    )
    check_property(
        "bit depths", lambda image: image.encoding, "Convert the images to one bit depth and scale."
    )

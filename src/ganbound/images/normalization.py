"""Normalize a new image to an existing domain, or report why it is incompatible."""

import numpy as np

from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.channels import convert_color_to_error, convert_pixel_channels
from ganbound.images.domain import Domain
from ganbound.images.sources import ImageSource
from ganbound.images.volumes import Volume

# Network outputs exceed their range slightly, and by a wide margin at a few pixels.
_RANGE_TOLERANCE = 0.25
_MAX_OUTLIER_FRACTION = 0.01
# A new image may exceed the training range by up to the width of that range.
_DOMAIN_RANGE_TOLERANCE = 1.0
# If the domain's range is wider than this, a volume entirely within -1..1 has been rescaled.
_MAX_UNIT_RANGE_WIDTH = 4
_FAT_HU = -100
_MAX_VALUE_BY_DTYPE = {"uint8": 255, "uint16": 65535}


def read_normalized_image(
    domain: Domain, images: ImageSource, index: int, is_output: bool = False
) -> Pixels:
    """Read image `index` of `images` and apply `normalize_image`."""
    return normalize_image(domain, images.read_image(index), images.get_volume(index), is_output)


def normalize_image(
    domain: Domain, pixels: Pixels, volume: Volume | None, is_output: bool = False
) -> Pixels:
    """Return `pixels` as float32 (H, W, domain.channels), with the domain's range mapped to 0..1.

    Args:
        domain: The value range and channel count to convert to.
        pixels: The decoded image (H, W, C), in its file's units.
        volume: The volume that the image is a slice of, if any.
        is_output: Whether a model produced the image. An output may have another bit depth than
            the domain, and may be RGB where the domain is grayscale.

    Raises:
        UnreadableImageError: The channel count or value range is incompatible with `domain`.
    """
    channel_count = pixels.shape[2]
    if is_output and (channel_count, domain.channels) == (3, 1):
        rgb_domain = domain.model_copy(update={"channels": 3})
        return convert_color_to_error(normalize_image(rgb_domain, pixels, volume, is_output))
    if channel_count not in (1, domain.channels):
        raise UnreadableImageError(
            f"the image has {channel_count} channels; expected {domain.channels}"
        )
    if volume and domain.units == "MRI":
        return domain.to_unit_range(volume.normalize_slice(pixels))
    has_wide_range = domain.high - domain.low > _MAX_UNIT_RANGE_WIDTH
    if volume and is_unit_scaled(pixels, volume) and has_wide_range:
        if not volume.is_within_range(-_RANGE_TOLERANCE, np.inf):
            raise _create_domain_error("the volume is scaled to the range -1 to 1", domain)
        return convert_pixel_channels(pixels.clip(0, 1), domain.channels)
    # Physical values mean the same whether a volume stores them as integers or as floats.
    has_physical_values = volume and volume.has_physical_values and pixels.dtype != np.uint8
    if domain.units != "MRI" and (pixels.dtype == domain.dtype or has_physical_values):
        return _normalize_in_domain_units(domain, pixels, volume)
    if pixels.dtype.kind == "f" and not is_out_of_range(pixels):
        return convert_pixel_channels(pixels.clip(0, 1), domain.channels)
    if domain.units == "MRI":
        # `translate` writes this form for an input that is not a volume.
        if is_output and pixels.dtype == domain.dtype and pixels.max() <= domain.high:
            return domain.to_unit_range(pixels)
        raise UnreadableImageError(
            "the image is not part of a volume, and MRI is normalized per volume"
        )
    # For 12-bit data in a 16-bit file, the equivalent of another depth's maximum is unknown.
    uses_full_range = _MAX_VALUE_BY_DTYPE.get(domain.dtype) == domain.high
    if is_output and uses_full_range and pixels.dtype.name in _MAX_VALUE_BY_DTYPE:
        max_value = np.float32(_MAX_VALUE_BY_DTYPE[pixels.dtype.name])
        return convert_pixel_channels(pixels / max_value, domain.channels)
    raise _create_range_error(pixels, domain)


def is_unit_scaled(pixels: Pixels, volume: Volume) -> bool:
    """Return whether `volume`, of which `pixels` is a slice, was rescaled to 0..1 or -1..1."""
    limit = 1 + _RANGE_TOLERANCE
    return pixels.dtype.kind == "f" and volume.is_within_range(-limit, limit)


def is_out_of_range(normalized: Pixels, tolerance: float = _RANGE_TOLERANCE) -> bool:
    """Return whether over 1% of `normalized` lies more than `tolerance` outside 0..1."""
    # Comparisons allocate no floating-point copy of a large image.
    outlier_count = np.count_nonzero(normalized < -tolerance)
    outlier_count += np.count_nonzero(normalized > 1 + tolerance)
    return bool(outlier_count > _MAX_OUTLIER_FRACTION * normalized.size)


def _normalize_in_domain_units(domain: Domain, pixels: Pixels, volume: Volume | None) -> Pixels:
    """Normalize `pixels` on the assumption that they have the domain's units, and verify it."""
    normalized = domain.to_unit_range(pixels)
    if pixels.dtype != np.uint8 and is_out_of_range(normalized, _DOMAIN_RANGE_TOLERANCE):
        raise _create_range_error(pixels, domain)
    # A CT without air or fat was shifted or rescaled, unless a poor translator synthesized it.
    if (
        domain.units == "HU"
        and volume
        and not volume.is_synthetic
        and volume.units != "HU"
        and volume.is_within_range(_FAT_HU, np.inf)
    ):
        raise _create_domain_error(
            f"the volume has neither air nor fat (no value below {_FAT_HU} HU)", domain
        )
    return normalized


def _create_range_error(pixels: Pixels, domain: Domain) -> UnreadableImageError:
    actual = f"the image is {pixels.dtype} from {pixels.min():g} to {pixels.max():g}"
    return _create_domain_error(actual, domain)


def _create_domain_error(actual: str, domain: Domain) -> UnreadableImageError:
    expected = f"{domain.dtype} from {domain.low:g} to {domain.high:g} {domain.units}".strip()
    return UnreadableImageError(f"{actual}; expected {expected}")

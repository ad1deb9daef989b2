"""Decoding and encoding of single-image files."""

import io
import struct
from contextlib import suppress
from pathlib import Path

import cv2
import imagesize
import numpy as np
from PIL import ExifTags, Image
from PIL.BmpImagePlugin import BmpImageFile

from ganbound.formats import npy, tiff
from ganbound.formats.pixels import (
    CORRUPT_FILE_REASON,
    Pixels,
    UnreadableImageError,
    apply_orientation,
    check_size_limits,
    composite_alpha,
    convert_decoder_errors,
)

SUFFIXES = (
    *(".bmp", ".jfif", ".jpeg", ".jpg", npy.SUFFIX, ".pbm", ".pgm", ".png", ".pnm", ".ppm"),
    *(*tiff.SUFFIXES, ".webp"),
)

_BMP_SIGNATURE = b"BM"
_PREVIEW_JPEG_QUALITY = 82

# OpenCV would log each corrupt file, which the caller already reports.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def decode_image(path: Path, black_background: bool = False) -> Pixels:
    """Return the pixels (H, W, C) in the file's dtype, with orientation applied. Color is RGB.

    Args:
        path: A file with one of `SUFFIXES`. Of a TIFF stack, the first slice is returned.
        black_background: Whether to composite transparency on black instead of white.

    Raises:
        UnreadableImageError: The file is corrupt or exceeds a size limit.
    """
    suffix = path.suffix.lower()
    with convert_decoder_errors():
        if suffix in tiff.SUFFIXES:
            return tiff.TiffStack(path, black_background).decode_slices()[0]
        if suffix == npy.SUFFIX:
            return npy.decode_array(path)
        content = path.read_bytes()
        decode = _decode_bmp if content.startswith(_BMP_SIGNATURE) else _decode_with_opencv
        return decode(content, black_background)


def _decode_bmp(content: bytes, black_background: bool) -> Pixels:
    """Decode with Pillow, because OpenCV reads the unused byte of a 32-bit pixel as alpha."""
    image = BmpImageFile(io.BytesIO(content))
    check_size_limits(image.height, image.width)
    mode = {"1": "L", "P": "RGB"}.get(image.mode, image.mode)
    pixels: Pixels = np.atleast_3d(np.array(image.convert(mode)))
    # Some writers declare an alpha channel and leave it zero.
    if mode == "RGBA" and pixels[..., 3].any():
        return composite_alpha(pixels, black_background)
    return pixels[..., :3]


def _decode_with_opencv(content: bytes, black_background: bool) -> Pixels:
    if min(dimensions := imagesize.get(io.BytesIO(content), exif_rotation=False)) > 0:
        check_size_limits(*dimensions)
    # IMREAD_UNCHANGED keeps the alpha channel, but does not apply the EXIF orientation.
    image, metadata_types, metadata_blocks = cv2.imdecodeWithMetadata(
        np.frombuffer(content, np.uint8), flags=cv2.IMREAD_UNCHANGED
    )
    if image is None:
        raise UnreadableImageError(CORRUPT_FILE_REASON)
    pixels: Pixels = np.atleast_3d(image)
    if pixels.shape[2] == 4:
        pixels = composite_alpha(pixels, black_background)
    if pixels.shape[2] == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    exif = Image.Exif()
    for metadata_type, block in zip(metadata_types, metadata_blocks, strict=True):
        if metadata_type == cv2.IMAGE_METADATA_EXIF:
            with suppress(SyntaxError, struct.error):  # The pixels are valid without the EXIF.
                exif.load(block.tobytes())
    return apply_orientation(pixels, exif.get(ExifTags.Base.Orientation, 1))


def encode_image(pixels: Pixels) -> tuple[str, bytes]:
    """Encode `pixels` (H, W, C) losslessly. Return the file suffix and the file content."""
    if pixels.shape[2] not in (1, 3):
        buffer = io.BytesIO()
        np.save(buffer, pixels)
        return ".npy", buffer.getvalue()
    if pixels.dtype not in (np.uint8, np.uint16):
        return ".tif", tiff.encode_tiff(pixels)
    return ".png", cv2.imencode(".png", _to_bgr(pixels))[1].tobytes()


def encode_preview(pixels: Pixels) -> bytes:
    """Encode 8-bit RGB `pixels` (H, W, 3) as a lossy JPEG."""
    options = [cv2.IMWRITE_JPEG_QUALITY, _PREVIEW_JPEG_QUALITY]
    return cv2.imencode(".jpg", _to_bgr(pixels), options)[1].tobytes()


def _to_bgr(pixels: Pixels) -> Pixels:
    # Several times faster than passing OpenCV a view with reversed channels.
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.shape[2] == 3 else pixels

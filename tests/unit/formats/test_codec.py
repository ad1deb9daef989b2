import os

import numpy as np
import pytest
from helpers.saving import (
    LOSSLESS_WRITERS,
    create_pillow_writer,
    create_tiff_writer,
    quantize_colors,
    to_channels_first,
)
from PIL import ExifTags, Image, ImageOps

from ganbound.formats.codec import decode_image, encode_image
from ganbound.formats.pixels import UnreadableImageError


@pytest.fixture
def rgb_pixels():
    return quantize_colors(np.random.default_rng(0).integers(0, 256, (20, 32, 3), np.uint8))


def write_and_decode(writer, pixels, directory, **options):
    writer(pixels, directory / "image")
    return decode_image(next(directory.iterdir()), **options)


@pytest.mark.parametrize("format_name", LOSSLESS_WRITERS)
def test_decode_image_restores_lossless_formats(format_name, rgb_pixels, tmp_path):
    actual = write_and_decode(LOSSLESS_WRITERS[format_name], rgb_pixels, tmp_path)
    np.testing.assert_array_equal(actual, rgb_pixels, strict=True)


@pytest.mark.parametrize(
    "writer",
    [
        create_pillow_writer(".JPG", "CMYK", quality=100),
        create_tiff_writer(compression="jpeg"),
        create_pillow_writer(".tif", "YCbCr"),
    ],
)
def test_decode_image_converts_lossy_color_spaces_to_rgb(writer, tmp_path):
    pixels = np.full((32, 32, 3), (200, 40, 90), np.uint8)
    actual = write_and_decode(writer, pixels, tmp_path)
    np.testing.assert_allclose(actual.astype(int), pixels, atol=3)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("black_background", "background"), [(False, 255), (True, 0)])
def test_decode_image_composites_transparency(suffix, black_background, background, tmp_path):
    pixels = np.full((4, 4, 4), (90, 90, 90, 0), np.uint8)
    pixels[0, :, 3] = 255
    writer = create_pillow_writer(suffix)
    actual = write_and_decode(writer, pixels, tmp_path, black_background=black_background)
    assert (actual[0] == 90).all()
    assert (actual[1:] == background).all()


@pytest.mark.parametrize("channel_count", [2, 4, 7])
@pytest.mark.parametrize(
    "writer",
    [
        LOSSLESS_WRITERS["npy"],
        LOSSLESS_WRITERS["npy channels first"],
        create_tiff_writer(),
        create_tiff_writer(photometric="minisblack", planarconfig="contig"),
        create_tiff_writer(to_channels_first, imagej=True),
        create_tiff_writer(
            to_channels_first, ome=True, photometric="minisblack", metadata={"axes": "CYX"}
        ),
    ],
)
def test_decode_image_preserves_all_channels(channel_count, writer, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4000, (24, 32, channel_count), np.uint16)
    np.testing.assert_array_equal(write_and_decode(writer, pixels, tmp_path), pixels, strict=True)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_image_matches_pillow_exif_orientation(rgb_pixels, suffix, orientation, tmp_path):
    exif, path = Image.Exif(), tmp_path / f"image{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(rgb_pixels).save(path, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_allclose(decode_image(path).astype(int), expected, atol=2)


def test_decode_image_never_unpickles_object_array(tmp_path):
    marker_path = tmp_path / "unpickled"

    class CreateDirectoryOnUnpickle:
        def __reduce__(self):
            return os.mkdir, (str(marker_path),)

    np.save(tmp_path / "image.npy", np.full((4, 4), CreateDirectoryOnUnpickle()))
    with pytest.raises(UnreadableImageError):
        decode_image(tmp_path / "image.npy")
    assert not marker_path.exists()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("channel_count", [1, 3, 5])
def test_encode_image_round_trips_losslessly(dtype, channel_count, tmp_path):
    pixels = np.random.default_rng(0).uniform(-3e4, 3e4, (9, 7, channel_count))
    pixels = (pixels if dtype == "float32" else pixels.astype(int)).astype(dtype)
    suffix, content = encode_image(pixels)
    (path := tmp_path / f"image{suffix}").write_bytes(content)
    np.testing.assert_array_equal(decode_image(path), pixels, strict=True)

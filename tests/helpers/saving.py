"""Write images and volumes in the file formats that users have.

An image writer takes `pixels` (H, W[, C]) and a path without a suffix.
"""

import cv2
import nibabel
import numpy as np
import pydicom
import tifffile
from PIL import ExifTags, Image

# Columns run to the patient's left, rows to the back and slices to the head.
AXIAL_AFFINE = np.array([[-0.8, 0, 0, 10], [0, -0.8, 0, 20], [0, 0, 2.5, -30], [0, 0, 0, 1]])
# A nibabel orientation that stores the same anatomy with permuted and flipped axes.
SAGITTAL_ORIENTATION = [[2, -1], [0, 1], [1, -1]]


def create_pillow_writer(suffix, mode=None, **options):
    def write_image(pixels, stem):
        Image.fromarray(pixels).convert(mode).save(f"{stem}{suffix}", **options)

    return write_image


def create_palette_writer(suffix):
    def write_image(pixels, stem):
        colors, indices = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
        assert len(colors) <= 256
        image = Image.fromarray(indices.reshape(pixels.shape[:2]).astype(np.uint8))
        image.putpalette(colors.tobytes())
        image.save(f"{stem}{suffix}")

    return write_image


def create_tiff_writer(transform=lambda pixels: pixels, **options):
    return lambda pixels, stem: tifffile.imwrite(f"{stem}.TIFF", transform(pixels), **options)


def write_npy(pixels, stem):
    np.save(f"{stem}.npy", pixels)


def write_rotated_png(pixels, stem):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels)).save(f"{stem}.png", exif=exif)


def write_16_bit_png(pixels, stem):
    cv2.imwrite(f"{stem}.png", pixels[..., ::-1].astype(np.uint16) * 257)


def write_tiff_with_thumbnail(pixels, stem):
    with tifffile.TiffWriter(f"{stem}.tif") as file:
        file.write(pixels, metadata=None)
        file.write(pixels[::3, ::3], subfiletype=1, metadata=None)


def to_channels_first(pixels):
    return np.moveaxis(pixels, 2, 0)


def quantize_colors(images):
    """Reduce uint8 RGB `images` to at most 216 colors, which a palette can hold."""
    return images // 43 * 51


# These preserve every value of a uint8 RGB image with at most 256 colors.
LOSSLESS_WRITERS = {
    "upper case": create_pillow_writer(".PNG"),
    "bmp": create_pillow_writer(".bmp"),
    "webp": create_pillow_writer(".webp", lossless=True),
    "png named jpeg": create_pillow_writer(".jpeg", format="png"),
    "alpha": create_pillow_writer(".png", "RGBA"),
    "palette": create_palette_writer(".png"),
    "exif rotation": write_rotated_png,
    "npy": write_npy,
    "npy channels first": lambda pixels, stem: write_npy(to_channels_first(pixels), stem),
    "tiff lzw": create_pillow_writer(".tif", compression="tiff_lzw"),
    "tiff alpha": create_pillow_writer(".tif", "RGBA"),
    "tiff cmyk": create_pillow_writer(".tif", "CMYK"),
    "tiff palette": create_palette_writer(".tif"),
    "tiff planar": create_tiff_writer(
        to_channels_first, photometric="rgb", planarconfig="separate"
    ),
    "tiff rotation": create_tiff_writer(np.rot90, extratags=[(274, "H", 1, 6)]),
    "tiff thumbnail": write_tiff_with_thumbnail,
}
# These preserve the values up to a scale factor.
RESCALING_WRITERS = {
    "16 bits": write_16_bit_png,
    "big-endian": create_tiff_writer(lambda pixels: pixels.astype(np.uint16) * 257, byteorder=">"),
    "float": create_tiff_writer(lambda pixels: pixels / np.float32(255), photometric="rgb"),
}


def save_images(directory, images, writer):
    """Write `images` with `writer` as 00, 01, ... and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    for index, pixels in enumerate(images):
        writer(pixels, directory / f"{index:02d}")
    return directory


def save_nifti(path, slices, orientation=None):
    """Write axial `slices` (N, H, W[, C]), stored in `orientation` if set, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(slices.swapaxes(0, 2), AXIAL_AFFINE)
    nibabel.save(image.as_reoriented(np.array(orientation)) if orientation else image, path)
    return path


def save_dicom(path, pixels, modality, photometric="MONOCHROME2", bits_stored=16, **tags):
    """Write one slice (H, W) or several frames (N, H, W), and return `path`."""
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.CTImageStorage, modality
    dataset.set_pixel_data(pixels, photometric, bits_stored)
    for tag, value in tags.items():
        setattr(dataset, tag, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_dicom_series(
    directory, slices, modality, name_template="{:02d}.dcm", series_uid="1.2.3", **options
):
    """Write one file per slice and return `directory`. `options` go to `save_dicom`."""
    for index, pixels in enumerate(slices):
        save_dicom(
            directory / name_template.format(index),
            pixels,
            modality,
            ImagePositionPatient=[-10, -20, 2.5 * index],
            PixelSpacing=[0.8, 0.8],
            SeriesInstanceUID=series_uid,
            PatientID="p",
            EchoTime=5,
            **options,
        )
    return directory

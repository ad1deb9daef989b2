"""Metadata that changes the meaning of pixels, and metadata that must not be copied."""

import io
import struct
import tempfile

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from helpers.dicom import create_dicom_items
from helpers.files import write_images
from helpers.images import create_image_set
from helpers.saving import save_dicom, save_dicom_series, save_nifti

from ganbound import InputError, Progress
from ganbound.formats.dicom import DicomStack
from ganbound.formats.nifti import NiftiStack
from ganbound.formats.pixels import UnreadableImageError
from ganbound.formats.stack import OutputMetadata
from ganbound.images import cache
from ganbound.images.image_set import ImageSet
from ganbound.images.normalization import read_normalized_image
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import open_source
from ganbound.images.writing import OutputWriter

RGB = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
SLICES = np.random.default_rng(0).integers(100, 900, (8, 16, 24), np.uint16)
CT_METADATA = OutputMetadata("HU", -1000, 1000, "token")


def read_images(path, **options):
    source = open_source(path, "source", **options)
    return np.stack([source.read_image(index) for index in range(len(source.names))])


def load_target_domain(path, **settings):
    image_settings = ImageSettings(size=16, **settings)
    with ImageSet(open_source(path, "target"), image_settings, Progress(), "target") as images:
        return images.domain


def save_split_ome_tiff(directory, axis):
    """Write `SLICES[:4]` as one file for each index of `axis`, which is "Z" or "C"."""
    planes = "".join(
        f'<TiffData First{axis}="{index}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{index}.ome.tif">urn:uuid:{index}</UUID></TiffData>'
        for index in range(4)
    )
    sizes = " ".join(f'Size{name}="{4 if name == axis else 1}"' for name in "ZCT")
    for index, pixels in enumerate(SLICES[:4]):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}"><Image><Pixels Type="uint16" '
            f'DimensionOrder="XYZCT" SizeX="24" SizeY="16" {sizes}>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(directory / f"{index}.ome.tif", pixels, description=xml, metadata=None)


def test_image_set_leaves_no_file_by_default(tmp_path, monkeypatch):
    images = write_images(tmp_path / "images", (SLICES // 4).astype(np.uint8))
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    monkeypatch.setattr(cache, "_MIN_FILE_AGE_SECONDS", -1)
    monkeypatch.delenv("GANBOUND_CACHE", raising=False)
    with create_image_set(images, max_memory_bytes=1) as image_set:
        assert cache.CacheEntry.from_source(image_set.source, ImageSettings(), "source") is None
        assert image_set.to_memmap().size > 0
        assert [*temporary_directory.iterdir()] == []


@pytest.mark.parametrize(
    ("modality", "stored_value", "padding_values", "expected"),
    [
        ("MR", np.uint16(65535), [65535], 0),
        ("MR", np.uint16(4050), [4095, 4000], 0),
        ("MR", np.int16(-2000), [2**16 - 2000], 0),
        ("CT", np.int16(32767), [32767], -1024),
        ("CT", np.int16(500), [500], 500),
    ],
)
def test_dicom_padding_is_background(modality, stored_value, padding_values, expected, tmp_path):
    pixels = SLICES[0].astype(stored_value.dtype)
    pixels[:4] = stored_value
    dataset = pydicom.dcmread(path := save_dicom(tmp_path / "a.dcm", pixels, modality))
    for tag, value in zip(
        ("PixelPaddingValue", "PixelPaddingRangeLimit"), padding_values, strict=False
    ):
        dataset.add_new(tag, "US", value)
    dataset.save_as(path)
    pixels[:4] = expected
    np.testing.assert_array_equal(read_images(path)[0, ..., 0], pixels)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32(-9999), "-9999"),
        (np.float32("nan"), "nan"),
        (np.finfo(np.float32).min, "-3.402823e+38"),
        (np.int16(-32768), "-32768"),
    ],
)
def test_tiff_no_data_does_not_extend_range(value, text, tmp_path):
    pixels = SLICES[0].astype(value.dtype)
    pixels[:4] = value
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[("GDAL_NODATA", "s", 0, text)])
    pixels[:4] = pixels[4:].min()
    np.testing.assert_array_equal(read_images(tmp_path)[0, ..., 0], pixels)


def test_monochrome1_is_inverted_after_modality_table(tmp_path):
    table = (np.arange(1024) ** 2 // 16).astype("<u2")
    items = create_dicom_items()
    items[0].add_new("LUTDescriptor", "US", [1024, 0, 16])
    items[0].add_new("LUTData", "OW", table.tobytes())
    save_dicom(tmp_path / "a.dcm", SLICES[0], "CR", "MONOCHROME1", 10, ModalityLUTSequence=items)
    np.testing.assert_array_equal(read_images(tmp_path)[0, ..., 0], 65535 - table[SLICES[0]])


@pytest.mark.parametrize("slices", [SLICES[0], SLICES[:2]])
def test_dicom_decodes_12_bit_jpeg(slices, tmp_path):
    dataset = pydicom.dcmread(path := save_dicom(tmp_path / "a.dcm", slices, "CR", bits_stored=12))
    frames = slices.reshape(-1, 16, 24)
    contents = [imagecodecs.jpeg8_encode(frame, 100, bitspersample=12) for frame in frames]
    dataset.PixelData = pydicom.encaps.encapsulate(contents)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGExtended12Bit
    dataset.save_as(path)
    np.testing.assert_allclose(read_images(path)[..., 0], frames, atol=2)


@pytest.mark.parametrize("alpha_mask", [None, 0xFF000000])
def test_bmp_with_zero_fourth_byte_is_opaque(alpha_mask, tmp_path):
    body = np.dstack([RGB[::-1, :, ::-1], 0 * RGB[..., 0]]).tobytes()
    fields = 108 if alpha_mask else 40, 64, 64, 1, 32, 3, len(body), 0, 0, 0, 0
    header = struct.pack("<IiiHHIIiiII3I", *fields, 0xFF0000, 0xFF00, 0xFF)
    header += struct.pack("<I52x", alpha_mask) if alpha_mask else b""
    file_header = struct.pack("<2sI4xI", b"BM", 14 + len(header + body), 14 + len(header))
    (tmp_path / "a.bmp").write_bytes(file_header + header + body)
    np.testing.assert_array_equal(read_images(tmp_path), [RGB])


@pytest.mark.parametrize("kind", ["mask", "slide", "label", "thumbnail first"])
def test_tiff_with_auxiliary_pages_is_its_main_image(kind, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=kind in ("slide", "label")) as file:
        if kind == "mask":
            file.write(RGB, metadata=None)
            file.write(np.ones((64, 64), bool), subfiletype=4, photometric="mask", metadata=None)
        elif kind == "slide":
            file.write(RGB, subifds=1)
            file.write(RGB[::2, ::2], subfiletype=1)
            file.write(RGB[::8, ::8])
        elif kind == "label":
            file.write(RGB)
            file.write(RGB[:40], metadata={"Name": "label"})
        else:
            file.write(RGB[::3, ::3], subfiletype=1, metadata=None)
            file.write(RGB, metadata=None)
    np.testing.assert_array_equal(read_images(tmp_path), [RGB])


def test_split_ome_tiff_is_read_once_and_names_missing_slice(tmp_path):
    save_split_ome_tiff(tmp_path, "Z")
    np.testing.assert_array_equal(read_images(tmp_path)[..., 0], SLICES[:4])
    (tmp_path / "0.ome.tif").unlink()
    source = open_source(tmp_path, "source")
    assert len(source.names) == 4
    np.testing.assert_array_equal(source.read_image(3)[..., 0], SLICES[3])
    with pytest.raises(UnreadableImageError, match="missing"):
        source.read_image(0)


def test_ome_tiff_split_by_channel_is_one_image(tmp_path):
    save_split_ome_tiff(tmp_path, "C")
    np.testing.assert_array_equal(read_images(tmp_path), [np.dstack(SLICES[:4])])
    (tmp_path / "2.ome.tif").unlink()
    with pytest.raises(UnreadableImageError, match="missing"):
        read_images(tmp_path)


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"imagej": True}])
def test_open_source_reads_pages_as_channels(options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", SLICES[:6], **options)
    np.testing.assert_array_equal(read_images(tmp_path, pages="channels"), [np.dstack(SLICES[:6])])


def test_target_that_may_have_physical_units_requires_mri_setting(tmp_path):
    uptake = save_nifti(tmp_path / "pet.nii", SLICES * np.float32(20))
    image_type = ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]
    for path in (uptake, save_dicom_series(tmp_path / "adc", SLICES, "MR", ImageType=image_type)):
        with pytest.raises(InputError, match="--mri"):
            load_target_domain(path)
    assert load_target_domain(save_dicom_series(tmp_path / "mr", SLICES, "MR")).units == "MRI"
    assert load_target_domain(uptake, mri="target").units == "MRI"
    domain = load_target_domain(uptake, mri="neither")
    halved = save_nifti(tmp_path / "halved.nii", SLICES * np.float32(10))
    expected, actual = (
        domain.from_unit_range(read_normalized_image(domain, open_source(path, "output"), 0, True))
        for path in (uptake, halved)
    )
    assert actual.max() == pytest.approx(expected.max() / 2)


def test_dicom_output_has_no_free_text_and_all_type_2_tags(tmp_path):
    measures = create_dicom_items(PixelSpacing=[1, 2], ImageComments="private")
    groups = create_dicom_items(
        FrameContentSequence=create_dicom_items(FrameComments="private", InStackPositionNumber=1),
        PixelMeasuresSequence=measures,
    )
    tags = {"PerFrameFunctionalGroupsSequence": groups * 2, "ReferringPhysicianName": "private"}
    stack = DicomStack(save_dicom(tmp_path / "a.dcm", SLICES[:2], "MR", **tags))
    content = stack.encode_slices(stack.decode_slices(), CT_METADATA)
    assert b"private" not in content
    dataset = pydicom.dcmread(io.BytesIO(content))
    frame_group = dataset.PerFrameFunctionalGroupsSequence[1]
    assert frame_group.PixelMeasuresSequence[0].PixelSpacing == [1, 2]
    for tag in ("PatientName", "PatientBirthDate", "ReferringPhysicianName", "SeriesNumber"):
        assert dataset[tag].is_empty


@pytest.mark.parametrize("image_type", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_output_has_geometry_and_no_free_text(image_type, tmp_path):
    image = image_type(SLICES, np.diag([2, 2, 2.5, 1]))
    image.set_qform(np.diag([-2, 2, 2.5, 1]), "scanner")
    for field in image.header:
        if image.header[field].dtype.kind == "S" and field != "magic":
            image.header[field] = b"private"
    nibabel.save(image, tmp_path / "a.nii")
    stack = NiftiStack(tmp_path / "a.nii")
    content = stack.encode_slices(stack.decode_slices(), CT_METADATA)
    assert b"private" not in content
    output = image_type.from_bytes(content)
    np.testing.assert_equal(output.get_qform(coded=True), image.get_qform(coded=True))
    np.testing.assert_equal(output.get_sform(coded=True), image.get_sform(coded=True))


def test_output_writer_accepts_name_of_maximum_length(tmp_path):
    name = "x" * 251 + ".png"
    images = write_images(tmp_path / "in", (SLICES // 4).astype(np.uint8))
    (images / "00.png").rename(images / name)
    with create_image_set(images) as image_set:
        writer = OutputWriter(tmp_path / "out", image_set.source, image_set.domain)
    writer.add_output(name, writer.encode_output(name, RGB), is_doubtful=False)
    np.testing.assert_array_equal(read_images(tmp_path / "out" / name), [RGB])

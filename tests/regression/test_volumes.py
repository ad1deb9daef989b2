"""NIfTI, DICOM and TIFF volumes, and masks, read as image sets and through the commands."""

import os
import shutil
import sys

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
import torch
from helpers.files import read_csv, write_images
from helpers.images import create_image_set, get_all_views
from helpers.saving import (
    AXIAL_AFFINE,
    SAGITTAL_ORIENTATION,
    save_dicom,
    save_dicom_series,
    save_nifti,
)
from helpers.settings import TINY_AUDIT, TINY_TRAINING
from PIL import Image

import ganbound
from ganbound import InputError
from ganbound.images.image_set import ImageSet
from ganbound.images.normalization import read_normalized_image
from ganbound.images.settings import ImageSettings
from ganbound.images.shapes import draw_pairs
from ganbound.images.sources import open_source


def to_ct_slices(drawings):
    """Convert dark-on-white uint8 `drawings` to 24x32 slices in HU, with air as background."""
    return (255 - drawings[:, :24, :, 0]).astype(np.int16) * 8 - 1024


def to_mri_slices(images):
    return images[:, :24, :, 0].astype(np.uint16) * 3


def to_unsigned(ct_slices):
    return (ct_slices + 1024).astype(np.uint16)


def save_nifti_halves(directory, slices, name_template="{}.nii", orientation=None):
    """Write the halves of `slices` as the volumes "a" and "b", and return `directory`."""
    for stem, half in zip("ab", np.split(slices, 2), strict=True):
        save_nifti(directory / name_template.format(stem), half, orientation)
    return directory


def read_slices(path):
    source = open_source(path, "source")
    return np.stack([source.read_image(index)[..., 0] for index in range(len(source.names))])


def translate_to_slices(run, inputs):
    return np.stack([*ganbound.translate(run, inputs).outputs.values()])[..., 0]


def open_image_set(images, **settings):
    image_settings = ImageSettings(size=16, **settings)
    return ImageSet(open_source(images, "source"), image_settings, ganbound.Progress())


def load_views(images, **settings):
    with open_image_set(images, **settings) as image_set:
        return get_all_views(image_set)


def load_domain(images):
    with open_image_set(images) as image_set:
        return image_set.domain


@pytest.fixture(scope="module")
def ct_slices(target_images):
    return to_ct_slices(target_images)


@pytest.fixture(scope="module")
def mri_slices(source_images):
    return to_mri_slices(source_images)


@pytest.fixture(scope="module")
def scan_root(tmp_path_factory, mri_slices, ct_slices, true_outputs):
    """A directory with two volumes in each of mr/, ct/ and true/ (the CT that matches mr/)."""
    root = tmp_path_factory.mktemp("scans")
    slices_by_name = {"mr": mri_slices, "ct": ct_slices, "true": to_ct_slices(true_outputs)}
    for name, slices in slices_by_name.items():
        save_nifti_halves(root / name, slices, "{}.nii.gz")
    return root


@pytest.fixture(scope="module")
def mri_to_ct_run(scan_root):
    return ganbound.train(
        scan_root / "mr", scan_root / "ct", out=scan_root / "run", **TINY_TRAINING
    )


def save_rescaled_nifti(directory, slices):
    image = nibabel.Nifti1Image(to_unsigned(slices.T) // 2, AXIAL_AFFINE)
    image.header.set_slope_inter(2, -1024)
    nibabel.save(image, directory / "a.nii")


def save_tiff_page_by_page(directory, slices):
    for pixels in slices:
        tifffile.imwrite(directory / "a.tif", pixels, append=True)


def save_multiframe_dicom(directory, slices):
    transform, group = pydicom.Dataset(), pydicom.Dataset()
    transform.RescaleSlope, transform.RescaleIntercept = 1, -1024
    group.PixelValueTransformationSequence = [transform]
    pixels = to_unsigned(slices)
    save_dicom(directory / "a.dcm", pixels, "CT", SharedFunctionalGroupsSequence=[group])


CT_WRITERS = {
    "nifti": lambda directory, slices: save_nifti(directory / "a.NII.GZ", slices),
    "nifti sagittal": lambda directory, slices: save_nifti(
        directory / "a.nii", slices, SAGITTAL_ORIENTATION
    ),
    "nifti float": lambda directory, slices: save_nifti(directory / "a.nii", slices.astype(float)),
    "nifti rescaled": save_rescaled_nifti,
    "tiff": lambda directory, slices: tifffile.imwrite(directory / "a.tif", slices),
    "tiff page by page": save_tiff_page_by_page,
    "dicom": lambda directory, slices: save_dicom_series(directory, slices, "CT"),
    "dicom without suffix": lambda directory, slices: save_dicom_series(
        directory, slices, "CT", "1.2.840.1{:02d}"
    ),
    "dicom rescaled": lambda directory, slices: save_dicom_series(
        directory, 2 * to_unsigned(slices), "CT", RescaleSlope=0.5, RescaleIntercept=-1024
    ),
    "dicom monochrome1": lambda directory, slices: save_dicom_series(
        directory,
        4095 - to_unsigned(slices),
        "CT",
        photometric="MONOCHROME1",
        bits_stored=12,
        RescaleIntercept=-1024,
    ),
    "dicom multi-frame": save_multiframe_dicom,
}


@pytest.mark.parametrize("format_name", CT_WRITERS)
def test_image_set_is_independent_of_volume_format(format_name, ct_slices, tmp_path):
    CT_WRITERS[format_name](tmp_path, ct_slices)
    np.testing.assert_array_equal(read_slices(tmp_path), ct_slices)
    assert torch.equal(load_views(tmp_path), load_views(ct_slices))
    assert load_domain(tmp_path).units == ("" if "tiff" in format_name else "HU")


def test_image_set_normalizes_mri_per_volume(mri_slices, scan_root, tmp_path):
    save_nifti(tmp_path / "nifti" / "a.nii", mri_slices[:8] * 7)
    save_nifti(tmp_path / "nifti" / "b.nii", mri_slices[8:] * np.float32(0.31))
    save_dicom_series(tmp_path / "dicom", mri_slices[:8] * 5, "MR", "a{}.dcm")
    save_dicom_series(tmp_path / "dicom", mri_slices[8:], "MR", "b{}.dcm", series_uid="1.2.4")
    expected = load_views(scan_root / "mr")
    assert load_domain(scan_root / "mr").units == "MRI"
    for name in ("nifti", "dicom"):
        torch.testing.assert_close(load_views(tmp_path / name), expected)
    slice_gains = expected.mean((1, 2, 3)) / load_views(mri_slices).mean((1, 2, 3))
    assert slice_gains[:8].std() < 0.01 * slice_gains.mean()


def test_mri_setting_overrides_detection(mri_slices, scan_root, tmp_path):
    assert torch.equal(load_views(scan_root / "mr", mri="neither"), load_views(mri_slices))
    for stem, half in zip("ab", np.split(mri_slices, 2), strict=True):
        tifffile.imwrite(tmp_path / f"{stem}.tif", half)
    assert torch.equal(load_views(tmp_path, mri="source"), load_views(scan_root / "mr"))


def test_mri_setting_rejects_images_outside_volumes(image_directories):
    with pytest.raises(InputError, match=r"00\.png .* is not part of a volume"):
        load_views(image_directories[0], mri="both")


@pytest.mark.parametrize(
    "transform", [lambda slices: slices // 200, lambda slices: (slices - 300.0) / 100, np.negative]
)
def test_mri_detection_ignores_labels_and_standardized_values(transform, mri_slices, tmp_path):
    path = save_nifti(tmp_path / "a.nii", transform(mri_slices.astype(np.int16)))
    assert load_domain(path).units == ""


def test_image_set_names_volumes_with_conflicting_scales(mri_slices, ct_slices, tmp_path):
    save_nifti(tmp_path / "a.nii", ct_slices)
    save_nifti(tmp_path / "b.nii", mri_slices)
    with pytest.raises(InputError, match=r"a\.nii/00000 is not MRI and b\.nii/00000 is detected"):
        create_image_set(tmp_path)
    save_nifti(tmp_path / "b.nii", ct_slices / np.float32(1024))
    with pytest.raises(InputError, match=r"physical units and b\.nii/00000 is scaled to 1"):
        create_image_set(tmp_path)
    save_nifti(tmp_path / "b.nii", ct_slices.astype(np.float32))
    assert load_domain(tmp_path).dtype == "float32"


def test_image_set_names_install_command_without_nibabel(scan_root, monkeypatch):
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(InputError, match=r'a\.nii\.gz requires .* pip install ".\[medical\]"'):
        create_image_set(scan_root / "mr")


def test_image_source_replaces_ct_padding_with_air(ct_slices, tmp_path):
    padded, expected = ct_slices.copy(), ct_slices.copy()
    padded[:, :4, :4], expected[:, :4, :4] = -3024, -1024
    for path in (
        save_nifti(tmp_path / "a.nii", padded),
        save_dicom_series(tmp_path / "series", padded, "CT"),
    ):
        np.testing.assert_array_equal(read_slices(path), expected)
    noise = np.random.default_rng(0).integers(-3000, 3000, ct_slices.shape, np.int16)
    np.testing.assert_array_equal(read_slices(save_nifti(tmp_path / "b.nii", noise)), noise)


def test_image_set_groups_individually_anonymized_slices(mri_slices, tmp_path):
    for index, pixels in enumerate(mri_slices):
        path = tmp_path / "series" / f"{index:02d}.dcm"
        save_dicom(path, pixels, "MR", SeriesInstanceUID=f"1.{index}")
    expected = load_views(save_nifti(tmp_path / "a.nii", mri_slices))
    assert torch.equal(load_views(tmp_path / "series"), expected)


def test_image_set_skips_localizer_and_rejects_mixed_modalities(ct_slices, tmp_path):
    save_dicom_series(tmp_path, ct_slices, "CT")
    image_type = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    save_dicom(tmp_path / "scout.dcm", ct_slices[0], "CT", ImageType=image_type)
    with create_image_set(tmp_path) as image_set:
        assert [*image_set.file_counts.skipped_files] == ["scout.dcm"]
    save_dicom(tmp_path / "dose.dcm", ct_slices[0], "RTDOSE")
    with pytest.raises(InputError, match=r"00\.dcm is CT and dose\.dcm is RTDOSE"):
        create_image_set(tmp_path)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_image_set_rejects_truncated_tiff_stack(options, mri_slices, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", mri_slices, metadata={"axes": "ZYX"}, **options)
    assert len(read_slices(path)) == 16
    os.truncate(path, path.stat().st_size * 6 // 10)
    with pytest.raises(InputError, match="0 can be read"):
        create_image_set(path)


def test_read_normalized_image_accepts_unit_range_volume_for_float_domain(ct_slices, tmp_path):
    domain = load_domain(save_nifti(tmp_path / "a.nii", ct_slices.astype(np.float32)))
    normalized = domain.to_unit_range(ct_slices[..., None])
    outputs = open_source(save_nifti(tmp_path / "b.nii", normalized[..., 0]), "output")
    actual = read_normalized_image(domain, outputs, 3, is_output=True)
    np.testing.assert_allclose(actual, normalized[3])


@pytest.mark.usefixtures("two_threads")
def test_translate_preserves_volume_format_and_geometry(
    mri_to_ct_run, mri_slices, ct_slices, scan_root, tmp_path
):
    expected = translate_to_slices(mri_to_ct_run, scan_root / "mr" / "a.nii.gz").astype(int)
    assert ct_slices.min() <= expected.min() < expected.max() <= ct_slices.max()
    inputs, outputs, slices = tmp_path / "in", tmp_path / "out", mri_slices[:8]
    save_nifti(inputs / "v.1.nii.gz", slices * 9, SAGITTAL_ORIENTATION)
    save_dicom_series(inputs / "series", slices, "MR", "1.2.{}")
    save_dicom(inputs / "frames.dcm", slices, "MR")
    metadata = {"axes": "ZYX", "spacing": 2.5, "unit": "mm"}
    tifffile.imwrite(inputs / "s.tif", slices, imagej=True, resolution=(4, 4), metadata=metadata)
    ganbound.translate(mri_to_ct_run, inputs, out=outputs)
    for name in ("v.1.nii.gz", "series", "frames.dcm", "s.tif"):
        actual = read_slices(outputs / name)
        assert actual.dtype == np.int16
        np.testing.assert_allclose(actual, expected, atol=1)

    input_image, output_image = (nibabel.load(root / "v.1.nii.gz") for root in (inputs, outputs))
    assert output_image.shape == input_image.shape
    np.testing.assert_array_equal(output_image.affine, input_image.affine)
    with tifffile.TiffFile(outputs / "s.tif") as file:
        assert (file.imagej_metadata["spacing"], file.pages[0].resolution) == (2.5, (4, 4))
    datasets = [pydicom.dcmread(outputs / "series" / f"1.2.{index}.dcm") for index in range(8)]
    positions = [dataset.ImagePositionPatient[2] for dataset in datasets]
    assert positions == [2.5 * index for index in range(8)]
    assert len({dataset.SeriesInstanceUID for dataset in datasets} - {"1.2.3"}) == 1
    assert len({dataset.SOPInstanceUID for dataset in datasets}) == 8
    dataset = datasets[-1]
    assert (dataset.Modality, dataset.PatientID, dataset.ImageType[0]) == ("CT", "p", "DERIVED")
    assert "EchoTime" not in dataset


def test_translate_writes_two_channels_to_nifti_but_not_dicom(mri_slices, ct_slices, tmp_path):
    target_slices = np.stack([ct_slices / 3, -ct_slices / 7], 3).astype(np.float32)
    target = save_nifti(tmp_path / "target" / "a.nii", target_slices)
    series = save_dicom_series(tmp_path / "series", mri_slices, "MR")
    run = ganbound.train(series, target, out=tmp_path / "run", **TINY_TRAINING)
    ganbound.translate(run, save_nifti(tmp_path / "v.nii", mri_slices), out=tmp_path / "nifti")
    assert nibabel.load(tmp_path / "nifti" / "v.nii").shape == (32, 24, 16, 2)
    with pytest.raises(InputError, match="DICOM cannot store"):
        ganbound.translate(run, series, out=tmp_path / "dicom")


def test_translate_writes_floats_to_dicom(mri_slices, ct_slices, tmp_path):
    series = save_dicom_series(tmp_path / "series", mri_slices, "MR")
    run = ganbound.train(series, ct_slices / 3, out=tmp_path / "run", **TINY_TRAINING)
    ganbound.translate(run, series, out=tmp_path / "out")
    expected = translate_to_slices(run, series)
    np.testing.assert_allclose(read_slices(tmp_path / "out"), expected, atol=0.02)


def test_translate_preserves_hyperstack_axes(mri_to_ct_run, mri_slices, tmp_path):
    shape, metadata = (2, 8, 24, 32), {"axes": "TZYX", "finterval": 2.0}
    tifffile.imwrite(tmp_path / "a.tif", mri_slices.reshape(shape), imagej=True, metadata=metadata)
    ganbound.translate(mri_to_ct_run, tmp_path / "a.tif", out=tmp_path / "out")
    with tifffile.TiffFile(tmp_path / "out" / "a.tif") as file:
        assert (file.series[0].shape, file.imagej_metadata["finterval"]) == (shape, 2)


def test_translate_max_error_flags_whole_volume_for_one_slice(mri_to_ct_run, scan_root, tmp_path):
    images = ganbound.score(mri_to_ct_run, scan_root / "mr").images
    second_worst, worst = sorted(images, key=lambda image: image.estimate)[-2:]
    max_error = (second_worst.estimate + worst.estimate) / 2
    ganbound.translate(mri_to_ct_run, scan_root / "mr", out=tmp_path, max_error=max_error)
    assert [path.name for path in tmp_path.glob("doubtful/*")] == [worst.image.partition("/")[0]]
    assert len([*tmp_path.rglob("*.nii.gz")]) == 2


def test_translate_never_writes_partial_volume_file(mri_to_ct_run, mri_slices, tmp_path):
    slices_with_nan = mri_slices.astype(np.float32)
    slices_with_nan[3, 5, 5] = np.nan
    save_nifti(tmp_path / "in" / "nan.nii", slices_with_nan)
    os.truncate(save_nifti(tmp_path / "in" / "truncated.nii.gz", mri_slices), 4000)
    series = save_dicom_series(tmp_path / "in" / "series", mri_slices[:4], "MR")
    os.truncate(series / "01.dcm", 1200)
    os.truncate(series / "02.dcm", 200)
    result = ganbound.translate(mri_to_ct_run, tmp_path / "in", out=tmp_path / "out")
    assert [*result.outputs] == ["series/00.dcm", "series/03.dcm"]
    assert (result.files["inputs"].used, result.files["inputs"].skipped) == (2, 34)
    assert sorted(path.name for path in tmp_path.glob("out/*")) == ["result.json", "series"]


def test_translate_rejects_mri_slices_outside_volumes(mri_to_ct_run, mri_slices):
    with pytest.raises(InputError, match="not part of a volume"):
        ganbound.translate(mri_to_ct_run, mri_slices)


def test_translate_rejects_ct_input_for_mri_run(mri_to_ct_run, scan_root):
    with pytest.raises(InputError, match="MRI is expected"):
        ganbound.translate(mri_to_ct_run, scan_root / "ct")


def test_validate_reports_errors_in_hounsfield_units(mri_to_ct_run, scan_root, tmp_path):
    outputs = translate_to_slices(mri_to_ct_run, scan_root / "mr")
    expected_error = abs(outputs - read_slices(scan_root / "true").astype(float)).mean()
    result = ganbound.validate(mri_to_ct_run, scan_root / "mr", scan_root / "true", out=tmp_path)
    assert result.units.name == mri_to_ct_run.units.name == "HU"
    assert result.units.factor * result.true_error == pytest.approx(expected_error, abs=0.5)
    csv_errors = [float(row["true_error_in_units"]) for row in read_csv(tmp_path / "images.csv")]
    assert np.mean(csv_errors) == pytest.approx(expected_error, abs=0.5)
    assert f"{expected_error:,.0f} HU" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_validate_measures_errors_within_mask_volumes(mri_to_ct_run, scan_root, tmp_path):
    outputs = translate_to_slices(mri_to_ct_run, scan_root / "mr")
    masks = np.zeros(outputs.shape, np.uint8)
    masks[1:8, :, :12], masks[8:] = 1, 2
    save_nifti_halves(tmp_path, masks, "{}_mask.nii", SAGITTAL_ORIENTATION)
    result = ganbound.validate(mri_to_ct_run, scan_root / "mr", scan_root / "true", mask=tmp_path)
    expected_error = abs(outputs - read_slices(scan_root / "true").astype(float))[masks > 0].mean()
    assert result.units.factor * result.in_mask.true_error == pytest.approx(expected_error, abs=0.5)
    assert result.images[0].in_mask is None
    assert result.images[-1].in_mask.bound == pytest.approx(result.images[-1].bound)


def test_validate_does_not_renormalize_synthetic_mri(scan_root, ct_slices, tmp_path):
    save_nifti(tmp_path / "in" / "a.nii", ct_slices)
    save_dicom_series(tmp_path / "in" / "series", ct_slices, "CT")
    tifffile.imwrite(tmp_path / "in" / "b.tif", ct_slices)
    source, target = scan_root / "ct", scan_root / "mr"
    run = ganbound.train(source, target, out=tmp_path / "run", mri="target", **TINY_TRAINING)
    ganbound.translate(run, tmp_path / "in", out=tmp_path / "out")
    result = ganbound.validate(run, tmp_path / "in", tmp_path / "out")
    assert result.pairs == 48
    assert result.true_error < 0.001


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (to_unsigned, "neither air nor fat"),
        (lambda slices: (slices - slices.mean()) / slices.std(), "neither air nor fat"),
        (lambda slices: slices / 1024, "range -1 to 1"),
        (lambda slices: slices * 30.0, "expected int16 from .* HU"),
    ],
)
def test_validate_rejects_truth_that_is_not_in_hounsfield_units(
    transform, message, mri_to_ct_run, scan_root, tmp_path
):
    truth = save_nifti(tmp_path / "ct.nii", transform(read_slices(scan_root / "true")[:8]))
    with pytest.raises(InputError, match=message):
        ganbound.validate(mri_to_ct_run, scan_root / "mr" / "a.nii.gz", truth)


def test_validate_pairs_volumes_by_patient_and_position(
    mri_to_ct_run, mri_slices, ct_slices, tmp_path
):
    def count_pairs(inputs, truth):
        # These slices match by position alone: their pixels are unrelated.
        paths = tmp_path / inputs, tmp_path / truth
        return ganbound.validate(mri_to_ct_run, *paths, keep_suspect_truth=True).pairs

    for patient in ("p1", "p2"):
        save_nifti(tmp_path / "a" / patient / "mr.nii", mri_slices[:3])
        save_nifti(tmp_path / "b" / patient / "ct.nii", ct_slices[:3])
    assert (count_pairs("a", "b"), count_pairs("a/p1/mr.nii", "b/p2/ct.nii")) == (6, 3)
    with pytest.raises(InputError, match="No true output"):
        count_pairs("a/p1", "b/p2")
    nibabel.save(nibabel.Nifti1Image(ct_slices[:3].T, np.eye(4)), tmp_path / "b" / "p2" / "ct.nii")
    save_dicom_series(tmp_path / "c", mri_slices[:2], "MR", "{}.dcm")
    save_dicom_series(tmp_path / "d", ct_slices[:2], "CT", "{}.dcm")
    (tmp_path / "d" / "1.dcm").replace(tmp_path / "d" / "0.dcm")
    assert count_pairs("c", "d") == 1
    with pytest.raises(InputError, match="mm from its input"):
        count_pairs("a", "b")


def test_validate_does_not_calibrate_on_one_volume(mri_to_ct_run, tmp_path):
    images, drawings = draw_pairs(24, seed=5)
    inputs = save_nifti(tmp_path / "mr.nii", to_mri_slices(images))
    truth = save_nifti(tmp_path / "ct.nii", to_ct_slices(drawings))
    result = ganbound.validate(mri_to_ct_run, inputs, truth)
    assert result.calibration is None
    assert "one volume" in " ".join(result.notes)
    assert ganbound.validate(mri_to_ct_run, inputs, truth, groups=False).calibration


def test_score_in_mask_ignores_pixels_outside_mask(mri_to_ct_run, scan_root):
    outputs = translate_to_slices(mri_to_ct_run, scan_root / "mr")
    mask = np.zeros((1, *outputs.shape[1:]), np.uint8)
    mask[:, :, :12] = 1
    corrupted_outputs = outputs.copy()
    corrupted_outputs[:, :, 20:] = outputs.max()
    original_result, corrupted_result = (
        ganbound.score(mri_to_ct_run, scan_root / "mr", outputs=slices, mask=mask)
        for slices in (outputs, corrupted_outputs)
    )
    assert corrupted_result.bound > 1.05 * original_result.bound
    assert corrupted_result.in_mask.bound == pytest.approx(original_result.in_mask.bound, rel=0.02)


def test_score_reports_missing_and_invalid_masks(train_result, image_directories, tmp_path):
    inputs = image_directories[0]
    masks = write_images(tmp_path / "masks", np.ones((3, 32, 32), np.uint8))
    result = ganbound.score(train_result, inputs, mask=masks, out=tmp_path / "scores")
    assert "13 inputs have no mask" in " ".join(result.notes)
    rows = read_csv(tmp_path / "scores" / "images.csv")
    assert [row["estimate_in_mask"] == "nan" for row in rows] == [False] * 3 + [True] * 13
    Image.new("L", (32, 20), 1).save(masks / "01.png")
    with pytest.raises(InputError, match=r"01\.png is 32 x 20"):
        ganbound.score(train_result, inputs, mask=masks)
    with pytest.raises(InputError, match="is inside the input directory"):
        ganbound.score(train_result, inputs, mask=masks, out=masks / "scores")


def test_score_treats_transparent_and_black_pixels_as_outside_mask(
    train_result, source_images, tmp_path
):
    inputs, mask = source_images[:1], np.zeros((32, 32, 4), np.uint8)
    mask[:8, :8] = 255
    Image.fromarray(mask).save(path := tmp_path / "mask.png")
    assert ganbound.score(train_result, inputs, mask=path).in_mask.pixels == 64
    Image.fromarray(np.maximum(mask[..., :3], np.uint8([68, 1, 84]))).save(path)
    with pytest.raises(InputError, match="no black"):
        ganbound.score(train_result, inputs, mask=path)
    assert "are empty" in " ".join(ganbound.score(train_result, inputs, mask=0 * inputs).notes)


def test_audit_matches_volumes_of_any_dtype_and_orientation(scan_root, tmp_path):
    true_slices = read_slices(scan_root / "true").astype(np.float32)
    save_nifti_halves(tmp_path / "floats", true_slices, "{}_fake.nii", SAGITTAL_ORIENTATION)
    source, target, truth = (scan_root / name for name in ("mr", "ct", "true"))
    result = ganbound.audit(
        source, target, truth, tmp_path / "floats", out=tmp_path / "run", **TINY_AUDIT
    )
    assert result.candidate("floats").estimate == result.candidate("true").estimate > 0
    assert {group.group for group in result.groups} == {"a.nii.gz", "b.nii.gz"}
    shutil.copytree(truth, incomplete := tmp_path / "incomplete")
    save_nifti(incomplete / "b.nii.gz", true_slices[8:14])
    with pytest.raises(InputError, match=r"has 6 slices, and its input b\.nii\.gz has 8"):
        ganbound.audit(source, target, incomplete, out=tmp_path / "run", **TINY_AUDIT)


def test_compare_is_invariant_to_mri_gain(mri_slices, scan_root, tmp_path):
    real = scan_root / "mr"
    expected = ganbound.compare(real, real, mri="both").discrepancy
    generated = save_nifti_halves(tmp_path, mri_slices * 11)
    actual = ganbound.compare(real, generated, mri="both").discrepancy
    assert actual == pytest.approx(expected, abs=1e-3)


def test_compare_does_not_guess_that_nifti_is_mri(scan_root):
    with pytest.raises(InputError, match="--mri"):
        ganbound.compare(scan_root / "mr", scan_root / "mr")


@pytest.mark.slow
def test_commands_read_pages_as_channels(source_images, target_images, true_outputs, tmp_path):
    source, target, truth = directories = [tmp_path / name for name in ("a", "b", "true")]
    image_sets = source_images, target_images, true_outputs
    for directory, images in zip(directories, image_sets, strict=True):
        directory.mkdir()
        for index, pixels in enumerate(images):
            pages = np.moveaxis(np.dstack([pixels, pixels // 2]), 2, 0)
            tifffile.imwrite(directory / f"{index}.tif", pages, metadata=None)
    run = ganbound.train(source, target, out=tmp_path / "run", pages="channels", **TINY_TRAINING)
    outputs = ganbound.translate(run, source).outputs
    assert [pixels.shape for pixels in outputs.values()] == [(32, 32, 6)] * 16
    assert len(ganbound.score(run, source, outputs=truth).images) == 16
    assert ganbound.validate(run, source, truth).pairs == 16


def test_compare_detects_only_excess_blank_slices():
    slices = draw_pairs(160, seed=1)[0]
    slices[::3] = 0
    assert not ganbound.compare(slices, slices).differ
    assert ganbound.compare(slices, np.concatenate([slices, 0 * slices, 0 * slices])).differ

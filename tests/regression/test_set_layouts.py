"""Globs, tiles, dataset roots, and the file formats that other projects' sets have."""

import numpy as np
import pytest
from helpers.files import write_images

from ganbound.errors import InputError
from ganbound.formats.pixels import UnreadableImageError
from ganbound.formats.stack import OutputMetadata
from ganbound.images.matching import match_paired_images
from ganbound.images.paths import get_location_path
from ganbound.images.sources import open_domains, open_source

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (6, 8, 10, 3), np.uint8)
VOXELS = RNG.integers(-1000, 1000, (3, 8, 10), np.int16)


def write_volume(path):
    """Write VOXELS with flipped and exchanged axes."""
    itk = pytest.importorskip("SimpleITK")
    image = itk.GetImageFromArray(VOXELS)
    image.SetDirection((0, 1, 0, 1, 0, 0, 0, 0, -1))
    image.SetOrigin((5, -7, 20))
    path.parent.mkdir(parents=True, exist_ok=True)
    itk.WriteImage(image, str(path))
    return path


@pytest.mark.parametrize("suffix", [".mha", ".mhd", ".nrrd", ".nhdr"])
def test_itk_volume_equals_nifti_and_round_trips(suffix, tmp_path):
    images, expected = (
        open_source(write_volume(tmp_path / f"scan{s}"), "input") for s in (suffix, ".nii")
    )
    slices = np.stack([expected.read_image(index) for index in range(3)])
    assert (np.stack([images.read_image(index) for index in range(3)]) == slices).all()
    [(stack, _)] = images.get_volume(0).files.values()
    path = tmp_path / f"output{stack.output_suffix}"
    path.write_bytes(stack.encode_slices(slices, OutputMetadata("HU", -1000, 1000, "")))
    written = open_source(path, "output")
    assert written.get_volume(0).is_synthetic
    assert (written.read_image(1) == slices[1]).all()
    assert [*match_paired_images(expected, written, "output").values()] == written.names


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
@pytest.mark.parametrize("data_file", ["../scan.raw", "{}/scan.raw", "LIST", "s%d.raw 1 3 1"])
def test_header_cannot_name_data_outside_its_directory(suffix, data_file, tmp_path):
    header = write_volume(tmp_path / f"scan{suffix}").read_text()
    (tmp_path / "set").mkdir()
    path = tmp_path / "set" / f"scan{suffix}"
    path.write_text(header.replace("scan.raw", data_file.format(tmp_path)))
    with pytest.raises(UnreadableImageError, match="names the data file"):
        open_source(path, "input").read_image(0)


@pytest.mark.parametrize("suffix", [".mha", ".nrrd"])
def test_truncated_volume_is_unreadable(suffix, tmp_path):
    path = write_volume(tmp_path / f"scan{suffix}")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnreadableImageError, match="truncated"):
        open_source(path, "input").read_image(0)


def test_ppm_file_is_read_as_rgb(tmp_path):
    images = open_source(write_images(tmp_path, IMAGES, ".ppm"), "input")
    assert (images.read_image(1) == IMAGES[1]).all()


def test_glob_selects_files_of_each_patient(tmp_path):
    root = tmp_path / "task[1]"
    for name in ("p1/mr", "p1/ct", "p2/mr", "p2/ct", ".trash/mr"):
        write_volume(root / f"{name}.mha")
    inputs, truth = (open_source(root / "*" / f"{name}.mha", name) for name in ("mr", "ct"))
    matches = match_paired_images(inputs, truth, "true output")
    assert len(matches) == len(inputs.names) == 6
    assert matches["p2/mr.mha/00001"] == "p2/ct.mha/00001"
    assert open_source(inputs.location, "input").names == inputs.names
    assert get_location_path(inputs.location) == root
    with pytest.raises(InputError, match=r"No image in .* matches \*/pet\.mha"):
        open_source(root / "*/pet.mha", "input")


def test_glob_selects_directories(tmp_path):
    for name in ("p1/mr", "p1/ct"):
        write_images(tmp_path / name, IMAGES[:1])
    assert open_source(tmp_path / "*/mr", "input").names == ["p1/mr/00.png"]


def test_tile_is_read_from_padded_grid(tmp_path):
    padded = np.pad(IMAGES, [(0, 0), (2, 0), (2, 0), (0, 0)])
    grid = np.vstack([np.hstack(padded[:3]), np.hstack(padded[3:])])
    write_images(tmp_path, [np.pad(grid, [(0, 2), (0, 2), (0, 0)])])
    assert (open_source(f"{tmp_path}:5of3x2+2", "output").read_image(0) == IMAGES[4]).all()
    with pytest.raises(UnreadableImageError, match="38x22 px do not divide into 3 columns"):
        open_source(f"{tmp_path}:5of3x2", "output").read_image(0)
    with pytest.raises(InputError, match="expected 1 to 3"):
        open_source(f"{tmp_path}:4of3", "output")


@pytest.mark.parametrize("layout", ["train/{}", "train_{}", "{}/train"])
def test_dataset_root_provides_both_sets(layout, tmp_path):
    expected = [write_images(tmp_path / layout.format(letter), IMAGES[:1]) for letter in "AB"]
    assert [images.path for images in open_domains(tmp_path, None)] == expected


def test_channel_axis_is_common_to_set(tmp_path):
    for index, shape in enumerate([(8, 8, 30), (8, 20, 6), (8, 20, 40)]):
        np.save(tmp_path / f"{index}.npy", RNG.random(shape))
    images = open_source(tmp_path, "input")
    assert [images.read_image(index).shape[2] for index in range(3)] == [8, 8, 8]
    assert "(channels, height, width)" in images.note

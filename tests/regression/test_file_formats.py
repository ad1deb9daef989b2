"""Unusual, corrupt and oversized image files, read as image sets and through the commands."""

import os
import struct
import subprocess
import sys
import zipfile
import zlib

import cv2
import nibabel
import numpy as np
import pytest
import tifffile
import torch
from helpers.files import write_images
from helpers.images import create_image_set, get_all_views
from helpers.saving import (
    LOSSLESS_WRITERS,
    RESCALING_WRITERS,
    create_pillow_writer,
    create_tiff_writer,
    quantize_colors,
    save_dicom,
    save_images,
    write_npy,
)
from helpers.settings import TINY_AUDIT, TINY_SEARCH, TINY_TRAINING
from PIL import Image

import ganbound
from ganbound import InputError
from ganbound.images import listing

ALL_WRITERS = LOSSLESS_WRITERS | RESCALING_WRITERS

# Runs the CLI with 1 GiB of address space beyond what its imports use.
MEMORY_LIMITED_CLI_SCRIPT = """
import resource, nibabel, pydicom
from ganbound import translate
from ganbound.cli.app import main
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**30,) * 2)
main()
"""


def load_views(images):
    with create_image_set(images) as image_set:
        return get_all_views(image_set)


def write_mixed_format_images(directory, images):
    """Write each image in another format, with unusual names, a symlink and unrelated files."""
    for index, (pixels, writer) in enumerate(zip(images, LOSSLESS_WRITERS.values(), strict=True)):
        writer(pixels, directory / f"{index:02d} v1.2 ü 画像")
    write_images(directory / ".ipynb_checkpoints", images[:1])
    for name in (".DS_Store", "._00.png", "Thumbs.db", "README"):
        (directory / name).write_text("not an image")
    link_path = directory / "00 v1.2 ü 画像.PNG"
    link_path.symlink_to(link_path.rename(directory.parent / f"{directory.name}.png"))


def encode_png_chunk(chunk_type, data):
    checksum = zlib.crc32(chunk_type + data).to_bytes(4)
    return struct.pack(">I", len(data)) + chunk_type + data + checksum


def write_oversized_files(directory):
    """Write six files that each exceed a size limit, and take little disk space."""
    directory.mkdir()
    header = encode_png_chunk(b"IHDR", struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0))
    content = b"\x89PNG\r\n\x1a\n" + header + encode_png_chunk(b"IDAT", b"x")
    (directory / "a.png").write_bytes(content)
    tifffile.imwrite(directory / "b.tif", shape=(13_000, 13_000), dtype="uint8")
    np.lib.format.open_memmap(directory / "c.npy", "w+", "uint8", (64, 64, 600)).flush()
    nifti_header = nibabel.Nifti1Header()
    nifti_header.set_data_shape((2000, 2000, 2000))
    (directory / "d.nii").write_bytes(nifti_header.binaryblock + bytes(4))
    save_dicom(directory / "e.dcm", np.zeros((4, 4), np.uint16), "CT", NumberOfFrames=10**9)
    Image.new("L", (100_000, 1)).save(directory / "f.png")
    return directory


@pytest.mark.parametrize("format_name", ALL_WRITERS)
def test_image_set_is_independent_of_file_format(format_name, source_images, tmp_path):
    images = quantize_colors(source_images[:, :24])
    save_images(tmp_path, images, ALL_WRITERS[format_name])
    torch.testing.assert_close(load_views(tmp_path), load_views(images))


@pytest.mark.parametrize(
    "writer",
    [
        create_pillow_writer(".png", "RGB"),
        create_pillow_writer(".png", "LA"),
        create_pillow_writer(".png", "1"),
        create_pillow_writer(".tif", "LA"),
        create_pillow_writer(".tif", "1", compression="group4"),
        create_tiff_writer(lambda pixels: 255 - pixels, photometric="miniswhite"),
    ],
)
def test_image_set_reads_grayscale_content_as_one_channel(writer, target_images, tmp_path):
    images = (target_images[..., 0] > 127) * np.uint8(255)
    assert torch.equal(load_views(save_images(tmp_path, images, writer)), load_views(images))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_image_set_composites_transparent_line_art_on_white(suffix, target_images, tmp_path):
    line_art = np.zeros((16, 32, 32, 4), np.uint8)
    line_art[..., 3] = 255 - target_images[..., 0]
    write_images(tmp_path, line_art, suffix)
    assert torch.equal(load_views(tmp_path), load_views(target_images[..., 0]))


@pytest.mark.parametrize("channel_count", [2, 4, 7])
@pytest.mark.parametrize("writer", [write_npy, create_tiff_writer()])
def test_image_set_preserves_all_channels(channel_count, writer, tmp_path):
    images = np.random.default_rng(0).integers(0, 4000, (8, 24, 32, channel_count), np.uint16)
    assert torch.equal(load_views(save_images(tmp_path, images, writer)), load_views(images))


def test_image_set_uses_one_range_for_negative_floats(source_images, tmp_path):
    images = source_images[..., 0] * 2.5 - 300
    for index, pixels in enumerate(images):
        cv2.imwrite(str(tmp_path / f"{index:02d}.tif"), pixels)
    with create_image_set(tmp_path, size=32) as image_set:
        domain, views = image_set.domain, get_all_views(image_set)
    assert (domain.low, domain.high) == (images.min(), images.max())
    np.testing.assert_allclose(domain.from_unit_range(views[:, 0].numpy()), images, atol=1e-3)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".bmp", ".tif", ".npy"])
@pytest.mark.parametrize("size_fraction", [0, 0.02, 0.5, 0.9])
def test_image_set_skips_and_names_truncated_file(suffix, size_fraction, source_images, tmp_path):
    write_images(tmp_path, source_images)
    writer = write_npy if suffix == ".npy" else create_pillow_writer(suffix)
    writer(source_images[0].repeat(4, 0).repeat(4, 1), tmp_path / "truncated")
    path = tmp_path / f"truncated{suffix}"
    os.truncate(path, int(size_fraction * path.stat().st_size))
    with create_image_set(tmp_path) as image_set:
        counts = image_set.file_counts
    assert (counts.used, [*counts.skipped_files]) == (16, [path.name])


def test_image_set_rejects_too_many_files(image_directories, monkeypatch):
    monkeypatch.setattr(listing, "MAX_IMAGE_COUNT", 10)
    with pytest.raises(InputError, match="more than 10 images"):
        create_image_set(image_directories[0])


def test_commands_are_independent_of_file_formats_and_names(
    source_images, target_images, true_outputs, tmp_path
):
    def run_commands(root, write_directory):
        source, target, truth = directories = [root / name for name in ("a", "b", "true")]
        image_sets = source_images, target_images, true_outputs
        for directory, images in zip(directories, image_sets, strict=True):
            directory.mkdir(parents=True)
            write_directory(directory, quantize_colors(images))
        settings = TINY_TRAINING | {"epochs": 1, "checkpoints": 1}
        run = ganbound.train(source, target, out=root / "run", **settings)
        output_paths = ganbound.translate(run, source, out=root / "out").outputs.values()
        validation = ganbound.validate(run, source, truth)
        comparison = ganbound.compare(target, truth)
        results = [
            run,
            ganbound.audit(source, target, truth, root / "out", out=root / "audit", **TINY_AUDIT),
            ganbound.select(source, target, out=root / "s", space={"depth": [1]}, **TINY_SEARCH),
            ganbound.score(run, source, outputs=truth, out=root / "scores"),
            validation,
        ]
        return {
            "file_counts": {
                (counts.found, counts.used)
                for result in (*results, comparison)
                for counts in result.files.values()
            },
            "outputs": [np.asarray(Image.open(path)).tolist() for path in output_paths],
            "estimates": sorted(image.estimate for result in results for image in result.images),
            "true_error": validation.true_error,
            "discrepancy": comparison.discrepancy,
        }

    expected = run_commands(tmp_path / "png", write_images)
    assert run_commands(tmp_path / "mixed", write_mixed_format_images) == expected
    assert expected["file_counts"] == {(16, 16)}


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit requires Linux")
def test_translate_skips_oversized_files_within_memory_limit(train_result, tmp_path):
    inputs = write_oversized_files(tmp_path / "inputs")
    arguments = ["translate", train_result.run, inputs, "--device=cpu", "--out", tmp_path / "out"]
    command = [sys.executable, "-c", MEMORY_LIMITED_CLI_SCRIPT, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, "Traceback" in process.stderr) == (2, False)
    skip_messages = [line for line in process.stderr.splitlines() if line.startswith("Skipped")]
    assert len(skip_messages) == 6
    assert all("exceeds the limit" in message for message in skip_messages)


def test_audit_rejects_checkpoint_with_oversized_content(image_directories, tmp_path):
    with zipfile.ZipFile(checkpoint := tmp_path / "G.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/0", bytes(100))
        # Only the archive's index declares this uncompressed size.
        archive.getinfo("data/0").file_size = 5 * 2**30
    with pytest.raises(InputError, match=r"5\.0 GiB"):
        ganbound.audit(*image_directories, checkpoint, out=tmp_path / "run", **TINY_AUDIT)

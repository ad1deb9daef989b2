import os
import stat
from typing import NamedTuple
from unittest import mock

import pytest
import torch
from helpers.files import write_images
from helpers.images import create_image_set, get_all_views

from ganbound.formats import codec
from ganbound.images import cache, image_set
from ganbound.images.proxies import MemoryMappedImageSet


class LoadResult(NamedTuple):
    # Everything that the image set exposes.
    contents: dict
    decode_count: int


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Enable the cache, even for new files that decode quickly."""
    monkeypatch.setenv("GANBOUND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_MIN_FILE_AGE_SECONDS", -1)
    monkeypatch.setattr(image_set, "_MIN_DECODE_SECONDS", -1)
    return tmp_path / "cache"


@pytest.fixture
def image_directory(tmp_path, source_images):
    """16 images of different heights."""
    images = [image[: 17 + index] for index, image in enumerate(source_images)]
    return write_images(tmp_path / "images", images)


def load_image_set(path, **settings):
    with (
        mock.patch.object(codec, "decode_image", wraps=codec.decode_image) as decode_image,
        create_image_set(path, **settings) as images,
    ):
        crops = get_all_views(images)
        proxy = MemoryMappedImageSet(images.layout, images.to_memmap())
        assert torch.equal(get_all_views(proxy), crops)
        contents = {
            "names": images.names,
            "domain": images.domain,
            "fingerprint": images.fingerprint,
            "file_counts": images.file_counts,
            "crops": crops.tolist(),
        }
    return LoadResult(contents, decode_image.call_count)


@pytest.mark.parametrize("fit", ["scale", "crop"])
def test_cache_hit_returns_same_contents_without_decoding(cache_directory, image_directory, fit):
    contents, decode_count = load_image_set(image_directory, fit=fit)
    assert decode_count == 16
    assert load_image_set(image_directory, fit=fit) == (contents, 0)
    assert [stat.S_IMODE(path.stat().st_mode) for path in cache_directory.iterdir()] == [0o600]


def test_cache_misses_after_change_to_content_name_or_settings(image_directory, source_images):
    write_images(image_directory, source_images, ".bmp")
    original_contents = load_image_set(image_directory).contents
    # Replace a file while preserving its size and modification time.
    original_stat = (image_directory / "00.bmp").stat()
    write_images(image_directory, source_images[1:2], ".bmp")
    os.utime(image_directory / "00.bmp", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert load_image_set(image_directory).contents != original_contents
    (image_directory / "01.png").rename(image_directory / "01a.png")
    assert "01a.png" in load_image_set(image_directory).contents["names"]
    assert load_image_set(image_directory, size=20).decode_count == 32
    assert load_image_set(image_directory, fit="crop").decode_count == 32
    assert load_image_set(f"{image_directory}:left").decode_count == 32


@pytest.mark.parametrize("length", [0, 5, 1000, -3])
def test_cache_replaces_truncated_entry(cache_directory, image_directory, length):
    contents = load_image_set(image_directory).contents
    [entry_path] = cache_directory.iterdir()
    entry_path.write_bytes(entry_path.read_bytes()[:length])
    assert load_image_set(image_directory) == (contents, 16)
    assert load_image_set(image_directory) == (contents, 0)


def test_cache_evicts_only_oldest_entry(cache_directory, image_directory, monkeypatch):
    load_image_set(image_directory, size=16)
    [oldest_entry] = cache_directory.iterdir()
    unrelated_file = cache_directory / "notes.txt"
    unrelated_file.write_text("user data")
    load_image_set(image_directory, size=17)
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 3 * oldest_entry.stat().st_size)
    os.utime(oldest_entry, (0, oldest_entry.stat().st_mtime - 60))
    load_image_set(image_directory, size=18)
    assert unrelated_file.exists()
    assert not oldest_entry.exists()
    assert load_image_set(image_directory, size=17).decode_count == 0


@pytest.mark.parametrize(
    "cause", ["disabled", "recent_files", "corrupt_file", "inside_input", "unwritable"]
)
def test_cache_writes_no_entry_when_unusable(cause, image_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    match cause:
        case "disabled":
            monkeypatch.setenv("GANBOUND_CACHE", "off")
        case "recent_files":
            monkeypatch.setattr(cache, "_MIN_FILE_AGE_SECONDS", 600)
        case "corrupt_file":
            (image_directory / "corrupt.png").write_text("not an image")
        case "inside_input":
            monkeypatch.setenv("GANBOUND_CACHE", str(image_directory / ".cache"))
        case "unwritable":
            (tmp_path / "file").touch()
            monkeypatch.setenv("GANBOUND_CACHE", str(tmp_path / "file" / "cache"))
    assert load_image_set(image_directory) == load_image_set(image_directory)
    assert not [*tmp_path.rglob("*.ganbound-set")]

import os

import pytest

from ganbound.errors import InputError
from ganbound.storage.files import check_directory_empty, check_output_directory, write_atomic


def test_write_atomic_preserves_previous_content_on_failure(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    write_atomic(path := tmp_path / "run" / "result.json", "previous")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomic(path, "new")
    assert path.read_text() == "previous"
    assert [*path.parent.iterdir()] == [path]


def test_check_output_directory_rejects_file(tmp_path):
    (path := tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        check_output_directory(path, [])


def test_check_output_directory_rejects_only_paths_inside_input(tmp_path):
    input_directories = [None, tmp_path / "images"]
    check_output_directory(tmp_path / "images-output", input_directories)
    with pytest.raises(InputError, match="is inside the input directory"):
        check_output_directory(tmp_path / "run" / ".." / "images" / "output", input_directories)


def test_check_directory_empty_skips_ignored_names_and_os_metadata(tmp_path):
    for name in (".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    check_directory_empty(tmp_path, ["notes.txt"])
    with pytest.raises(InputError, match=r"is not empty: it contains notes\.txt"):
        check_directory_empty(tmp_path)

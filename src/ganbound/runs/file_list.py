"""The files that a command wrote to its output directory. No other file is ever deleted."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ganbound.storage.files import get_partial_path


def format_file_list(names: Iterable[str]) -> str:
    """Return text for `read_file_list`, which may be appended to an existing list."""
    # The line break comes first, in case a killed command left half a line.
    return "".join(f"\n{json.dumps(name)}" for name in sorted(names))


def delete_listed_files(directory: Path, names: Iterable[str]) -> None:
    """Delete the files `names` under `directory`, and the subdirectories that become empty."""
    root = directory.resolve()
    for name in names:
        path = directory / name
        # The directory may come from someone else, so its list is not trusted.
        if not (parent := path.parent.resolve()).is_relative_to(root) or path.is_dir():
            continue
        path.unlink(missing_ok=True)
        get_partial_path(path).unlink(missing_ok=True)
        with suppress(OSError):
            while parent != root:
                parent.rmdir()
                parent = parent.parent

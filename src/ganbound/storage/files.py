"""Atomic writes, content digests and output directory checks."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ganbound.errors import InputError

PARTIAL_SUFFIX = ".partial"

_FILE_MANAGER_METADATA_NAMES = ".DS_Store", "Thumbs.db"
_MAX_NAME_BYTES = 255


def write_atomic(path: Path, content: bytes | str, durable: bool = True) -> None:
    """Replace `path` atomically, so that a crash or a full disk leaves the previous content.

    Args:
        path: The destination. Missing parent directories are created.
        content: Bytes, or text to encode as UTF-8.
        durable: Whether to fsync, which also protects against power loss but takes longer than
            generating a small image.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = get_partial_path(path)
    try:
        with partial_path.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def get_partial_path(path: Path) -> Path:
    """Return the temporary file through which `write_atomic` writes `path`."""
    is_too_long = len(os.fsencode(path.name + PARTIAL_SUFFIX)) > _MAX_NAME_BYTES
    return path.with_name(
        (compute_digest(path.name) if is_too_long else path.name) + PARTIAL_SUFFIX
    )


def compute_digest(content: object) -> str:
    """Hash JSON-serializable `content` to 16 hexadecimal digits, usable as a file name."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def compute_path_digest(path: Path) -> str:
    """Hash the resolved `path`, so that it can be recognized without being stored."""
    return compute_digest(os.path.normcase(path.resolve()))


def compute_file_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_output_directory(
    output_directory: Path, input_directories: Iterable[Path | None]
) -> None:
    """Raise `InputError` if `output_directory` is a file or is inside an input directory.

    Links within an input directory count as part of it, since images are listed through them.
    None entries of `input_directories` represent in-memory inputs and are ignored.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(
            f"Output path {output_directory} is a file. Set --out to a new or empty directory."
        )
    resolved_output, visited = output_directory.resolve(), set()
    pending = [(path, path.resolve()) for path in input_directories if path is not None]
    while pending:
        directory, resolved = pending.pop()
        if resolved_output.is_relative_to(resolved):
            raise InputError(
                f"Output directory {output_directory} is inside the input directory {directory}. "
                "Set --out to a path outside it."
            )
        if resolved not in visited:
            visited.add(resolved)
            with suppress(OSError), os.scandir(directory) as entries:
                # A broken link is included, since creating `output_directory` may repair it.
                paths = (Path(e) for e in entries if not (e.name.startswith(".") or e.is_file()))
                pending += ((path, path.resolve()) for path in paths)


def check_directory_writable(directory: Path) -> None:
    """Raise `InputError` unless files can be created in `directory`, which need not exist."""
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write to {directory}: {existing} is a file. Use another --out.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(
            f"Cannot write to {directory}: {existing} is not a writable directory. "
            "Change its permissions, or use another --out."
        )


def check_directory_empty(directory: Path, ignored_names: Iterable[str] = ()) -> None:
    """Raise `InputError` if `directory` has entries besides `ignored_names` and OS metadata."""
    names = {entry.name for entry in directory.iterdir()} if directory.is_dir() else set()
    if unexpected_names := names - {*ignored_names, *_FILE_MANAGER_METADATA_NAMES}:
        raise InputError(
            f"Output directory {directory} is not empty: it contains {min(unexpected_names)}. "
            "Set --out to a new or empty directory."
        )

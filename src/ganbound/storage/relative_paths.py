"""Paths as they are stored: relative to the output directory, and without the user's name."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

# Every directory of a pretrained model has this file.
MODEL_CONFIG_FILE = "config.json"

_HOME_PREFIX, _USER_PLACEHOLDER = "~", "$USER"
_STORED_PREFIXES = ".", "..", _HOME_PREFIX
# The fields that may quote a path. Names of candidates and images are keys, and never change.
_TEXT_FIELDS = {"note", "notes", "explanation", "advice", "settings", "skipped_files"}
_ROW_FIELDS = {"candidates", "baselines", "trials", "files", "file_counts"}


def to_stored_path(path: str, base_directory: Path) -> str:
    """Return the absolute `path` relative to `base_directory`, as `./`, `../` or `~/` and more."""
    base, home = base_directory.resolve(), _get_home_directory()
    if Path(path).is_relative_to(home) and not base.is_relative_to(home):
        parts = _HOME_PREFIX, *Path(path).relative_to(home).parts
    elif Path(path).anchor != base.anchor:
        return path  # No relative path leads to another drive.
    else:
        parts = Path(os.path.relpath(path, base)).parts
        parts = parts if parts[:1] == ("..",) else (".", *parts)
    return "/".join(_USER_PLACEHOLDER if part == home.name else part for part in parts)


def from_stored_path(text: str, base_directory: Path) -> str:
    """Invert `to_stored_path`. Any other `text`, such as an absolute path, is returned as it is."""
    if (prefix := text.partition("/")[0]) not in _STORED_PREFIXES:
        return text
    home = _get_home_directory()
    parts = [home.name if p == _USER_PLACEHOLDER else p for p in PurePosixPath(text).parts]
    if prefix == _HOME_PREFIX:
        return str(home.joinpath(*parts[1:]))
    return os.path.normpath(base_directory.resolve().joinpath(*parts))


def to_stored_text(text: str, base_directory: Path) -> str:
    """Apply `to_stored_path` if `text` is an absolute path. Return any other `text` as it is."""
    return to_stored_path(text, base_directory) if Path(text).is_absolute() else text


def locate_model_directory(text: str, base_directory: Path) -> str:
    """`from_stored_path` for a setting, whose only paths are directories of pretrained models.

    If `base_directory` was moved alone, the model is searched with `iterate_moved_paths`.
    """
    if not Path(location := from_stored_path(text, base_directory)).is_absolute():
        return location
    paths = map(Path, (location, *iterate_moved_paths(location, base_directory)))
    return str(next((p for p in paths if os.access(p / MODEL_CONFIG_FILE, os.R_OK)), location))


def convert_features_path(
    settings: Mapping[str, Any], convert_path: Callable[[str, Path], str], base_directory: Path
) -> dict[str, Any]:
    """Return a copy of method `settings`. Only `features` can be a path, and is converted."""
    if not isinstance(features := settings.get("features"), str):
        return dict(settings)
    return {**settings, "features": convert_path(features, base_directory)}


def iterate_moved_paths(path: str, base_directory: Path) -> Iterator[str]:
    """Yield where `path` may be if `base_directory` was moved. The caller checks the content.

    Each is a suffix of `path`, longest first, under an ancestor of `base_directory` or of the
    working directory.
    """
    parts, directories = Path(path).parts, (base_directory.resolve(), Path.cwd())
    ancestors = dict.fromkeys(a for d in directories for a in (d, *d.parents))
    for start, ancestor in product(range(1, len(parts)), ancestors):
        yield str(ancestor.joinpath(*parts[start:]))


class PathRelativizer:
    """Rewrites the absolute paths that messages quote, relative to `base_directory`.

    A path is recognized if it shares a directory with `base_directory`, the home directory or
    one of `known_paths`.
    """

    def __init__(self, base_directory: Path, known_paths: Iterable[Path]) -> None:
        self._base_directory = base_directory
        paths = [base_directory, _get_home_directory(), *known_paths]
        paths = [spelling for path in paths for spelling in (path.absolute(), path.resolve())]
        prefixes = {str(a) for path in paths for a in (path, *path.parents) if a != a.parent}
        alternatives = "|".join(map(re.escape, sorted(prefixes, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![^\s'\"(=])(?:{alternatives})(?![\w-]|\.\w)")

    def convert_value(self, value: Any) -> Any:
        """Return a copy of a string, or of nested lists and dictionaries of them."""
        if isinstance(value, str):
            return self._pattern.sub(lambda m: to_stored_path(m[0], self._base_directory), value)
        if isinstance(value, list):
            return [self.convert_value(item) for item in value]
        if isinstance(value, dict):
            return {key: self.convert_value(item) for key, item in value.items()}
        return value

    def convert_model(self, model: BaseModel) -> None:
        """Convert the notes, messages and settings of `model` and of its rows, in place."""
        for name, value in model:
            if name in _TEXT_FIELDS and (converted := self.convert_value(value)) != value:
                setattr(model, name, converted)
            elif name in _ROW_FIELDS:
                rows = [*value.values()] if isinstance(value, dict) else value
                for row in rows if isinstance(rows, list) else [rows]:
                    if isinstance(row, BaseModel):
                        self.convert_model(row)


def _get_home_directory() -> Path:
    # `Path.home` raises for a user who has none.
    return Path(os.path.expanduser(_HOME_PREFIX)).resolve()  # noqa: PTH111

"""The base class of all typed settings, with TOML parsing and validation messages."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ganbound.errors import InputError

PathLike = str | os.PathLike[str]

_UNESCAPED_BACKSLASH_PATTERN = re.compile(r"""[^"'#]*"([^"\\]|\\\\)*\\[^\\]""")


class Options(BaseModel):
    """Immutable settings that reject unknown names and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_config(
        cls, config: PathLike | None, overrides: dict[str, Any], **defaults: Any
    ) -> Self:
        """Merge and validate settings.

        Args:
            config: The path of a TOML file, if any.
            overrides: Values that take precedence over `config`. None values are ignored.
            **defaults: Values for the settings that neither `config` nor `overrides` has.
        """
        values = dict(defaults)
        if config is not None:
            path = to_path(config)
            values |= cls._resolve_config_paths(_read_toml(path), path.parent)
        values |= {name: value for name, value in overrides.items() if value is not None}
        return cls._from_values(values)

    @classmethod
    def _resolve_config_paths(cls, values: dict[str, Any], directory: Path) -> dict[str, Any]:
        """Return the `values` of a TOML file in `directory`, with any paths in them resolved."""
        return values

    @classmethod
    def _from_values(cls, values: dict[str, Any]) -> Self:
        """Validate `values`, which holds only the settings that were set explicitly."""
        for name in values:
            if name not in cls.model_fields:
                suggestion = format_suggestion(name, cls.model_fields)
                valid_names = ", ".join(sorted(cls.model_fields))
                raise InputError(
                    f"Unknown setting {name!r}. {suggestion}Valid settings: {valid_names}."
                )
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(format_validation_error(error)) from None


def to_path(path: PathLike) -> Path:
    """Convert a user-supplied path, expanding `~` and rejecting the empty string."""
    if not os.fspath(path):
        raise InputError("A path is empty. Pass '.' for the current directory.")
    # `Path.expanduser` raises for an unknown user name, such as `~old`.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return "Did you mean ...? " with a trailing space, or "" if no valid name is similar."""
    matches = difflib.get_close_matches(str(name), valid_names, n=1)
    return f"Did you mean {matches[0]!r}? " if matches else ""


def format_validation_error(error: ValidationError) -> str:
    """Return the name, value and violated constraint of each invalid setting."""
    return " ".join(map(_format_error_details, error.errors()))


def _format_error_details(details: Any) -> str:
    if not details["loc"]:  # Raised by a model validator, which words its own message.
        return str(details.get("ctx", {}).get("error", details["msg"]))
    return f"Invalid setting {details['loc'][0]}={details['input']!r}: {details['msg']}."


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line_number} of {path} is not UTF-8 text. Save the file as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        _check_backslashes(text, path)
        raise InputError(f"{path} is not valid TOML: {error}. Write `name = value`.") from None
    _check_backslashes(text, path)
    return values


def _check_backslashes(text: str, path: Path) -> None:
    """Reject a double-quoted Windows path, in which TOML parses backslashes as escapes."""
    for line_number, line in enumerate(text.split("\n"), 1):
        if _UNESCAPED_BACKSLASH_PATTERN.match(line):
            raise InputError(
                f"Line {line_number} of {path} has a backslash in double quotes. Put a Windows "
                "path in single quotes, or write it with forward slashes."
            )

"""Assigning a unique name to each candidate argument."""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ganbound.candidates.series import get_series_directory, parse_step
from ganbound.errors import InputError
from ganbound.images.listing import escape_unprintable
from ganbound.images.paths import get_location_path, is_path, parse_image_path
from ganbound.schemas.candidate_spec import CandidateSpec


def name_candidates(
    candidates: Sequence[Any], existing_specs: Sequence[CandidateSpec] = ()
) -> dict[str, Any]:
    """Return `candidates` by name, with paths resolved.

    Args:
        candidates: Paths, callables, sequences of outputs, mappings from names to those, or
            nested lists of them. A path is named by its shortest suffix that is unique and
            joins no series of another directory, and an object by its `__name__` or type.
        existing_specs: Candidates that the run already has. A path reuses one of their names
            only if it contains that candidate.
    """
    named: dict[str, Any] = {}
    # (resolved path, glob and tile) -> absolute path. A symbolic link is named after itself.
    paths = {}
    for candidate in flatten_candidates(candidates):
        if isinstance(candidate, Mapping):
            named |= {str(name): item for name, item in candidate.items()}
        elif is_path(candidate):
            path, glob, tile = parse_image_path(os.fspath(candidate))
            selector = (f"/{glob}" if glob else "") + (f":{tile}" if tile else "")
            paths[path.resolve(), selector] = Path(os.path.abspath(path))  # noqa: PTH100
        else:
            used_names = {*named, *(spec.name for spec in existing_specs)}
            named[_name_object(candidate, used_names)] = candidate

    def is_name_used(name: str, resolved_path: Path) -> bool:
        return name in named or any(
            not get_location_path(spec.location).is_relative_to(resolved_path)
            for spec in existing_specs
            if spec.name == name or spec.name.startswith(f"{name}/")
        )

    def is_series_wrong(name: str, resolved_path: Path, path: Path, depth: int) -> bool:
        """Return whether `name` joins another directory's series, or leaves that of its own."""
        if (series := parse_step(name)[0]) is None:
            return False
        own_series: set[str] = set()
        other_series: set[str] = set()
        for spec in existing_specs:
            directory = get_series_directory(get_location_path(spec.location))
            is_own = directory == get_series_directory(resolved_path)
            (own_series if is_own else other_series).add(spec.series or "")
        if series in own_series:
            return False
        return (
            series in other_series
            or any(own.endswith(f"/{series}") for own in own_series)
            or any(
                parse_step(_format_name(other_path, depth, selector))[0] == series
                and get_series_directory(other_path) != get_series_directory(path)
                for (_, selector), other_path in paths.items()
            )
        )

    for (resolved_path, selector), path in paths.items():
        for depth in range(1, len(path.parts) + 1):
            suffix = path.parts[-depth:]
            name = _format_name(path, depth, selector)
            match_count = sum(
                (other_path.parts[-depth:], other_selector) == (suffix, selector)
                for (_, other_selector), other_path in paths.items()
            )
            is_unique = match_count == 1 and not is_name_used(name, resolved_path)
            if is_unique and not is_series_wrong(name, resolved_path, path, depth):
                break
        named[name] = f"{resolved_path}{selector}"
    if not named:
        raise InputError("CANDIDATE is missing. Pass a directory of outputs or a model.")
    return named


def get_candidate_directories(named: Mapping[str, Any]) -> list[Path]:
    """Return the directory or file of each candidate in `named` that is a path."""
    return [parse_image_path(os.fspath(value))[0] for value in named.values() if is_path(value)]


def _format_name(path: Path, depth: int, selector: str) -> str:
    suffix = Path(*path.parts[-depth:]).as_posix()
    return escape_unprintable(suffix + selector)


def _name_object(candidate: Any, used_names: Collection[str]) -> str:
    base_name = getattr(candidate, "__name__", type(candidate).__name__).strip("<>")
    names = (base_name if number == 1 else f"{base_name}-{number}" for number in itertools.count(1))
    return next(name for name in names if name not in used_names)


def flatten_candidates(candidates: Sequence[Any]) -> Iterator[Any]:
    for item in candidates:
        # A list of images is one candidate's outputs.
        if isinstance(item, list | tuple) and not (item and _is_image(item[0])):
            yield from flatten_candidates(item)
        elif item is not None:
            yield item


def _is_image(item: Any) -> bool:
    return hasattr(item, "getpixel") or getattr(item, "ndim", None) in (2, 3)

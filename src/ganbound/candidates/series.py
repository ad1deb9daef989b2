"""Grouping candidates whose names contain a training step, such as `epoch_5`, into series."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ganbound.images.name_patterns import find_varying_numbers
from ganbound.images.paths import get_location_path
from ganbound.schemas.candidate_spec import CandidateSpec

# A name that contains a training step, such as `epoch_5` or `run/test_10`.
_STEP_PATTERN = re.compile(
    r"(?P<prefix>.*?(?<![a-z])(?:epoch|iter|step|ckpt|checkpoint)[-_ =]?|.*/(?:test|val|train)_)"
    r"(?P<step>\d{1,12})(?P<suffix>\D*)",
    re.IGNORECASE,
)
# Ends the text before a step.
STEP_WORD_PATTERN = re.compile(
    r"(?<![a-z])(e|ep|epoch|it|iter|iteration|step|ckpt|checkpoint)s?[-_ =]?$", re.IGNORECASE
)
# Without such a word, numbers are training steps if they reach this.
_MIN_UNLABELED_STEP = 300


def parse_step(name: str) -> tuple[str | None, int | None]:
    """Return `name` with its step replaced by N, and the step. Both are None if it has none."""
    if match := _STEP_PATTERN.fullmatch(name):
        return f"{match['prefix']}N{match['suffix']}", int(match["step"])
    return None, None


def infer_step(name: str, all_names: Sequence[str]) -> tuple[str | None, int | None]:
    """`parse_step` for a name that differs from others of `all_names` only in its step."""
    for match, numbers in find_varying_numbers(name, all_names):
        prefix, suffix = name[: match.start()], name[match.end() :]
        if STEP_WORD_PATTERN.search(prefix) or numbers[-1] >= _MIN_UNLABELED_STEP:
            return f"{prefix}N{suffix}", int(match[0])
    return None, None


def get_series_directory(path: Path) -> Path | None:
    """Return the parent of the component of `path` that contains a step, if there is one."""
    match = _STEP_PATTERN.fullmatch(path.as_posix())
    return Path(f"{match['prefix']}N").parent if match else None


def assign_series(specs: Sequence[CandidateSpec]) -> None:
    """Set the series and step of each spec that has none. A series has one parent directory."""
    specs_by_series: dict[str, dict[Path | None, list[CandidateSpec]]] = defaultdict(dict)
    for spec in specs:
        series, step = parse_step(spec.name)
        if spec.series is None and series:
            spec.step = step
            directory = get_series_directory(get_location_path(spec.location))
            specs_by_series[series].setdefault(directory, []).append(spec)
    for series, specs_by_directory in specs_by_series.items():
        # `name_candidates` separates the directories, unless the caller chose the names.
        for number, members in enumerate(specs_by_directory.values(), 1):
            for spec in members:
                spec.series = series if number == 1 else f"{series} ({number})"
    directories = [spec for spec in specs if spec.kind == "outputs" and spec.series is None]
    names, locations = [s.name for s in directories], [s.location for s in directories]
    for spec in directories:
        series, step = infer_step(spec.name, names)
        if series and infer_step(spec.location, locations)[1] == step:
            spec.series, spec.step = series, step

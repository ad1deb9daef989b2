"""Checkpoint files of any project: their generators, with the step and direction of each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ganbound.candidates.cyclegan_runs import GeneratorFile, get_sort_key
from ganbound.candidates.generator_files import find_generators
from ganbound.candidates.weight_files import KERAS_SUFFIXES, TORCH_SUFFIXES
from ganbound.errors import CandidateError
from ganbound.images.name_patterns import get_numeric_sort_key

# A number that is not part of a word, as that of A2B is.
_STEP_PATTERN = re.compile(r"(?<![\d.])(?!(?<=[^\W\d_])\d[^\W\d_])\d{1,12}(?!\d)")
_NUMBER_PATTERN = re.compile(r"\d+")
_DIRECTION_PATTERN = re.compile(
    r"(?P<AtoB>(?i:a(2|_?to_?)b|x(2|_?to_?)y)|(?<![A-FH-Z])(AB|XY)|_(ab|xy)|(?i:g(en)?_?a\b))"
    r"|(?P<BtoA>(?i:b(2|_?to_?)a|y(2|_?to_?)x)|(?<![A-FH-Z])(BA|YX)|_(ba|yx)|(?i:g(en)?_?b\b))"
)
# A discriminator's files are as many as a generator's, so only this many of each name are tried.
_MAX_TRIED_COUNT = 3


def list_weight_files(directory: Path) -> list[Path]:
    """Return the checkpoint files directly in `directory`, in the order of their numbers."""
    paths = (
        path
        for path in directory.iterdir()
        if path.name.lower().endswith((*TORCH_SUFFIXES, *KERAS_SUFFIXES))
        and not path.name.startswith(".")
        and path.is_file()
    )
    return sorted(paths, key=lambda path: get_numeric_sort_key(path.name))


def find_checkpoint_generators(paths: Sequence[Path]) -> dict[str, list[GeneratorFile]]:
    """Return the generators in `paths` by the direction that their names state, oldest first.

    Unless every name states one, all count as AtoB. Files whose names differ only in numbers are
    taken to have the same generators.
    """
    paths_by_family = defaultdict(list)
    for path in paths:
        paths_by_family[_NUMBER_PATTERN.sub("N", path.name)].append(path)
    generators = [
        (path, key)
        for family in paths_by_family.values()
        for keys in [_find_generator_keys(family[::-1][:_MAX_TRIED_COUNT])]
        for path in family
        for key in keys
    ]
    texts = [f"{path.name.partition('.')[0]}/{key}" for path, key in generators]
    has_directions = all(map(_DIRECTION_PATTERN.search, texts))
    files_by_direction = defaultdict(list)
    for (path, key), text in zip(generators, texts, strict=True):
        direction = "AtoB"
        if has_directions and (match := _DIRECTION_PATTERN.search(text)):
            direction = "AtoB" if match["AtoB"] else "BtoA"
            text = _DIRECTION_PATTERN.sub("", text)
        stem, _, network = text.partition("/")
        step = next(iter(_STEP_PATTERN.findall(stem)), "")
        family = f"{_STEP_PATTERN.sub('N', stem)}/{network}".rstrip("/")
        files_by_direction[direction].append(GeneratorFile(path, step, key, family))
    return {d: sorted(files, key=get_sort_key) for d, files in sorted(files_by_direction.items())}


def _find_generator_keys(paths: Sequence[Path]) -> list[str]:
    """Return the keys in the first of `paths` that has generators; [""] if it has only one."""
    for path in paths:
        with suppress(CandidateError):
            keys = [*find_generators(path)]
            return keys if len(keys) > 1 else [""]
    return []

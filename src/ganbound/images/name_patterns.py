"""Infers from all file names at once how they refer to the inputs, as `AtoB_{input}` does.

A pattern is a relative path without its extension, with these placeholders.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from ganbound.errors import InputError
from ganbound.images.listing import EXTENSION_PATTERN, SUFFIXES

# The part of a name that identifies an input.
INPUT = "{input}"
# Parts that differ between the files of a set, and identify no input.
NUMBER, ANY_NAME = "{number}", "{name}"
# The number that distinguishes several outputs for one input.
SAMPLE = "{sample}"
PLACEHOLDER_PATTERN = re.compile("|".join(map(re.escape, (INPUT, NUMBER, ANY_NAME, SAMPLE))))
DIGITS_PATTERN = re.compile(r"\d+")

_TOKEN_PATTERN = re.compile(r"\d+|[^\W\d_]+")
_EXPRESSIONS = {INPUT: ".+", NUMBER: r"\d+", ANY_NAME: "[^/]+", SAMPLE: r"\d+"}

type _Key = tuple[str, ...]


class NamedSet(NamedTuple):
    """Images whose names follow one pattern, with at most one for each input."""

    # Empty for images that are simply named after their inputs.
    pattern: str
    names: list[str]
    # By input name. Empty if the names identify no input.
    matches: dict[str, str]
    # Whether the names contain only a number of the input's name, which a counter does too.
    is_numeric: bool = False

    def describe_pattern(self) -> str:
        input_name, name = next(iter(self.matches.items()))
        return (
            f"The files are named {self.pattern}, so {split_slice_number(name)[0]} belongs to the "
            f"input {split_slice_number(input_name)[0]}, and so on."
        )


class _Reference(NamedTuple):
    """One reading of a file name."""

    pattern: str
    input_stem: str
    key: _Key


def split_slice_number(name: str) -> tuple[str, str]:
    """Return the file of the image `name`, and its slice number or ""."""
    file_name, _, number = name.rpartition("/")
    is_slice = number.isdecimal() and file_name.lower().endswith(SUFFIXES)
    return (file_name, number) if is_slice else (name, "")


def get_numeric_sort_key(name: str) -> str:
    """Order 2.png before 10.png."""
    return DIGITS_PATTERN.sub(lambda match: match[0].zfill(32), name)


def count_common_ends(sequences: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Return how many items all `sequences` start with, and how many they end with."""

    def count_common_items(step: int) -> int:
        columns = zip(*(sequence[::step] for sequence in sequences), strict=False)
        return sum(1 for _ in takewhile(lambda column: len({*column}) == 1, columns))

    return count_common_items(1), count_common_items(-1)


def find_varying_numbers(
    text: str, all_texts: Sequence[str]
) -> list[tuple[re.Match[str], list[int]]]:
    """Return each number of `text` in which alone others differ, and its values. Last first."""
    results = []
    for match in DIGITS_PATTERN.finditer(text):
        prefix, suffix = text[: match.start()], text[match.end() :]
        parts = (
            other[len(prefix) : len(other) - len(suffix)]
            for other in all_texts
            if other.startswith(prefix) and other.endswith(suffix)
        )
        if len(numbers := sorted(int(part) for part in parts if part.isdecimal())) > 1:
            results.append((match, numbers))
    return results[::-1]


def select_names(names: Iterable[str], pattern: str) -> list[str]:
    """Return those of `names` that fit `pattern`."""
    parts = re.split(f"({PLACEHOLDER_PATTERN.pattern})", pattern)
    expression = re.compile("".join(_EXPRESSIONS.get(part) or re.escape(part) for part in parts))
    return [name for name in names if expression.fullmatch(_get_stem(name))]


def find_named_sets(input_names: Sequence[str], names: Sequence[str]) -> list[NamedSet]:
    """Partition `names` by their patterns.

    Raises:
        InputError: Two files of one input differ only in their extensions.
    """
    input_files, files = _group_by_stem(input_names), _group_by_stem(names)
    references = _choose_references([*input_files], [*files])
    stems_by_pattern: dict[str, list[str]] = defaultdict(list)
    for stem, reference in references.items():
        stems_by_pattern[reference.pattern].append(stem)
    unmatched = _find_counter_patterns([stem for stem in files if stem not in references])
    for stem, pattern in unmatched.items():
        # Such a file continues a set's numbers beyond those of the inputs.
        is_leftover = pattern.replace(NUMBER, INPUT) in stems_by_pattern
        stems_by_pattern[pattern.replace(NUMBER, INPUT) if is_leftover else pattern].append(stem)
    sets = []
    for pattern, stems in sorted(stems_by_pattern.items()):
        own = {stem: references[stem] for stem in stems if stem in references}
        matches: dict[str, str] = {}
        for stem, reference in own.items():
            matches |= _match_slices(input_files[reference.input_stem], files[stem])
        is_numeric = all(token.isdecimal() for r in own.values() for token in r.key)
        own_names = [name for stem in stems for name in files[stem]]
        ordered = {name: matches[name] for name in input_names if name in matches}
        sets.append(NamedSet(pattern, own_names, ordered, is_numeric))
    return sets


def find_counter_values(names: Sequence[str]) -> dict[str, int]:
    """Return the number of each of `names`, or nothing unless they differ only in one number."""
    stems = [_get_stem(name) for name in names]
    patterns = set(_find_counter_patterns(stems).values())
    if len(patterns) != 1 or NUMBER not in (pattern := patterns.pop()):
        return {}
    prefix, _, suffix = pattern.partition(NUMBER)
    return {
        name: int(stem.removeprefix(prefix).removesuffix(suffix))
        for name, stem in zip(names, stems, strict=True)
    }


def _get_stem(name: str) -> str:
    return EXTENSION_PATTERN.sub("", split_slice_number(name)[0])


def _group_by_stem(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_get_stem(name)].append(name)
    return groups


def _match_slices(input_names: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Pair the images of two files, which are single images or slices."""
    name_by_number: dict[str, str] = {}
    for name in names:
        if (first := name_by_number.setdefault(split_slice_number(name)[1], name)) != name:
            raise InputError(
                f"{first} and {name} both match the input {input_names[0]}. Keep one of them, or "
                "select one format with a pattern such as 'DIRECTORY/*.png'."
            )
    numbers = {name: split_slice_number(name)[1] for name in input_names}
    return {name: name_by_number[n] for name, n in numbers.items() if n in name_by_number}


def _to_key(tokens: Iterable[str]) -> _Key:
    return tuple(unicodedata.normalize("NFC", token).casefold() for token in tokens)


def _index_inputs(stems: Sequence[str]) -> dict[_Key, str]:
    """Map each token sequence that identifies an input to its stem.

    That is its path or its file name, with or without the tokens that all inputs start or end with.
    """
    index: dict[_Key, str] = {}
    for texts in stems, [stem.rpartition("/")[2] for stem in stems]:
        keys = [_to_key(_TOKEN_PATTERN.findall(text)) for text in texts]
        start, end = count_common_ends(keys)
        for variants in keys, [k[start:] for k in keys], [k[start : len(k) - end] for k in keys]:
            counts = Counter(variants)
            for key, stem in zip(variants, stems, strict=True):
                if key and counts[key] == 1:
                    index.setdefault(key, stem)
    return index


def _iterate_references(
    stem: str, index: dict[_Key, str], key_lengths: Iterable[int]
) -> Iterator[_Reference]:
    tokens = [*_TOKEN_PATTERN.finditer(stem)]
    words = _to_key(token[0] for token in tokens)
    for length in key_lengths:
        texts: dict[_Key, list[tuple[int, int]]] = defaultdict(list)
        for start in range(len(words) - length + 1):
            if (key := words[start : start + length]) in index:
                texts[key].append((tokens[start].start(), tokens[start + length - 1].end()))
        for key, spans in texts.items():
            # A name may repeat its input, as case7/case7_out does, or resemble it by coincidence.
            for chosen in [*([span] for span in spans), *([spans] if len(spans) > 1 else [])]:
                pattern = stem
                for start, end in reversed(chosen):
                    pattern = pattern[:start] + INPUT + pattern[end:]
                yield _Reference(pattern, index[key], key)


def _choose_references(input_stems: Sequence[str], stems: Sequence[str]) -> dict[str, _Reference]:
    """Return the reading of each of `stems` that the largest number of files agree with."""
    index = _index_inputs(input_stems)
    key_lengths = sorted({len(key) for key in index}, reverse=True)
    # A family has the patterns that differ only in numbers, such as those of several epochs.
    families: dict[str, dict[str, _Reference]] = defaultdict(dict)
    for stem in stems:
        for reference in _iterate_references(stem, index, key_lengths):
            families[DIGITS_PATTERN.sub(NUMBER, reference.pattern)].setdefault(stem, reference)
    rows = []
    for family, references in families.items():
        pattern_counts = Counter(reference.pattern for reference in references.values())
        input_count = max(pattern_counts.values())
        if input_count == 1 < len(references) == len({r.input_stem for r in references.values()}):
            # Each file has a number of its own, such as a time or a score.
            input_count = len(references)
            references = {s: r._replace(pattern=family) for s, r in references.items()}
        key_length = len(next(iter(references.values())).key)
        rank = input_count, len(references), -len(pattern_counts), key_length, -family.find(INPUT)
        rows.append((rank, references))
    rows.sort(key=lambda row: row[0], reverse=True)
    # A pattern with far fewer inputs than the best one is a coincidence.
    min_count = max(min(2, len(input_stems), len(stems)), rows[0][0][0] / 4) if rows else 0
    chosen: dict[str, _Reference] = {}
    for _, references in rows:
        remaining = {stem: r for stem, r in references.items() if stem not in chosen}
        counts = Counter(pattern for pattern, _ in {r[:2] for r in remaining.values()})
        if max(counts.values(), default=0) >= min_count:
            chosen |= remaining
    return chosen


def _find_counter_patterns(stems: Sequence[str]) -> dict[str, str]:
    """Return each stem's pattern. Of several numbers, the counter has the most distinct values."""
    families = defaultdict(list)
    for stem in stems:
        families[DIGITS_PATTERN.sub(NUMBER, stem)].append(stem)
    patterns = {}
    for family in families.values():
        numbers = [[*DIGITS_PATTERN.finditer(stem)] for stem in family]
        counts = [len({match[0] for match in column}) for column in zip(*numbers, strict=False)]
        # A tie, as for a single file, goes to the last number.
        column = max(range(len(counts)), key=lambda i: (counts[i], i), default=None)
        for stem, matches in zip(family, numbers, strict=True):
            if column is not None and column < len(matches):
                match = matches[column]
                patterns[stem] = stem[: match.start()] + NUMBER + stem[match.end() :]
            else:
                patterns[stem] = stem[: stem.rfind("/") + 1] + ANY_NAME
    return patterns

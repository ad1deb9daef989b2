"""Match stored outputs, true outputs and masks to inputs. Files match by name, never by order."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ganbound.errors import InputError
from ganbound.images.geometry import match_slice_positions
from ganbound.images.listing import EXTENSION_PATTERN, SUFFIXES
from ganbound.images.name_patterns import find_named_sets
from ganbound.images.sources import ImageSource

# What translation tools append to the stem of an input.
OUTPUT_SUFFIXES = ("_fake_B", "_fake", "_out", "_output", "_pred", "_generated", "_translated")

_REPEATED_EXTENSION_PATTERN = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})+$")
_MAX_EXAMPLE_COUNT = 3


class _ParsedName(NamedTuple):
    """The case-folded components of an image name."""

    # Starts and ends with "/".
    directory: str
    stem: str
    # The slice's number within the file `stem`, or "" for a standalone image.
    slice_number: str


type _NamesByDirectory = dict[str, list[str]]


def strip_extension(name: str) -> str:
    """Return the relative path `name` without its extension."""
    return EXTENSION_PATTERN.sub("", name)


def check_unique_stems(names: Sequence[str]) -> None:
    """Reject input `names` whose output files would overwrite each other."""
    name_by_stem: dict[str, str] = {}
    for name in names:
        first_name = name_by_stem.setdefault(_normalize_name(strip_extension(name)), name)
        if first_name != name:
            raise InputError(
                f"Inputs {first_name} and {name} would have the same output path. "
                "Rename one of them."
            )


def match_names(
    input_names: Sequence[str],
    outputs: ImageSource,
    stem_suffixes: Sequence[str] = OUTPUT_SUFFIXES,
) -> dict[str, str]:
    """Map each input name that has an output to that output's name, in input order.

    Matching ignores letter case, extensions and one of `stem_suffixes` on the output's stem.

    Raises:
        InputError: An output matches several inputs, or an input matches several outputs.
    """
    matches: dict[str, str] = {}
    for output_name, names in _find_matching_inputs(input_names, outputs, stem_suffixes).items():
        if len(names) > 1:
            raise InputError(
                f"{output_name} in {outputs.label} matches several inputs: "
                f"{format_examples(names)}. Use the same relative paths for outputs and inputs."
            )
        if names and (first_name := matches.setdefault(names[0], output_name)) != output_name:
            raise InputError(
                f"{first_name} and {output_name} in {outputs.label} both match the input "
                f"{names[0]}. Keep one output for each input, and one directory for each model."
            )
    return {name: matches[name] for name in input_names if name in matches}


def match_paired_images(
    inputs: ImageSource,
    paired_images: ImageSource,
    description: str,
    stem_suffixes: Sequence[str] = OUTPUT_SUFFIXES,
    report: Callable[[str], None] = lambda _: None,
) -> dict[str, str]:
    """Map input names to names in `paired_images`: by name for files, by order in memory.

    `description` is the singular noun for a paired image in error messages, such as "mask".
    `report` receives the pattern of the names, if one is inferred.
    """
    if not (inputs.path and paired_images.path):
        if len(paired_images.names) != len(inputs.names):
            raise InputError(
                f"There are {len(paired_images.names)} {description}s for {len(inputs.names)} "
                "inputs. Pass one for each input, in the same order."
            )
        return dict(zip(inputs.names, paired_images.names, strict=True))
    if not (matches := match_names(inputs.names, paired_images, stem_suffixes)):
        matches = _match_by_pattern(inputs, paired_images, report)
    if not matches:
        raise InputError(
            f"No {description} in {paired_images.label} ({format_examples(paired_images.names)}) "
            f"matches an input name in {inputs.label} ({format_examples(inputs.names)}). "
            f"Name each {description} after its input."
        )
    return match_slice_positions(inputs, paired_images, matches)


def create_no_match_error(inputs: ImageSource, outputs: ImageSource) -> InputError:
    return InputError(
        f"No output in {outputs.label} ({format_examples(outputs.names)}) matches an input name "
        f"in {inputs.label} ({format_examples(inputs.names)}). Pass the images that were "
        "translated as the inputs, or include each input's name in that of its output. Their "
        "pixels do not clearly pair them either. PATH:2of3 reads one of several panels."
    )


def format_examples(names: Sequence[str]) -> str:
    """Return the first few `names`, comma-separated, for a message."""
    ellipsis = ", ..." if len(names) > _MAX_EXAMPLE_COUNT else ""
    return ", ".join(names[:_MAX_EXAMPLE_COUNT]) + ellipsis


def _match_by_pattern(
    inputs: ImageSource, paired_images: ImageSource, report: Callable[[str], None]
) -> dict[str, str]:
    """Return the matches of the only pattern that refers to the inputs, if there is one."""
    named_sets = [s for s in find_named_sets(inputs.names, paired_images.names) if s.matches]
    if len(named_sets) > 1:
        raise InputError(
            f"{paired_images.label} has several files for an input: "
            f"{format_examples([s.names[0] for s in named_sets])}. Select one kind with a "
            "pattern, such as 'DIRECTORY/*_B.png'."
        )
    for named_set in named_sets:
        # A number that no input has shows that the numbers only count the files.
        if not named_set.is_numeric or len(named_set.matches) == len(paired_images.names):
            report(f"{paired_images.label}: {named_set.describe_pattern()}")
            return named_set.matches
    return {}


def _normalize_name(name: str) -> str:
    """Fold letter case and Unicode normalization forms, which Windows and macOS ignore."""
    return unicodedata.normalize("NFC", name).casefold()


def _parse_name(name: str) -> _ParsedName:
    directory, _, file_name = _normalize_name(name).rpartition("/")
    slice_number = ""
    if file_name.isdecimal() and directory.endswith(SUFFIXES):
        slice_number = file_name
        directory, _, file_name = directory.rpartition("/")
    stem = _REPEATED_EXTENSION_PATTERN.sub("", file_name)
    return _ParsedName(f"/{directory}/" if directory else "/", stem, slice_number)


def _find_matching_inputs(
    input_names: Sequence[str], outputs: ImageSource, stem_suffixes: Sequence[str]
) -> dict[str, list[str]]:
    """Map output names to their possible inputs, by the strictest rule that matches any."""
    suffix_pattern = re.compile(f"({'|'.join(stem_suffixes).casefold()})$")
    parsed_inputs = {name: _parse_name(name) for name in input_names}
    parsed_outputs = {name: _parse_name(name) for name in outputs.names}
    stem_matches = _match_by_stem(parsed_inputs, parsed_outputs, suffix_pattern)
    matches = {
        name: _filter_by_directory(names_by_directory, parsed_outputs[name].directory)
        for name, names_by_directory in stem_matches.items()
    }
    if not any(matches.values()):
        # The directory structures are unrelated, so only the stems are informative.
        matches = {
            name: [input_name for names in names_by_directory.values() for input_name in names]
            for name, names_by_directory in stem_matches.items()
        }
    if not any(matches.values()):
        is_single_file = bool(outputs.path and outputs.path.is_file())
        matches = _match_by_patient(parsed_inputs, parsed_outputs, suffix_pattern, is_single_file)
    return matches


def _match_by_stem(
    inputs: dict[str, _ParsedName], outputs: dict[str, _ParsedName], suffix_pattern: re.Pattern[str]
) -> dict[str, _NamesByDirectory]:
    """Map each output name to the inputs that have its stem and slice number."""
    inputs_by_key: dict[tuple[str, str], _NamesByDirectory] = defaultdict(lambda: defaultdict(list))
    for name, (directory, stem, slice_number) in inputs.items():
        inputs_by_key[stem, slice_number][directory].append(name)
    return {
        name: inputs_by_key.get((stem, slice_number))
        or inputs_by_key.get((suffix_pattern.sub("", stem), slice_number), {})
        for name, (_, stem, slice_number) in outputs.items()
    }


def _match_by_patient(
    inputs: dict[str, _ParsedName],
    outputs: dict[str, _ParsedName],
    suffix_pattern: re.Pattern[str],
    is_single_file: bool,
) -> dict[str, list[str]]:
    """Match the slices of volumes whose stems differ.

    The volumes must be in the same subdirectory, as p1/mr.nii and p1/ct.nii are, unless the
    outputs were passed as a single file.
    """
    input_slices, output_slices = (
        {name: parsed._replace(stem="") for name, parsed in images.items() if parsed.slice_number}
        for images in (inputs, outputs)
    )
    slice_matches = _match_by_stem(input_slices, output_slices, suffix_pattern)
    matches = {}
    for name, names_by_directory in slice_matches.items():
        directory = outputs[name].directory
        if is_single_file:
            matches[name] = _filter_by_directory(names_by_directory, directory)
        elif directory != "/":
            matches[name] = names_by_directory.get(directory, [])
    return matches


def _filter_by_directory(names_by_directory: _NamesByDirectory, directory: str) -> list[str]:
    """Return the names in `directory` or, if none, those where one path ends with the other."""
    return names_by_directory.get(directory) or [
        name
        for other_directory, names in names_by_directory.items()
        if directory.endswith(other_directory) or other_directory.endswith(directory)
        for name in names
    ]

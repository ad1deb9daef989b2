"""Splits a directory of outputs into its candidates, by the patterns of its file names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ganbound.candidates.series import STEP_WORD_PATTERN, infer_step
from ganbound.errors import InputError
from ganbound.images.matching import match_names
from ganbound.images.name_patterns import (
    INPUT,
    PLACEHOLDER_PATTERN,
    SAMPLE,
    NamedSet,
    count_common_ends,
    find_named_sets,
    find_varying_numbers,
    select_names,
)
from ganbound.images.sources import ImageSource

# What test scripts call the images that they save beside the outputs.
_AUXILIARY_WORD_PATTERN = re.compile(
    r"(real|in|input|source|src|orig|original|lr|lq|cond|condition|mask|masked|label"
    r"|gt|ground|truth|groundtruth|target|hr|hq|ref|reference"
    r"|rec|reco|recon|reconstructed|reconstruction|cyc|cycle|idt|identity)s?[ab]?"
)
# Such words, as in real_A or epoch5_input_image, do not change a role.
_NEUTRAL_WORD_PATTERN = re.compile(r"[ab]|(image|img|epoch|iter|step)s?")
_SAMPLE_WORD_PATTERN = re.compile(r"(sample|seed|style|draw|random|noise)s?[-_ =]?$", re.IGNORECASE)
_REMOVED_PART_PATTERN = re.compile(f"({PLACEHOLDER_PATTERN.pattern})[-_. ]?")
_MIN_SEQUENCE_LENGTH = 3


class OutputSet(NamedTuple):
    """The files of one candidate."""

    # Selects them. Empty for the whole directory.
    pattern: str
    # One for each sample.
    members: list[NamedSet]
    # What distinguishes it from the directory's other candidates.
    name: str = ""
    series: str | None = None
    step: int | None = None

    @property
    def is_auxiliary(self) -> bool:
        """Whether a directory or the file name consists of words for other images than outputs."""
        for component in self.name.casefold().split("/"):
            words = re.findall(r"[^\W\d_]+", component)
            words = [word for word in words if not _NEUTRAL_WORD_PATTERN.fullmatch(word)]
            if words and all(map(_AUXILIARY_WORD_PATTERN.fullmatch, words)):
                return True
        return False


def find_output_sets(
    inputs: ImageSource, outputs: ImageSource, numbered_outputs: str = "auto"
) -> list[OutputSet]:
    """`numbered_outputs` is the setting: what sets are whose names differ only in a number."""
    named_sets = _find_member_sets(inputs, outputs)
    if len(named_sets) == 1:
        return [OutputSet("", named_sets)]
    patterns = [named_set.pattern for named_set in named_sets]
    members_by_pattern = defaultdict(list)
    for named_set in named_sets:
        pattern = named_set.pattern
        for match, numbers in find_varying_numbers(pattern, patterns):
            prefix, suffix = pattern[: match.start()], pattern[match.end() :]
            if _is_sample_number(prefix, suffix, numbers, numbered_outputs):
                pattern = prefix + SAMPLE + suffix
                break
        members_by_pattern[pattern].append(named_set)
    names = _create_names([*members_by_pattern])
    return [
        OutputSet(pattern, members_by_pattern[pattern], name, *infer_step(name, [*names.values()]))
        for pattern, name in names.items()
    ]


def open_member_sets(inputs: ImageSource, outputs: ImageSource, pattern: str) -> list[NamedSet]:
    """Return the members of the `OutputSet` that has `pattern`."""
    if not pattern:
        named_sets = _find_member_sets(inputs, outputs)
        return [max(named_sets, key=lambda named_set: len(named_set.matches))]
    if not PLACEHOLDER_PATTERN.search(pattern):  # Earlier releases stored only a suffix.
        pattern = INPUT + pattern
    if not (names := select_names(outputs.names, pattern)):
        raise InputError(f"{outputs.label} no longer has files named {pattern}. Restore them.")
    # A placeholder also fits the names of other sets: {input} fits 7_mask.
    named_sets = find_named_sets(inputs.names, names)
    expression = re.escape(pattern).replace(re.escape(SAMPLE), r"\d+")
    members = [s for s in named_sets if re.fullmatch(expression, s.pattern)]
    # Other inputs than the audit's can give the same files other patterns.
    return members or [s for s in named_sets if s.matches] or named_sets[:1]


def _find_member_sets(inputs: ImageSource, outputs: ImageSource) -> list[NamedSet]:
    matches: dict[str, str] = {}
    with suppress(InputError):  # Several files have an input's name, so there are several sets.
        matches = match_names(inputs.names, outputs)
    plain = NamedSet("", outputs.names, matches)
    if len(matches) in (len(inputs.names), len(outputs.names)):
        return [plain]
    named_sets = find_named_sets(inputs.names, outputs.names)
    matched_sets = [named_set for named_set in named_sets if named_set.matches]
    if matches and all(len(named_set.matches) <= len(matches) for named_set in matched_sets):
        return [plain]
    merged = {name: output for s in matched_sets for name, output in s.matches.items()}
    is_disjoint = len(merged) == sum(len(named_set.matches) for named_set in matched_sets)
    if matched_sets and is_disjoint and 2 * len(merged) > len(outputs.names):
        largest = max(matched_sets, key=lambda named_set: len(named_set.matches))
        return [largest._replace(names=outputs.names, matches=merged)]
    if not matched_sets and _is_one_set(inputs, outputs):
        return [plain]
    # Files that continue no sequence, such as those with random names, form one set.
    sets = [s for s in named_sets if s.matches or len(s.names) >= _MIN_SEQUENCE_LENGTH]
    return sets if sum(len(s.names) for s in sets) > len(outputs.names) / 2 else [plain]


def _is_one_set(inputs: ImageSource, outputs: ImageSource) -> bool:
    """Directories with equal file names are separate sets, unless the inputs have such too."""

    def has_repeated_names(images: ImageSource) -> bool:
        return len({name.rpartition("/")[2] for name in images.names}) < len(images.names)

    is_repeated = has_repeated_names(outputs) and not has_repeated_names(inputs)
    return len(outputs.names) <= len(inputs.names) and not is_repeated


def _is_sample_number(prefix: str, suffix: str, numbers: list[int], numbered_outputs: str) -> bool:
    """Return whether the number between `prefix` and `suffix` of a pattern counts samples."""
    if numbered_outputs == "candidates" or STEP_WORD_PATTERN.search(prefix):
        return False
    if numbered_outputs == "samples" or _SAMPLE_WORD_PATTERN.search(prefix):
        return True
    # A numbered directory is more often a model, unless it is within an input's directory.
    is_beside_input = "/" not in suffix or bool(PLACEHOLDER_PATTERN.search(prefix))
    is_counter = numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1
    return is_beside_input and is_counter


def _create_names(patterns: Sequence[str]) -> dict[str, str]:
    """Return each pattern without its placeholders, and the components that all of them have."""
    components = [
        [_REMOVED_PART_PATTERN.sub("", part).strip("_-. ") for part in pattern.split("/")]
        for pattern in patterns
    ]
    start, end = count_common_ends(components)
    names = ["/".join(filter(None, parts[start : len(parts) - end])) for parts in components]
    counts = Counter(names)
    return {p: name if counts[name] == 1 else p for p, name in zip(patterns, names, strict=True)}

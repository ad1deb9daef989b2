"""Finds true outputs that are misaligned, repeated, or of another input."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

import numpy as np

from ganbound.candidates.alignment.cache import get_verification_cache
from ganbound.candidates.alignment.descriptors import (
    Descriptor,
    FloatArray,
    compute_similarities,
    is_clearly_better,
)
from ganbound.candidates.alignment.displacement import find_displacement
from ganbound.candidates.alignment.framing import DescribedPair, describe_framing_error
from ganbound.candidates.alignment.orientation import (
    DESCRIPTION_BY_ORIENTATION,
    find_clear_orientation,
)
from ganbound.candidates.input_sample import choose_names
from ganbound.errors import InputError
from ganbound.images.matching import format_examples
from ganbound.images.reader import ImageReader
from ganbound.images.sources import ImageSource
from ganbound.images.statistics import compute_checksum
from ganbound.progress import Progress

# Each true output is compared with the inputs of its batch, and with a sample of all inputs.
_BATCH_SIZE = _INPUT_SAMPLE_SIZE = 256
# The best of many unrelated inputs fits by chance, so it must also exceed the third best by this.
_MIN_DISTINCTNESS = 0.2
_CERTAIN_SIMILARITY = 0.7
# A pair is weak if its similarity is below the first, and below that quantile of other inputs'.
_MAX_WEAK_SIMILARITY, _WEAK_QUANTILE = 0.2, 0.9
# A weak pair is unrelated if the median pair has this similarity, or if most pairs are weak.
_STRONG_SIMILARITY = 0.5
_MAX_WEAK_FRACTION, _MIN_PAIRS_FOR_FRACTION = 0.6, 5
_MAX_LISTED_FAULTS = 10
_UNRELATED = "is unrelated to its input"


class _PairCheck(NamedTuple):
    name: str
    # Of the true output. None for a constant image.
    checksum: int | None
    similarity: float
    is_weak: bool
    fault: str | None


@dataclass(frozen=True)
class TruthVerification:
    # By input name, what is wrong with its true output, as the predicate of a sentence.
    faults: dict[str, str] = field(default_factory=dict)
    # Each list has inputs whose true outputs have identical pixels.
    repeats: list[list[str]] = field(default_factory=list)
    # The inputs whose true outputs may be unrelated to them, without enough evidence for a fault.
    weak_names: list[str] = field(default_factory=list)

    def list_notes(self, excludes_faults: bool) -> list[str]:
        notes = []
        if self.faults:
            action = "excluded" if excludes_faults else "used, since --keep-suspect-truth is given"
            notes.append(f"Suspect true outputs are {action}: {self._describe_faults()}.")
        if self.repeats:
            groups = [" = ".join(names[:_MAX_LISTED_FAULTS]) for names in self.repeats]
            notes.append(
                f"True outputs are repeated, with identical pixels: {format_examples(groups)}. "
                "Replace any that was copied by mistake."
            )
        if self.weak_names:
            notes.append(
                f"The true outputs of {format_examples(self.weak_names)} fit their own inputs no "
                "better than other inputs. They are used, so check that they belong to them."
            )
        return notes

    def exclude_faults(self, inputs: ImageSource, truth: ImageSource) -> ImageSource:
        """Return `truth` without its faulty images. Raises InputError if none remains."""
        if names := [name for name in truth.names if name not in self.faults]:
            return truth.select_images(names)
        raise InputError(
            f"The images in {truth.label} are not true outputs of their inputs in {inputs.label}: "
            f"{self._describe_faults()}. Pass aligned pairs: equal names do not suffice, and "
            "CycleGAN's testA, testB and real_B are mostly unpaired. If they are correct, add "
            "--keep-suspect-truth."
        )

    def _describe_faults(self) -> str:
        clauses = [f"{name} {fault}" for name, fault in self.faults.items()]
        if (omitted_count := len(clauses) - _MAX_LISTED_FAULTS) > 0:
            clauses[_MAX_LISTED_FAULTS:] = [f"and {omitted_count} more"]
        return "; ".join(clauses)


def verify_true_outputs(
    inputs: ImageSource, truth: ImageSource, progress: Progress
) -> TruthVerification:
    """Compare the edges of `truth` with those of `inputs`. Unreadable images are passed over.

    `truth` has the names of its inputs, and may cover any subset of them.
    """
    checks: list[_PairCheck] = []
    for names in batched(truth.names, _BATCH_SIZE):
        progress.update("Verifying the true outputs", len(checks) / len(truth.names))
        checks += _check_batch(inputs, truth, [*names])
    if not checks:
        return TruthVerification()
    faults = {check.name: check.fault for check in checks if check.fault}
    repeats = _find_repeats(checks)
    for group in repeats:
        # Several inputs can have one true output, such as one scene at several noise levels.
        best = max(group, key=lambda check: check.similarity)
        copies = (c for c in group if c.similarity < best.similarity / 2 and c is not best)
        faults |= {copy.name: f"repeats the true output of {best.name}" for copy in copies}
    weak_names = [check.name for check in checks if check.is_weak]
    weak_fraction = len(weak_names) / len(checks)
    if len(checks) >= _MIN_PAIRS_FOR_FRACTION and weak_fraction > _MAX_WEAK_FRACTION:
        # The others then fit by chance, unless they fit well.
        weak_names = [check.name for check in checks if check.similarity < _STRONG_SIMILARITY]
    elif np.median([check.similarity for check in checks]) < _STRONG_SIMILARITY:
        weak_names = [name for name in weak_names if name not in faults]
        return TruthVerification(faults, _list_names(repeats), weak_names)
    return TruthVerification(dict.fromkeys(weak_names, _UNRELATED) | faults, _list_names(repeats))


def _check_batch(inputs: ImageSource, truth: ImageSource, names: list[str]) -> Iterator[_PairCheck]:
    described_inputs = get_verification_cache(inputs).input_descriptors.describe_images(
        inputs, [*names, *choose_names(inputs.names, _INPUT_SAMPLE_SIZE)]
    )
    names = [name for name in names if name in described_inputs]
    paired_inputs, true_outputs = inputs.select_images(names), truth.select_images(names)

    def read_pair(index: int) -> tuple[Descriptor, int | None, tuple[int, int] | None]:
        image, true_output = paired_inputs.read_image(index), true_outputs.read_image(index)
        descriptor = Descriptor.from_pixels(true_output)
        checksum = compute_checksum(true_output) if descriptor.edges.any() else None
        return descriptor, checksum, find_displacement(image, true_output)

    if not (rows := dict(ImageReader(true_outputs, Progress()).map_images("", read_pair))):
        return
    input_names = [*described_inputs]
    similarities = compute_similarities([*described_inputs.values()], [r[0] for r in rows.values()])
    for column, (name, (descriptor, checksum, displacement)) in enumerate(rows.items()):
        row = input_names.index(name)
        own, others = similarities[row, column], np.delete(similarities[:, column, 0], row)
        pair = DescribedPair(name, described_inputs[name], descriptor, float(own[0]))
        other_names = input_names[:row] + input_names[row + 1 :]
        fault = _describe_fault(pair, own, others, other_names, displacement)
        # An image without edges has no similarity to any other.
        is_weak = bool(
            pair.input.edges.any()
            and descriptor.edges.any()
            and len(others)
            and own[0] < min(_MAX_WEAK_SIMILARITY, np.quantile(others, _WEAK_QUANTILE))
        )
        yield _PairCheck(name, checksum, pair.similarity, is_weak, fault)


def _describe_fault(
    pair: DescribedPair,
    own: FloatArray,
    others: FloatArray,
    other_names: Sequence[str],
    displacement: tuple[int, int] | None,
) -> str | None:
    """`own` has the similarities (8,) to its input, and `others` those to `other_names`."""
    if len(others) and is_clearly_better(best := float(others.max()), float(own.max())):
        third_best = np.sort(others)[-3:][0]
        if best >= min(third_best + _MIN_DISTINCTNESS, _CERTAIN_SIMILARITY):
            return f"shows the input {other_names[int(others.argmax())]}"
    if (orientation := find_clear_orientation(own)) != 1:
        return f"is {DESCRIPTION_BY_ORIENTATION[orientation]}"
    if describe_framing_error([pair]):
        return "is cropped or padded, unlike its input"
    return "is shifted by x={:+d}, y={:+d} px".format(*displacement) if displacement else None


def _find_repeats(checks: Sequence[_PairCheck]) -> list[list[_PairCheck]]:
    """Constant images are no repeats: many slices of a volume are empty."""
    groups = defaultdict(list)
    for check in checks:
        groups[check.checksum].append(check)
    return [group for checksum, group in groups.items() if checksum is not None and len(group) > 1]


def _list_names(groups: Sequence[Sequence[_PairCheck]]) -> list[list[str]]:
    return [[check.name for check in group] for group in groups]

"""Matches outputs to inputs by name, and corrects the result where the pixels contradict it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ganbound.candidates.alignment.assignment import reassign_outputs
from ganbound.candidates.alignment.content_matching import ContentMatcher
from ganbound.candidates.alignment.descriptors import DescriptorCache, compute_similarities
from ganbound.candidates.alignment.framing import (
    DescribedPair,
    describe_framing_error,
    describe_resizing,
)
from ganbound.candidates.alignment.numbering import Matches, choose_offset, match_with_offsets
from ganbound.candidates.alignment.orientation import (
    DESCRIPTION_BY_ORIENTATION,
    choose_orientations,
    find_clear_orientation,
    read_exif_orientation,
)
from ganbound.candidates.alignment.pairing import Pairing, describe_orientations
from ganbound.candidates.input_sample import choose_names
from ganbound.images.geometry import match_slice_positions
from ganbound.images.matching import format_examples
from ganbound.images.name_patterns import NamedSet
from ganbound.images.sources import ImageSource

# As many as an audit compares candidates on. If these show a fault, all pairs are verified.
_SAMPLE_SIZE = 256
_OFFSET_SAMPLE_SIZE = 64
# Every output of a batch is compared with every input of it.
_BATCH_SIZE = 512
_MAX_UNMATCHED_INPUT_COUNT = 16


@dataclass
class PairVerifier:
    """Verifies the outputs of one candidate."""

    inputs: ImageSource
    outputs: ImageSource
    # The model's own copies of the inputs, under the outputs' names, if it stored any.
    bundled_inputs: ImageSource | None = None
    # May be shared by the verifiers of the same `inputs`.
    input_cache: DescriptorCache = field(default_factory=DescriptorCache)
    _output_cache: DescriptorCache = field(default_factory=DescriptorCache, init=False)
    _is_by_content: bool = field(default=False, init=False)

    def verify_pairs(self, named: NamedSet) -> Pairing:
        """Return the pairing of the outputs, whose names are those of `named`. It may be empty."""
        if self._has_volumes():
            matches = match_slice_positions(self.inputs, self.outputs, named.matches)
            note = named.describe_pattern() if named.pattern and matches else ""
        else:
            matches, note, self._is_by_content = self._create_matcher().infer_matches(named)
        pairing = Pairing(matches, notes=[note] if note else [])
        if not pairing.matches:
            return pairing
        if not (note or self._has_volumes() or self._has_complete_names(pairing.matches)):
            self._correct_numbering(pairing)
        if pairing.error:
            return pairing
        matched_names = list(pairing.matches)
        names = choose_names(self.inputs.names, _SAMPLE_SIZE, [pairing.matches])
        sample = [name for name in names if name in pairing.matches]
        verified = self._verify_batches(pairing, sample)
        if len(sample) < len(matched_names) and not verified.error:
            if verified.orientations or verified.matches != pairing.matches:
                verified = self._verify_batches(pairing, matched_names)
            elif not verified.uniform_reflection:
                verified.unverified_names = {*matched_names} - {*sample}
        used_names = set(verified.matches.values())
        if unused_names := [name for name in self.outputs.names if name not in used_names]:
            verified.notes.append(
                f"{len(unused_names)} of {len(self.outputs.names)} outputs match no input, and "
                f"are ignored ({format_examples(unused_names)})."
            )
        return verified

    def _create_matcher(self) -> ContentMatcher:
        if self.bundled_inputs is None:
            return ContentMatcher(self.inputs, self.outputs, self.input_cache, self._output_cache)
        copies = self.bundled_inputs.select_images(self.outputs.names)
        return ContentMatcher(self.inputs, copies, self.input_cache)

    def _has_volumes(self) -> bool:
        """Slices are paired by their geometry, which the pixels do not override."""
        return self.inputs.get_volume(0) is not None and self.outputs.get_volume(0) is not None

    def _has_complete_names(self, matches: Matches) -> bool:
        """Then no numbering explains an output that shows another input: it is a wrong output."""
        is_complete = len(matches) == len(self.inputs.names) == len(self.outputs.names)
        return is_complete and not self._is_by_content

    def _correct_numbering(self, pairing: Pairing) -> None:
        sample = choose_names(self.inputs.names, _OFFSET_SAMPLE_SIZE, [pairing.matches])
        outputs = self._output_cache.describe_images(
            self.outputs, (pairing.matches[name] for name in sample if name in pairing.matches)
        )
        matches_by_offset = {0: pairing.matches} | match_with_offsets(self.inputs, self.outputs)
        inputs = self.input_cache.describe_images(
            self.inputs,
            (i for pairs in matches_by_offset.values() for i, o in pairs.items() if o in outputs),
        )
        if len(matches_by_offset) == 1 or not (inputs and outputs):
            return
        similarities = compute_similarities([*inputs.values()], [*outputs.values()]).max(2)
        rows, columns = ({name: i for i, name in enumerate(side)} for side in (inputs, outputs))

        def measure_pairs(matches: Matches) -> dict[str, float]:
            return {
                output_name: float(similarities[rows[name], columns[output_name]])
                for name, output_name in matches.items()
                if name in rows and output_name in columns
            }

        offset = choose_offset(matches_by_offset, measure_pairs)
        fullest = max(matches_by_offset.values(), key=len)
        if offset:
            pairing.matches = matches_by_offset[offset]
            name, output_name = next(iter(pairing.matches.items()))
            pairing.notes.append(
                f"The numbers of its outputs are shifted by {-offset:+d} from those of the inputs "
                f"that they show, so {output_name} is paired with the input {name}, and so on."
            )
        elif (
            offset is None and self._has_complete_names(fullest) and fullest is not pairing.matches
        ):
            name, output_name = next(iter(fullest.items()))
            pairing.error = (
                f"Its outputs are numbered from {output_name} and the inputs from {name}, and "
                "their pixels do not show whether the numbers are shifted. Name each output after "
                "its input."
            )

    def _verify_batches(self, named: Pairing, names: Sequence[str]) -> Pairing:
        """Return a copy of `named` in which the pairs of the inputs `names` are corrected."""
        pairing = Pairing(dict(named.matches), notes=list(named.notes))
        for start in range(0, len(names), _BATCH_SIZE):
            pairs = self._verify_batch(pairing, names[start : start + _BATCH_SIZE])
            if start == 0:
                pairing.error = describe_framing_error(pairs)
                pairing.notes += filter(None, [describe_resizing(pairs)])
        matches = pairing.matches
        pairing.matches = {name: matches[name] for name in self.inputs.names if name in matches}
        if moved := [f"{o} with {i}" for i, o in matches.items() if named.matches.get(i) != o]:
            pairing.notes.append(
                f"{len(moved)} outputs show another input than the one that they are named after, "
                f"and were paired with it ({format_examples(moved)})."
            )
        if misnamed := pairing.misnamed_outputs:
            pairing.notes.append(
                f"{len(misnamed)} outputs show another input than the one that they are named "
                f"after ({format_examples(misnamed)}). That counts as error. If the script that "
                "saved them is the cause, rename them."
            )
        if pairing.orientations:
            pairing.notes.append(describe_orientations(pairing.orientations, len(matches)))
        if pairing.uniform_reflection:
            pairing.notes.append(_describe_reflection(pairing.uniform_reflection))
        return pairing

    def _verify_batch(self, pairing: Pairing, batch: Sequence[str]) -> list[DescribedPair]:
        """Correct `pairing` for the inputs `batch`, and return their readable pairs."""
        matches = pairing.matches
        unmatched_names = [name for name in self.inputs.names if name not in matches]
        inputs = self.input_cache.describe_images(
            self.inputs, [*batch, *unmatched_names[:_MAX_UNMATCHED_INPUT_COUNT]]
        )
        outputs = self._output_cache.describe_images(self.outputs, (matches[n] for n in batch))
        input_names = [name for name in batch if name in inputs and matches[name] in outputs]
        if not input_names:
            return []
        output_names = [matches[name] for name in input_names]
        input_names += [name for name in inputs if name not in matches]
        similarities = compute_similarities(
            [inputs[name] for name in input_names], [outputs[name] for name in output_names]
        )
        changes = {} if self._has_volumes() else reassign_outputs(similarities)
        if self._has_complete_names(pairing.matches):
            for column in changes:
                pairing.misnamed_outputs.append(output_names[column])
                # Against the wrong input, a better orientation is a coincidence.
                similarities[column, column] = similarities[column, column, 0]
            changes = {}
        for column in changes:
            del matches[input_names[column]]
        row_by_column = {
            column: row
            for column in range(len(output_names))
            if (row := changes.get(column, column)) is not None
        }
        names = [input_names[row] for row in row_by_column.values()]
        matches.update(zip(names, (output_names[column] for column in row_by_column), strict=True))
        similarities = similarities[np.ix_([*row_by_column.values()], [*row_by_column])]

        corrections, reflection = choose_orientations(
            similarities, lambda index: self._predict_orientation(names[index], matches)
        )
        pairing.orientations |= {names[index]: value for index, value in corrections.items()}
        pairing.uniform_reflection = pairing.uniform_reflection or reflection
        pairs = []
        for index, name in enumerate(names):
            orientation = corrections.get(index, reflection or 1)
            output = outputs[matches[name]].apply_orientation(orientation)
            similarity = float(similarities[index, index, orientation - 1])
            pairs.append(DescribedPair(name, inputs[name], output, similarity))
        return pairs

    def _predict_orientation(self, name: str, matches: Matches) -> int:
        """Return the orientation in which the model received the input `name`, if it is known."""
        if (orientation := read_exif_orientation(self.inputs, name)) != 1:
            return orientation
        if self.bundled_inputs is None:
            return 1
        original = self.input_cache.describe_images(self.inputs, [name])[name]
        copies = DescriptorCache().describe_images(self.bundled_inputs, [matches[name]])
        if not copies:
            return 1
        return find_clear_orientation(compute_similarities([original], [*copies.values()])[0, 0])


def _describe_reflection(orientation: int) -> str:
    return (
        f"All of its outputs are {DESCRIPTION_BY_ORIENTATION[orientation]}. A generator can learn "
        "that, so it counts as error. If the script that saved them is the cause, mirror them back."
    )

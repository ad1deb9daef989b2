"""Pairs outputs with inputs on their pixels, where their names do not identify the inputs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ganbound.candidates.alignment.descriptors import DescriptorCache, FloatArray
from ganbound.candidates.alignment.numbering import Matches, match_with_offsets
from ganbound.candidates.input_sample import choose_names
from ganbound.images.name_patterns import NamedSet, find_counter_values, get_numeric_sort_key
from ganbound.images.sources import ImageSource

# Without an order, every output is compared with every input.
MAX_UNORDERED_COUNT = 2048

_SAMPLE_SIZE = 64
_MIN_PAIR_COUNT = 4
# The fraction of outputs whose own input must be the most similar one.
_MIN_CONFIRMED_FRACTION = 0.8
# Suffices if the other outputs resemble no input at all, as those of a weak model do.
_MIN_UNCONTRADICTED_FRACTION = 0.5
_MIN_MEAN_SIMILARITY = 0.2
# For one pair, without an order to support it.
_MIN_SIMILARITY = 0.35
_MIN_MARGIN = 0.15
# Among near duplicates, the next pair must leave this multiple of the difference unexplained.
_MIN_RESIDUAL_RATIO = 3
_MIN_NEAR_DUPLICATE_MARGIN = 0.02


class InferredMatches(NamedTuple):
    # Empty if neither names nor pixels are clear.
    matches: Matches
    note: str = ""
    # Whether the names of the files played no part.
    is_by_content: bool = False


@dataclass
class ContentMatcher:
    inputs: ImageSource
    # The outputs or, under their names, the model's own copies of the inputs.
    images: ImageSource
    input_cache: DescriptorCache = field(default_factory=DescriptorCache)
    image_cache: DescriptorCache = field(default_factory=DescriptorCache)

    def infer_matches(self, named: NamedSet) -> InferredMatches:
        """Return the matches of `named`, unless the pixels show that its names count the files."""
        orders = self._list_orders()
        support = {text: self._measure_support(m, named.matches) for text, m in orders.items()}
        if support and support[order := max(support, key=support.__getitem__)]:
            # Plain names with a constant offset have their own check, for similar frames.
            is_plain = named.matches and not named.pattern
            offsets = match_with_offsets(self.inputs, self.images) if is_plain else {}
            if orders[order] not in offsets.values():
                cause = f"Its outputs are numbered in {order}, as their pixels confirm"
                return _describe_matches(orders[order], cause)
        is_complete = len(named.matches) == len(self.inputs.names) == len(named.names)
        if named.matches and (
            is_complete or not named.is_numeric or self._measure_support(named.matches, {})
        ):
            return InferredMatches(named.matches, named.describe_pattern() if named.pattern else "")
        if matches := self._match_unordered():
            cause = f"Its names do not identify inputs, so {len(matches)} outputs were paired"
            return _describe_matches(matches, f"{cause} with the inputs that they clearly show")
        return InferredMatches({})

    def _list_orders(self) -> dict[str, Matches]:
        """Return, by description, the matches if a script numbered the outputs in some order."""
        if not (numbers := find_counter_values(self.images.names)):
            return {}
        first_number = min(numbers.values())
        name_by_index = {number - first_number: name for name, number in numbers.items()}
        orders = {
            "the alphabetical order of the inputs": sorted(self.inputs.names),
            "the numeric order of the inputs": sorted(self.inputs.names, key=get_numeric_sort_key),
        }
        return {
            text: {name: name_by_index[i] for i, name in enumerate(order) if i in name_by_index}
            for text, order in orders.items()
        }

    def _measure_support(self, matches: Matches, named_matches: Matches) -> float:
        """Return the fraction of pairs that the pixels confirm, or 0 if that is not clear.

        Only pairs that differ from `named_matches` count.
        """
        changed = [name for name, output in matches.items() if named_matches.get(name) != output]
        sample = choose_names(changed, _SAMPLE_SIZE)
        if len(sample) < _MIN_PAIR_COUNT:
            return 0
        # An order can be off by one, and neighboring frames are the most alike.
        order, output_names = [*matches], [matches[name] for name in sample]
        positions = {name: index for index, name in enumerate(order)}
        alternatives = [
            n for s in sample for n in order[max(0, positions[s] - 1) : positions[s] + 2]
        ]
        alternatives += [
            name for name, output in named_matches.items() if output in {*output_names}
        ]
        rows, columns, similarities = self._compare_images([*sample, *alternatives], output_names)
        pairs = [
            (rows[n], columns[matches[n]]) for n in sample if n in rows and matches[n] in columns
        ]
        if len(pairs) < _MIN_PAIR_COUNT:
            return 0
        own_rows, own_columns = np.array(pairs).T
        own = similarities[own_rows, own_columns]
        similarities[own_rows, own_columns] = -1
        others = similarities[:, own_columns].max(0)
        fraction = float((own > others).mean())
        is_contradicted = (others[own <= others] >= _MIN_SIMILARITY).any()
        min_fraction = _MIN_CONFIRMED_FRACTION if is_contradicted else _MIN_UNCONTRADICTED_FRACTION
        return fraction if fraction >= min_fraction and own.mean() >= _MIN_MEAN_SIMILARITY else 0

    def _match_unordered(self) -> Matches:
        """Return the pairs that are far more similar than any other of either image."""
        counts = len(self.inputs.names), len(self.images.names)
        if min(counts) < _MIN_PAIR_COUNT or max(counts) > MAX_UNORDERED_COUNT:
            return {}
        rows, columns, similarities = self._compare_images(self.inputs.names, self.images.names)
        if min(similarities.shape) < _MIN_PAIR_COUNT:
            return {}
        best_rows, own = similarities.argmax(0), similarities.max(0)
        second_of_input = np.sort(similarities, 1)[best_rows, -2]
        second = np.maximum(np.sort(similarities, 0)[-2], second_of_input)
        is_distinct = (own - second >= _MIN_MARGIN) | (
            (own - second >= _MIN_NEAR_DUPLICATE_MARGIN)
            & (1 - second >= _MIN_RESIDUAL_RATIO * (1 - own))
        )
        clear_columns = np.flatnonzero(is_distinct & (own >= _MIN_SIMILARITY))
        if len(clear_columns) < _MIN_CONFIRMED_FRACTION * min(similarities.shape):
            return {}
        input_names, output_names = [*rows], [*columns]
        pairs = sorted((best_rows[column], column) for column in clear_columns)
        return {input_names[row]: output_names[column] for row, column in pairs}

    def _compare_images(
        self, input_names: list[str], image_names: list[str]
    ) -> tuple[dict[str, int], dict[str, int], FloatArray]:
        """Return the row of each readable input, the column of each image, and the similarities."""
        inputs = self.input_cache.describe_images(self.inputs, input_names)
        images = self.image_cache.describe_images(self.images, image_names)
        if not (inputs and images):
            return {}, {}, np.zeros((0, 0), np.float32)
        first, second = (np.stack([d.edges.ravel() for d in s.values()]) for s in (inputs, images))
        rows, columns = ({name: i for i, name in enumerate(side)} for side in (inputs, images))
        return rows, columns, first @ second.T


def _describe_matches(matches: Matches, cause: str) -> InferredMatches:
    name, output_name = [*matches.items()][len(matches) // 2]
    return InferredMatches(matches, f"{cause}: {output_name} belongs to the input {name}.", True)

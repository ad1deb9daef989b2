"""Outputs that show another input than the one that they are named after."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ganbound.candidates.alignment.descriptors import FloatArray, is_clearly_better

_MIN_INPUT_COUNT = 4
_MIN_MATCHED_FRACTION = 0.8
# Added to the similarity of pairs that match by name, so that near duplicates are not exchanged.
_NAME_BONUS = 0.1
# Over the third most similar input. The best of many unrelated inputs has about half of this.
_MIN_DISTINCTNESS = 0.2
# Unrelated images do not reach this, so it suffices among inputs that have near duplicates.
_CERTAIN_SIMILARITY = 0.8
# This many outputs that move by the same number of positions are no coincidence.
_MIN_SHIFTED_COUNT = 8


def reassign_outputs(similarities: FloatArray) -> dict[int, int | None]:
    """Return the input index of each output that clearly shows another input than its own.

    Args:
        similarities: (inputs, outputs, 8). Output `i` is named after input `i`, and any further
            inputs have no output.

    Returns:
        By output index. None for an output that is displaced by another and shows no input.
    """
    input_count, output_count, _ = similarities.shape
    if input_count < _MIN_INPUT_COUNT:
        return {}
    upright, indices = similarities[..., 0].T, np.arange(output_count)
    named = similarities[indices, indices].max(1)
    weights = upright.copy()
    weights[indices, indices] = named + _NAME_BONUS
    _, assigned = linear_sum_assignment(weights, maximize=True)
    values, runners_up = upright[indices, assigned], np.sort(upright)[:, -3]
    # Each cycle or chain of reassignments is accepted or rejected as a whole.
    graph = coo_array((np.ones(output_count), (indices, assigned)), (input_count, input_count))
    labels = connected_components(graph, directed=False)[1][:output_count]
    changes: dict[int, int | None] = {}
    for label in np.unique(labels[assigned != indices]):
        members = np.flatnonzero(labels == label)
        # The end of a chain may be a leftover, which the assignment has to put somewhere.
        matched = members[values[members] >= np.quantile(values[members], 0.75) / 2]
        similarity = values[matched].mean()
        min_similarity = min(runners_up[matched].mean() + _MIN_DISTINCTNESS, _CERTAIN_SIMILARITY)
        is_clear = (
            len(matched) >= _MIN_MATCHED_FRACTION * len(members)
            and similarity >= min_similarity
            and is_clearly_better(float(similarity), float(named[matched].mean()))
        )
        shifted_count = np.unique(assigned[members] - members, return_counts=True)[1].max()
        if is_clear or shifted_count >= max(_MIN_SHIFTED_COUNT, len(members) / 2):
            for index in members.tolist():
                is_best = values[index] >= max(upright[index].max() - _NAME_BONUS, similarity / 4)
                changes[index] = int(assigned[index]) if index in matched or is_best else None
    return changes

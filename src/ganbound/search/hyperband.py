"""The schedule of Hyperband (Li et al. 2018, Algorithm 1)."""

from typing import NamedTuple


class Rung(NamedTuple):
    trial_count: int
    # The fraction of the full training length that each trial has completed at the rung's end.
    fraction: float


def compute_brackets(resource: int, eta: int) -> list[list[Rung]]:
    """Return each bracket's rungs, from many short trials to a few that train in full.

    Args:
        resource: R, the ratio of the full training length to the shortest one.
        eta: η, the reduction factor. One in `eta` trials of a rung is promoted.
    """
    # Integer arithmetic, since the floating-point logarithm of 243 to base 3 is below 5.
    s_max = max(s for s in range(resource) if eta**s <= resource)
    brackets = []
    for s in range(s_max, -1, -1):
        trial_count = -(-(s_max + 1) * eta**s // (s + 1))
        brackets.append([Rung(trial_count // eta**i, 1 / eta ** (s - i)) for i in range(s + 1)])
    return brackets

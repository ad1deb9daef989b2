"""The constraint of Eq. 10 and Eq. 14: a witness counts only while it is admissible."""

from collections.abc import Callable, Sequence

from ganbound.training.stage import Stage
from ganbound.training.trainer import Trainer

_ROUND_COUNT = 4


def train_within_constraint(
    stage: Stage, witnesses: Sequence[Trainer], is_admissible: Callable[[Trainer], bool]
) -> None:
    """Train for the budget of `stage`, and leave each witness as it was when last admissible.

    A GAN's discrepancy oscillates, so its last step is often not admissible where an earlier one
    is. A witness that no round left admissible keeps its last weights.
    """
    for _ in stage.iterate_rounds(_ROUND_COUNT):
        stage.save_snapshots_if(is_admissible, witnesses)
    for witness in witnesses:
        stage.restore_snapshot(witness)

"""Detects that a training run has failed for good."""

from collections.abc import Sequence

from ganbound.schemas.rows import CandidateResult
from ganbound.training.trainer import Trainer

# A GAN can recover from a shorter collapse.
_COLLAPSED_CHECKPOINT_COUNT = 3


def find_divergence(trainer: Trainer, checkpoints: Sequence[CandidateResult]) -> str | None:
    """Return the cause, if further training is useless."""
    if trainer.divergence:
        return trainer.divergence
    if checkpoints[-1].flaw == "not finite":
        return f"the outputs were not finite at step {trainer.step_count}"
    recent = checkpoints[-_COLLAPSED_CHECKPOINT_COUNT:]
    # Sparse images are blank at first, so only a collapse after a usable checkpoint counts.
    if all(c.flaw == "constant" for c in recent) and any(c.usable for c in checkpoints):
        return f"the outputs had collapsed to one image by step {recent[0].step}"
    return None

"""Allocation of a run's step and time budget to its stages, and progress reporting."""

import math
import threading
import time
from dataclasses import dataclass, field

from ganbound.progress import Progress

# Keeps a stage's time budget positive after the run's budget is exhausted.
_MIN_STAGE_SECONDS = 1e-3


@dataclass(frozen=True)
class Budget:
    """The limits of one stage, which ends when it reaches either."""

    steps: float = math.inf
    seconds: float = math.inf


@dataclass
class Schedule:
    """The stages of a run, and the budget that they divide.

    Attributes:
        stage_weights: Relative duration of each stage by name, in execution order.
        steps_per_weight: Step limit of a stage of weight 1. May be infinite.
        budget_seconds: Time limit of all stages together. May be infinite.
        progress: Receives progress updates.
        interrupt_event: Set to make training save its state and raise KeyboardInterrupt.
        start_time: The `time.monotonic()` value from which `budget_seconds` counts.
        previous_seconds: Time that earlier, interrupted commands spent on this run.
    """

    stage_weights: dict[str, float]
    steps_per_weight: float
    budget_seconds: float
    progress: Progress
    interrupt_event: threading.Event = field(default_factory=threading.Event)
    start_time: float = field(default_factory=time.monotonic)
    previous_seconds: float = 0.0

    @property
    def elapsed_seconds(self) -> float:
        return self.previous_seconds + time.monotonic() - self.start_time

    def allocate_budget(self, stage_name: str) -> Budget:
        """Return the stage's fraction of the remaining time, so that delays do not accumulate."""
        weight = self.stage_weights[stage_name]
        remaining_weight = weight + self._sum_later_weights(stage_name)
        available_seconds = (self.budget_seconds - self.elapsed_seconds) * weight / remaining_weight
        # Time saved by an early stop is not redistributed to later stages.
        planned_seconds = self.budget_seconds * weight / sum(self.stage_weights.values())
        seconds = max(min(available_seconds, planned_seconds), _MIN_STAGE_SECONDS)
        return Budget(weight * self.steps_per_weight, seconds)

    def report_stage_progress(self, stage_name: str, fraction: float, stage_seconds: float) -> None:
        """Report the run's progress, given that `fraction` of a stage took `stage_seconds`."""
        weight = self.stage_weights[stage_name]
        remaining_weight = weight * (1 - fraction) + self._sum_later_weights(stage_name)
        seconds_left = None
        if fraction > 0 and stage_seconds > 1:
            projected_seconds = remaining_weight * stage_seconds / (weight * fraction)
            seconds_left = max(
                min(projected_seconds, self.budget_seconds - self.elapsed_seconds), 0
            )
        run_fraction = 1 - remaining_weight / sum(self.stage_weights.values())
        self.progress.update(stage_name.capitalize(), run_fraction, seconds_left)

    def report_task_progress(
        self, task: str, fraction: float, seconds_left: float | None = None
    ) -> None:
        """Report the progress of a task outside the stages, which has no state to save.

        Raises:
            KeyboardInterrupt: `interrupt_event` is set.
        """
        if self.interrupt_event.is_set():
            raise KeyboardInterrupt
        self.progress.update(task, fraction, seconds_left)

    def _sum_later_weights(self, stage_name: str) -> float:
        stage_index = list(self.stage_weights).index(stage_name)
        return sum(list(self.stage_weights.values())[stage_index + 1 :])

"""The training loop, and the state file from which it resumes."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.tensor_dicts import Tensors, add_prefix, extract_prefixed
from ganbound.training.parallel import ThreadPool
from ganbound.training.schedule import Budget, Schedule
from ganbound.training.trainer import Trainer

_SAVE_INTERVAL_SECONDS = 20
# Minimum ratio of training time to the time spent saving the state.
_TRAIN_TO_SAVE_RATIO = 50
# Minimum ratio of training time to the caller's evaluation time, under a time limit.
_TRAIN_TO_EVALUATION_RATIO = 4

# Returns the trainers that take the next step.
type TrainerSelector = Callable[[], list[Trainer]]


class Stage:
    """Trainers that step together within one budget, and whose state is saved to one file.

    Args:
        name: A key of `schedule.stage_weights`.
        trainers: The step budget counts the steps of the first.
        path: The state file. If it exists, the stage and `trainers` resume from it. With None,
            no state is saved.
        schedule: Allocates the budget, and receives progress reports.
        thread_pool: Runs the steps of different trainers concurrently.

    Attributes:
        metadata: JSON-serializable values of the caller, saved with the state.
        saved_tensors: Snapshots, and tensors of the caller, saved with the state.
        is_finished: Set it to end `iterate_rounds` early.
    """

    def __init__(
        self,
        name: str,
        trainers: list[Trainer],
        path: Path | None,
        schedule: Schedule,
        thread_pool: ThreadPool,
    ) -> None:
        self.name = name
        self.metadata: dict[str, Any] = {}
        self.saved_tensors: Tensors = {}
        self.is_finished = False
        self.budget = schedule.allocate_budget(name)
        self._trainers = trainers
        self._path = path
        self._schedule = schedule
        self._thread_pool = thread_pool
        self._initial_step_count = trainers[0].step_count
        self._round_end_progress = 0.0
        self._start_time = time.monotonic()
        self._next_save_time = self._start_time + _SAVE_INTERVAL_SECONDS
        if path is not None and path.exists():
            self._load_state(path)

    @property
    def elapsed_seconds(self) -> float:
        """Time spent in this stage, including the time before it resumed."""
        return time.monotonic() - self._start_time

    @property
    def progress(self) -> float:
        """The used fraction of the step or time budget, whichever is larger, from 0 to 1."""
        step_count = self._trainers[0].step_count - self._initial_step_count
        step_fraction = step_count / self.budget.steps
        return min(1.0, max(step_fraction, self.elapsed_seconds / self.budget.seconds))

    def iterate_rounds(
        self,
        max_rounds: int,
        select_trainers: TrainerSelector | None = None,
        monitored_trainer: Trainer | None = None,
    ) -> Iterator[None]:
        """Train for the whole budget, yielding after each round so that the caller can evaluate.

        Args:
            max_rounds: Number of equal rounds. Rounds are merged if evaluation is slow. The last
                one ends with the budget.
            select_trainers: Called before each step. By default all trainers step.
            monitored_trainer: Its divergence ends the round immediately. The caller must then set
                `is_finished`.
        """
        self._round_end_progress = self._round_end_progress or 1 / max_rounds

        def is_round_complete() -> bool:
            has_diverged = bool(monitored_trainer and monitored_trainer.divergence)
            return self.progress >= self._round_end_progress or has_diverged

        while not self.is_finished:
            self.train_until(self._trainers, is_round_complete, select_trainers)
            evaluation_start = self.elapsed_seconds
            yield
            evaluation_fraction = (self.elapsed_seconds - evaluation_start) / self.budget.seconds
            min_round_end = self.progress + _TRAIN_TO_EVALUATION_RATIO * evaluation_fraction
            next_round_number = math.floor(min_round_end * max_rounds + 1e-9) + 1
            self._round_end_progress = min(1.0, next_round_number / max_rounds)
            if self.is_finished or self.progress + evaluation_fraction >= 1:
                self.mark_finished()

    def train_until(
        self,
        trainers: list[Trainer],
        is_done: Callable[[], bool],
        select_trainers: TrainerSelector | None = None,
    ) -> None:
        """Step `trainers` at least once, and until `is_done` returns True.

        `select_trainers` restricts each step to the trainers that it returns.

        Raises:
            KeyboardInterrupt: The schedule's `interrupt_event` is set. The state is saved first.
        """
        while True:
            # Saving before a step leaves a resumed call the same steps to take.
            if self._schedule.interrupt_event.is_set():
                self._save_state()
                raise KeyboardInterrupt
            if time.monotonic() > self._next_save_time:
                self._save_state()
            # Submit idle trainers too: a single task would run in this thread, on all cores.
            active_trainers = select_trainers() if select_trainers else trainers
            run_step = partial(_run_step_if_active, active_trainers, self.progress)
            self._thread_pool.map_items(run_step, trainers)
            self._schedule.report_stage_progress(self.name, self.progress, self.elapsed_seconds)
            if is_done():
                return

    def save_snapshot(self, trainer: Trainer) -> None:
        """Copy the weights of `trainer` into `saved_tensors`, replacing its previous snapshot."""
        weights = {name: tensor.clone() for name, tensor in trainer.get_weights().items()}
        self.saved_tensors |= add_prefix(str(self._trainers.index(trainer)), weights)

    def save_snapshots_if(
        self, predicate: Callable[[Trainer], bool], trainers: Sequence[Trainer]
    ) -> list[bool]:
        """Save a snapshot of each of `trainers` that `predicate` accepts, and return its values."""
        flags = self._thread_pool.map_items(predicate, trainers)
        for trainer in compress(trainers, flags):
            self.save_snapshot(trainer)
        return flags

    def restore_snapshot(self, trainer: Trainer) -> None:
        """Load the snapshot of `trainer`, if it has one."""
        if weights := extract_prefixed(str(self._trainers.index(trainer)), self.saved_tensors):
            trainer.load_weights(weights)

    def mark_finished(self) -> None:
        """Set `is_finished` and save the state."""
        self.is_finished = True
        self._save_state()

    def _save_state(self) -> None:
        if self._path is None:
            return
        # The string keys are the stored format, which existing runs resume from.
        save_start_time = time.monotonic()
        tensors = add_prefix("kept", self.saved_tensors)
        for index, trainer in enumerate(self._trainers):
            tensors |= add_prefix(str(index), trainer.state_dict())
        record = {
            "notes": self.metadata,
            "finished": self.is_finished,
            "round_end": self._round_end_progress,
            "length": [self.budget.steps, self.budget.seconds],
            "seconds": self.elapsed_seconds,
        }
        save_tensors(self._path, tensors, record)
        # Large networks are saved less often, to bound the overhead of saving.
        save_seconds = time.monotonic() - save_start_time
        interval_seconds = max(_SAVE_INTERVAL_SECONDS, _TRAIN_TO_SAVE_RATIO * save_seconds)
        self._next_save_time = save_start_time + interval_seconds

    def _load_state(self, path: Path) -> None:
        tensors, record = load_tensors(path)
        for index, trainer in enumerate(self._trainers):
            trainer.load_state_dict(extract_prefixed(str(index), tensors))
        self.saved_tensors = extract_prefixed("kept", tensors)
        self.metadata = record["notes"]
        self.is_finished = record["finished"]
        self.budget = Budget(*record["length"])
        self._round_end_progress = record["round_end"]
        self._start_time -= record["seconds"]
        self._schedule.previous_seconds += record["seconds"]


def _run_step_if_active(active_trainers: list[Trainer], progress: float, trainer: Trainer) -> None:
    if trainer in active_trainers:
        trainer.run_step(progress)

"""What the training algorithms of one command have in common."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import torch
from pydantic import BaseModel

from ganbound.candidates.checkpoints import save_translator
from ganbound.candidates.network import NetworkMapping
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.evaluation.ranking import MeasuredWitness
from ganbound.images.batches import Domains
from ganbound.schemas.rows import CandidateResult, FiniteFloat
from ganbound.schemas.run_settings import RunSettings
from ganbound.schemas.selection import SelectionResult
from ganbound.storage.run_directory import RunDirectory
from ganbound.training.interrupts import defer_interrupts
from ganbound.training.parallel import ThreadPool, open_thread_pool
from ganbound.training.schedule import Schedule
from ganbound.training.stage import Stage
from ganbound.training.trainer import Trainer
from ganbound.witnesses.tones import check_witness_outputs
from ganbound.witnesses.trainer_factory import TrainerFactory

TRAINING_STAGE = "training"


class CheckpointRecord(BaseModel):
    """What only training knows of a checkpoint. A stage stores it in its metadata."""

    name: str
    step: int
    losses: dict[str, FiniteFloat]


class TrainingOutcome(NamedTuple):
    selection: SelectionResult
    stopped_early: bool


@dataclass(frozen=True)
class TrainingContext:
    settings: RunSettings
    domains: Domains
    domain_sample: DomainSample
    directory: RunDirectory
    schedule: Schedule
    device: torch.device
    thread_pool: ThreadPool = field(default_factory=ThreadPool)
    # Called with each new checkpoint, before it has an estimate.
    on_checkpoint: Callable[[CandidateResult], None] = lambda _: None
    # If false, stages neither read nor write a state file.
    is_resumable: bool = True

    @property
    def factory(self) -> TrainerFactory:
        settings = self.settings
        return TrainerFactory(settings, self.domains, settings.loss, settings.seed, self.device)

    @contextmanager
    def enter_training(self) -> Iterator[Self]:
        """Yield this context with a thread pool. Meanwhile Ctrl-C waits for a saved state."""
        activation_count = self.settings.count_activations(self.settings.size)
        with (
            defer_interrupts(self.schedule.interrupt_event),
            open_thread_pool(self.device, activation_count) as thread_pool,
        ):
            yield replace(self, thread_pool=thread_pool)

    def open_stage(self, name: str, trainers: list[Trainer], file_stem: str | None = None) -> Stage:
        """Restore the stage from its state file, if there is one."""
        path = self.directory.get_state_path(file_stem or name) if self.is_resumable else None
        return Stage(name, trainers, path, self.schedule, self.thread_pool)

    def translate_crops(self, trainer: Trainer) -> torch.Tensor:
        """Return the current outputs (N, C, S, S) of `trainer` for the source set's fixed crops."""
        return NetworkMapping(trainer.translator)(self.domain_sample.source_crops)

    def is_trainer_usable(self, trainer: Trainer) -> bool:
        """A quick admissibility check during training, which needs no encoder and no file."""
        outputs = self.translate_crops(trainer)
        return self.domain_sample.admissibility.check_outputs(outputs).is_usable

    def is_paper_witness_usable(self, witness: Trainer) -> bool:
        return check_witness_outputs(self.domain_sample, self.translate_crops(witness)).is_usable

    def save_checkpoint(self, trainer: Trainer) -> CheckpointRecord:
        name = f"step-{trainer.step_count:07d}"
        save_translator(self.directory.get_checkpoint_path(name), trainer.translator)
        return CheckpointRecord(
            name=name, step=trainer.step_count, losses=trainer.pop_mean_losses()
        )

    def measure_checkpoint(
        self, evaluator: NetworkEvaluator, record: Mapping[str, Any]
    ) -> MeasuredCandidate:
        """`record` has the fields of a `CheckpointRecord`."""
        fields = CheckpointRecord(**record).model_dump()
        path = self.directory.get_checkpoint_path(fields["name"])
        return evaluator.measure_network(path=path, **fields)

    def measure_witness(
        self, evaluator: NetworkEvaluator, name: str, trainer: Trainer, push: float | None = None
    ) -> MeasuredWitness:
        """Store the witness of `trainer` as it is now, and measure it."""
        save_translator(path := self.directory.get_witness_path(name), trainer.translator)
        return evaluator.measure_witness(name, path, trainer.step_count, push)

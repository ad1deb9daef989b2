"""One time slice of one network's training. Its input and output are picklable data."""

import math
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Self

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, Field

from ganbound.errors import is_out_of_memory
from ganbound.images.batches import Domains
from ganbound.metrics.distances import Loss
from ganbound.schemas.codes import Flaw
from ganbound.schemas.rows import FiniteFloat
from ganbound.search.plan import NetworkSpec
from ganbound.storage.tensors import serialize_tensors
from ganbound.training.parallel import is_small_step, use_torch_threads
from ganbound.training.schedule import Budget
from ganbound.training.trainer import Trainer
from ganbound.witnesses.repulsion import set_repulsion_candidate
from ganbound.witnesses.trainer_factory import TrainerFactory

# Short slices lose little work to a killed worker, and balance the load at the end of a search.
_MAX_SLICE_SECONDS = 5.0
_MIN_SLICES_PER_TRIAL = 4
# Takes precedence over the two limits above, so that restoring a trainer stays a small overhead.
_TRAIN_TO_SETUP_RATIO = 40
# In a full training length. Each ends a slice, whose weights are checked for admissibility.
_PAPER_WITNESS_CHECK_COUNT = 8


class TrialState(BaseModel):
    """The progress of a trial or a witness. It is the metadata of the network's state file."""

    # The aliases are the stored keys.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    steps: int = 0
    seconds: float = 0.0
    # Both are fractions of the full training length. The second is that of the last complete rung.
    trained_fraction: float = Field(default=0.0, alias="share")
    completed_rung: float = Field(default=0.0, alias="reached")
    parameters: int | None = None
    # The means over the last complete rung.
    losses: dict[str, FiniteFloat] = {}
    # Set if training failed.
    flaw: Flaw | None = None
    note: str = ""


@dataclass(frozen=True)
class TrainingJob:
    network: NetworkSpec
    # The full training length.
    budget: Budget
    # The fraction of `budget` at which the rung ends.
    rung_fraction: float
    loss: Loss
    state: TrialState = field(default_factory=TrialState)
    # The content of the state file. None before the first step.
    trainer_bytes: bytes | None = None
    # For a paper witness: the content of its trial's state file, and λ.
    repulsion_target_bytes: bytes | None = None
    push: float = 0.0
    # `Domains.teacher_data`, serialized. The workers start before it is fitted.
    teacher_bytes: bytes | None = None

    def get_checkpoint_fraction(self) -> float:
        """Return the fraction of `budget` at which this job returns the translator's weights."""
        if self.repulsion_target_bytes is None:
            return self.rung_fraction
        check_number = math.floor(self.state.trained_fraction * _PAPER_WITNESS_CHECK_COUNT) + 1
        return min(self.rung_fraction, check_number / _PAPER_WITNESS_CHECK_COUNT)


@dataclass(frozen=True)
class JobResult:
    state: TrialState
    # The content of the state file and, at `get_checkpoint_fraction`, the translator's state dict.
    trainer_bytes: bytes
    weights_bytes: bytes | None = None

    @classmethod
    def from_failure(cls, state: TrialState, flaw: Flaw, note: str) -> Self:
        failed_state = state.model_copy(update={"flaw": flaw, "note": note})
        return cls(failed_state, serialize_tensors({}, failed_state.model_dump()))


@dataclass(frozen=True)
class Worker:
    domains: Domains
    device: torch.device
    thread_count: int
    interrupt_event: threading.Event = field(default_factory=threading.Event)

    def run_job(self, job: TrainingJob) -> JobResult:
        """Divergence and lack of memory are returned as a flaw. Any other error propagates."""
        # Reductions depend on the thread count. With one, every executor gives the same weights.
        is_small = is_small_step(job.network.method.count_activations(self.domains.source.size))
        try:
            with use_torch_threads(1 if is_small else self.thread_count):
                return self._train_slice(job)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        torch.cuda.empty_cache()
        return JobResult.from_failure(job.state, "broken", "Training ran out of memory.")

    def _train_slice(self, job: TrainingJob) -> JobResult:
        setup_start_time = time.monotonic()
        trainer = self._restore_trainer(job)
        start_time = time.monotonic()
        deadline = start_time + max(
            min(_MAX_SLICE_SECONDS, job.budget.seconds / _MIN_SLICES_PER_TRIAL),
            _TRAIN_TO_SETUP_RATIO * (start_time - setup_start_time),
        )
        fraction, seconds = job.state.trained_fraction, job.state.seconds
        checkpoint_fraction = job.get_checkpoint_fraction()
        while not trainer.divergence:
            trainer.run_step(fraction)
            seconds = job.state.seconds + time.monotonic() - start_time
            fraction = max(trainer.step_count / job.budget.steps, seconds / job.budget.seconds)
            must_yield = time.monotonic() > deadline or self.interrupt_event.is_set()
            if fraction >= checkpoint_fraction or must_yield:
                break
        state = job.state.model_copy(
            update={
                "steps": trainer.step_count,
                "seconds": seconds,
                "trained_fraction": min(fraction, job.rung_fraction),
                "parameters": sum(weight.numel() for weight in trainer.translator.parameters()),
            }
        )
        if cause := _find_divergence(trainer):
            return JobResult.from_failure(state, "not finite", f"Training diverged: {cause}.")
        if fraction >= job.rung_fraction:
            updates = {"completed_rung": job.rung_fraction, "losses": trainer.pop_mean_losses()}
            # Validation turns a loss that is not finite into None.
            state = TrialState.model_validate(dict(state) | updates)
        weights_bytes = None
        if fraction >= checkpoint_fraction:
            weights_bytes = serialize_tensors(trainer.translator.state_dict())
        trainer_bytes = serialize_tensors(trainer.state_dict(), state.model_dump())
        return JobResult(state, trainer_bytes, weights_bytes)

    def _restore_trainer(self, job: TrainingJob) -> Trainer:
        network, domains = job.network, self.domains
        if job.teacher_bytes is not None:
            domains = replace(domains, teacher_data=safetensors.torch.load(job.teacher_bytes))
        factory = TrainerFactory(network.method, domains, job.loss, network.seed, self.device)
        if network.is_witness:
            trainer = factory.create_witness(network.name, network.invert_tones)
        else:
            trainer = factory.create_candidate()
        if job.trainer_bytes is not None:
            trainer.load_state_dict(safetensors.torch.load(job.trainer_bytes))
        if job.repulsion_target_bytes is not None:
            trial = factory.create_candidate()
            trial.load_state_dict(safetensors.torch.load(job.repulsion_target_bytes))
            set_repulsion_candidate(trainer, trial, job.push)
        return trainer


def warm_up_device(device: torch.device) -> None:
    """Trigger PyTorch's lazy initialization, whose time must not count against a trial."""
    weight = torch.zeros(1, 1, 1, 1, device=device, requires_grad=True)
    with torch.enable_grad():
        torch.nn.functional.conv2d(weight, weight).sum().backward()
    torch.optim.Adam([weight]).step()


def _find_divergence(trainer: Trainer) -> str | None:
    if trainer.divergence:
        return trainer.divergence
    sums = [weight.detach().sum() for weight in trainer.translator.parameters()]
    if math.isfinite(float(torch.stack(sums).sum())):
        return None
    return f"the weights were not finite at step {trainer.step_count}"

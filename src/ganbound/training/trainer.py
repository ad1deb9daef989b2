"""The training step of one method: optimizers, loss statistics and the weights' moving average."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ganbound.images.batches import Batch
from ganbound.images.device_transfer import copy_to_device, is_accelerated
from ganbound.methods.base import Method
from ganbound.nets.memory_format import enforce_batch_norm_format, select_memory_format
from ganbound.tensor_dicts import Tensors, add_prefix, extract_prefixed
from ganbound.training.cuda_graphs import CudaGraphCache, LossTerms
from ganbound.training.fast_path import BatchSource, check_mixed_precision, create_autocast_context

# Far above any method's loss during stable training.
_DIVERGENCE_THRESHOLD = 1e9
# In steps. Reading a loss value synchronizes the GPU.
_GPU_DIVERGENCE_CHECK_INTERVAL = 64


def derive_seed(seed: int, name: str) -> int:
    """Return an independent seed for the network called `name` in a run with `seed`."""
    return int(np.random.SeedSequence([seed, *name.encode()]).generate_state(1)[0])


class Trainer:
    """Trains one method deterministically, without using PyTorch's global random state.

    Args:
        build_method: Returns a new method. It is called with the random generator seeded by `seed`.
        sample_batch: Must be a pure function of its arguments, for training to resume exactly.
        seed: Seed of the initial weights and of the batches.
        device: The device to train on.

    Attributes:
        translator: The exponential moving average (EMA) of `method.translator`, in evaluation
            mode. This is the network to evaluate and store.
        step_count: Number of completed steps.
        divergence: Which loss diverged and at which step, or None.
    """

    def __init__(
        self,
        build_method: Callable[[], Method],
        sample_batch: BatchSource,
        seed: int,
        device: torch.device,
    ) -> None:
        build_on_device = partial(_build_on_device, build_method, seed, device)
        self.method = build_on_device()
        self.translator: nn.Module = copy.deepcopy(self.method.translator)
        self.translator.eval().requires_grad_(False)
        self.sample_batch = sample_batch
        self.step_count = 0
        self.divergence: str | None = None
        self._seed = seed
        self._device = device
        self._phase_parameters = self.method.get_phase_parameters()
        self._optimizers = {
            phase: self.method.build_optimizer(phase, parameters)
            for phase, parameters in self._phase_parameters.items()
        }
        self._loss_sums: dict[str, Tensor] = {}
        self._loss_counts: dict[str, int] = defaultdict(int)
        self._ema_step_count = 0
        self._ema_tensors = _get_float_tensors(self.translator)
        self._online_tensors = _get_float_tensors(self.method.translator)
        self._uses_mixed_precision = (
            self.method.mixed_precision
            and _supports_bfloat16(device)
            and check_mixed_precision(build_on_device, self._load_batch, device)
        )
        self._graph_cache: CudaGraphCache | None = None

    @torch.enable_grad()
    def run_step(self, progress: float = 0.0) -> None:
        """Train on one batch. `progress` is the completed fraction of training, from 0 to 1."""
        method, device = self.method, self._device
        if method.update_progress(progress, self.translator):
            self.reset_ema()
        batch = self._load_batch(self.step_count)
        self._scale_learning_rates(method.get_lr_factor(progress))
        graph_key = method.get_graph_key(self.step_count) if is_accelerated(device) else None
        if graph_key is None:
            loss_terms = self._apply_updates(batch)
        else:
            if self._graph_cache is None:
                self._graph_cache = CudaGraphCache(device, method, self._optimizers)
            loss_terms = self._graph_cache.run_step(graph_key, self._apply_updates, batch)
        self._record_losses(loss_terms)
        self.step_count += 1
        self._update_ema()

    def pop_mean_losses(self) -> dict[str, float]:
        """Return the mean of each loss term since the previous call, sorted by name."""
        mean_losses = {
            name: float(loss_sum) / self._loss_counts[name]
            for name, loss_sum in self._loss_sums.items()
        }
        self._loss_sums.clear()
        self._loss_counts.clear()
        return dict(sorted(mean_losses.items()))

    def reset_ema(self) -> None:
        """Restart the EMA's warm-up, so that it adapts quickly after the objective changes."""
        self._ema_step_count = 0

    def get_weights(self) -> Tensors:
        """Return the network weights, their EMA and the optimizer states, without copying."""
        # The prefixes are the stored format, which existing runs resume from.
        weights = add_prefix("method", self.method.state_dict())
        weights |= add_prefix("average", self.translator.state_dict())
        for phase, optimizer in self._optimizers.items():
            for index, parameter_state in optimizer.state_dict()["state"].items():
                weights |= add_prefix(f"optimiser/{phase}/{index}", parameter_state)
        return weights

    def load_weights(self, weights: Tensors) -> None:
        """Load the result of `get_weights` and clear `divergence`. `step_count` is unchanged."""
        self.divergence = None
        self._graph_cache = None
        self.method.load_state_dict(extract_prefixed("method", weights))
        self.translator.load_state_dict(extract_prefixed("average", weights))
        for phase, optimizer in self._optimizers.items():
            optimizer_state: dict[int, Tensors] = defaultdict(dict)
            for key, tensor in extract_prefixed(f"optimiser/{phase}", weights).items():
                index, name = key.split("/")
                # A fused optimizer requires each moment to have its parameter's memory layout.
                template = self._phase_parameters[phase][int(index)] if tensor.ndim else tensor
                optimizer_state[int(index)][name] = torch.empty_like(template).copy_(tensor)
            optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})

    def state_dict(self) -> Tensors:
        """Return the weights, loss statistics and step counts, which suffice to resume exactly."""
        loss_counts = {name: torch.tensor(count) for name, count in self._loss_counts.items()}
        return (
            self.get_weights()
            | add_prefix("loss_sums", self._loss_sums)
            | add_prefix("loss_counts", loss_counts)
            | {"steps": torch.tensor([self.step_count, self._ema_step_count])}
        )

    def load_state_dict(self, state: Tensors) -> None:
        self.load_weights(state)
        self.step_count, self._ema_step_count = state["steps"].tolist()
        for name, loss_sum in extract_prefixed("loss_sums", state).items():
            self._loss_sums[name] = loss_sum.to(self._device)
            self._loss_counts[name] = int(state[f"loss_counts/{name}"])

    def _load_batch(self, step: int) -> Batch:
        method, device = self.method, self._device
        batch = self.sample_batch(self._seed, step, method.batch_size, method.emphasis)
        return batch._replace(
            source=copy_to_device(batch.source, device), target=copy_to_device(batch.target, device)
        )

    def _scale_learning_rates(self, factor: float) -> None:
        for optimizer in self._optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor

    def _apply_updates(self, batch: Batch) -> LossTerms:
        loss_terms = []
        with self._create_autocast_context(enabled=True):
            for update in self.method.compute_updates(batch, self.step_count):
                with self._create_autocast_context(enabled=False):
                    # `inputs` skips the gradients of the other phases' parameters.
                    update.loss.backward(inputs=self._phase_parameters[update.phase])
                    self._optimizers[update.phase].step()
                    self._optimizers[update.phase].zero_grad()
                loss_terms += [(name, term.detach().float()) for name, term in update.terms.items()]
        return loss_terms

    def _create_autocast_context(self, enabled: bool) -> AbstractContextManager[object]:
        if not self._uses_mixed_precision:
            return nullcontext()
        return create_autocast_context(self._device, enabled)

    def _record_losses(self, loss_terms: LossTerms) -> None:
        for name, term in loss_terms:
            self._loss_sums[name] = self._loss_sums.get(name, 0) + term
            self._loss_counts[name] += 1
        is_check_due = (
            self._device.type == "cpu" or self.step_count % _GPU_DIVERGENCE_CHECK_INTERVAL == 0
        )
        if is_check_due and self.divergence is None:
            self.divergence = _detect_divergence(loss_terms, self.step_count + 1)

    def _update_ema(self) -> None:
        self._ema_step_count += 1
        # The average spans about the last fifth of the steps, until `ema_decay` limits it.
        warmup_decay = self._ema_step_count / (self._ema_step_count + 4)
        decay = min(self.method.ema_decay, warmup_decay)
        torch._foreach_lerp_(self._ema_tensors, self._online_tensors, 1 - decay)


def _build_on_device(build_method: Callable[[], Method], seed: int, device: torch.device) -> Method:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        method = build_method()
    sampling_weights, memory_format = method.emphasis, select_memory_format(device)
    method.to(device, memory_format=memory_format)  # type: ignore[call-overload]
    enforce_batch_norm_format(method, memory_format)
    method.emphasis = sampling_weights  # Batches are sampled on the CPU.
    return method


def _detect_divergence(loss_terms: LossTerms, step_number: int) -> str | None:
    """Return a description of the first loss term that has diverged, or None."""
    for name, term in loss_terms:
        value = term.item()
        if not math.isfinite(value):
            return f"the {name} loss was not finite at step {step_number}"
        if abs(value) >= _DIVERGENCE_THRESHOLD:
            return f"the {name} loss reached {value:.1e} at step {step_number}"
    return None


def _get_float_tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]


def _supports_bfloat16(device: torch.device) -> bool:
    return is_accelerated(device) and torch.cuda.get_device_capability(device) >= (8, 0)

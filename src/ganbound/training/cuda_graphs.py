"""CUDA graph capture of training steps. Kernel launches otherwise dominate a small network."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ganbound.errors import is_out_of_memory
from ganbound.images.batches import Batch
from ganbound.training.fast_path import TensorGroups, find_mismatch, warn_of_fallback

type LossTerms = list[tuple[str, Tensor]]
# Updates the weights from a batch, and returns the named loss terms.
type StepFunction = Callable[[Batch], LossTerms]

# Optimizers and libraries initialize lazily in these steps, which a graph must not repeat.
_WARMUP_STEP_COUNT = 3
# The second replay reveals state that the graph wrongly retains from the first.
_CHECKED_REPLAY_COUNT = 2
# A replay runs the same kernels as an eager step, but some of them are not deterministic.
_REPLAY_TOLERANCE = 0.1


class _CapturedStep(NamedTuple):
    graph: torch.cuda.CUDAGraph
    # A replay reads `static_batch` and overwrites `static_loss_terms`.
    static_batch: Batch
    static_loss_terms: LossTerms

    def replay_step(self, batch: Batch) -> LossTerms:
        self.static_batch.source.copy_(batch.source)
        self.static_batch.target.copy_(batch.target)
        self.graph.replay()
        return self.static_loss_terms


class CudaGraphCache:
    """One graph per graph key and batch shape. Discard it when optimizer state is replaced."""

    def __init__(
        self,
        device: torch.device,
        method: nn.Module,
        optimizers: Mapping[str, torch.optim.Optimizer],
    ) -> None:
        self._device = device
        self._method = method
        self._optimizers = optimizers
        self._capture_stream = torch.cuda.Stream(device)
        self._warmup_batches: dict[Hashable, list[Batch]] = defaultdict(list)
        # None records a graph that failed.
        self._captured_steps: dict[Hashable, _CapturedStep | None] = {}

    def run_step(self, graph_key: Hashable, step_function: StepFunction, batch: Batch) -> LossTerms:
        """Apply `step_function` to `batch`, by graph replay after the warm-up steps.

        Steps with equal `graph_key` must run the same operations. The next replay overwrites the
        returned tensors. If the capture fails, or its replay differs from an eager step, this warns
        once and runs the steps eagerly.
        """
        cache_key = graph_key, batch.source.shape, batch.target.shape
        with torch.cuda.device(self._device):
            if cache_key not in self._captured_steps:
                if len(self._warmup_batches[cache_key]) < _WARMUP_STEP_COUNT:
                    self._warmup_batches[cache_key].append(batch)
                    return self._run_eager_step(step_function, batch)
                check_batches = self._warmup_batches.pop(cache_key)[:_CHECKED_REPLAY_COUNT]
                self._captured_steps[cache_key] = self._capture_checked_step(
                    step_function, batch, check_batches
                )
            if (captured_step := self._captured_steps[cache_key]) is None:
                return step_function(batch)
            return captured_step.replay_step(batch)

    def _run_eager_step(self, step_function: StepFunction, batch: Batch) -> LossTerms:
        current_stream = torch.cuda.current_stream()
        self._capture_stream.wait_stream(current_stream)
        with torch.cuda.stream(self._capture_stream):
            loss_terms = step_function(batch)
        current_stream.wait_stream(self._capture_stream)
        return loss_terms

    def _capture_checked_step(
        self, step_function: StepFunction, batch: Batch, check_batches: list[Batch]
    ) -> _CapturedStep | None:
        """Capture on `batch`. Return None unless replays equal eager steps on `check_batches`."""
        # Before the capture, since a graph's memory is not available to eager steps.
        run_eager_step = partial(self._run_eager_step, step_function)
        expected_changes = [self._measure_step(run_eager_step, b) for b in check_batches]
        try:
            captured_step = self._capture_step(step_function, batch)
            for check_batch, expected in zip(check_batches, expected_changes, strict=True):
                actual = self._measure_step(captured_step.replay_step, check_batch)
                if name := find_mismatch(actual, expected, _REPLAY_TOLERANCE):
                    cause = f"a replay and an eager step give different {name}."
                    break
            else:
                return captured_step
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            cause = f"the capture or its replay failed: {error}"
        warn_of_fallback("CUDA graphs", cause)
        for optimizer in self._optimizers.values():
            optimizer.zero_grad()
        return None

    def _measure_step(self, step_function: StepFunction, batch: Batch) -> TensorGroups:
        """Return the step's loss terms and its change to each state tensor, and undo the step."""
        state = self._get_state_tensors()
        previous = {name: [tensor.clone() for tensor in group] for name, group in state.items()}
        try:
            changes = {"losses": [term.clone() for _, term in step_function(batch)]}
            for name, group in state.items():
                pairs = zip(group, previous[name], strict=True)
                changes[name] = [new.float() - old.float() for new, old in pairs]
            return changes
        finally:
            # In place, since a graph refers to the addresses.
            for name, group in state.items():
                for tensor, previous_tensor in zip(group, previous[name], strict=True):
                    tensor.copy_(previous_tensor)

    def _get_state_tensors(self) -> TensorGroups:
        """Return all that a step modifies, in groups whose values have a similar scale."""
        state: TensorGroups = defaultdict(list)
        for name, buffer in self._method.named_buffers():
            state[f"{name.rpartition('.')[2]} buffers"].append(buffer.detach())
        for phase, optimizer in self._optimizers.items():
            for group in optimizer.param_groups:
                state[f"{phase} weights"] += [weight.detach() for weight in group["params"]]
            for parameter_state in optimizer.state.values():
                for name, tensor in parameter_state.items():
                    state[f"{name} values in the {phase} optimizer"].append(tensor)
        return state

    def _capture_step(self, step_function: StepFunction, batch: Batch) -> _CapturedStep:
        """Record the step without executing it."""
        graph = torch.cuda.CUDAGraph()
        static_batch = Batch(batch.source.clone(), batch.target.clone())
        parameter_groups = [
            group for optimizer in self._optimizers.values() for group in optimizer.param_groups
        ]
        # Fused optimizers are always capturable, but warn if the flag is set outside a capture.
        for group in parameter_groups:
            group["capturable"] = True
        try:
            # The outer context restores the current stream, which a failed capture does not.
            with (
                torch.cuda.stream(torch.cuda.current_stream()),
                torch.cuda.graph(
                    graph, stream=self._capture_stream, capture_error_mode="thread_local"
                ),
            ):
                return _CapturedStep(graph, static_batch, step_function(static_batch))
        finally:
            for group in parameter_groups:
                group["capturable"] = False

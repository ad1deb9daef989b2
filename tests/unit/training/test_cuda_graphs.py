"""Graph capture and replay. All tests but the last run on a CPU, with a fake graph."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import pytest
import torch
from helpers.methods import (
    ALL_VARIANTS,
    assert_states_equal,
    create_trainer,
    parametrize_variants,
    run_steps,
    skip_if_unavailable,
)
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ganbound.methods import presets
from ganbound.training import trainer as trainer_module

GRAPH_VARIANTS = [v for v in ALL_VARIANTS if v["method"] in ("backgan", "discogan", "distancegan")]
EAGER_VARIANTS = [v for v in ALL_VARIANTS if v not in GRAPH_VARIANTS]


class FakeGraph(TorchDispatchMode):
    """Like a CUDA graph, replays recorded operations on the same memory, without Python code."""

    replay_count = 0

    def __init__(self):
        super().__init__()
        self._operations = []
        self._initial_storages = {}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        for tensor in tree_leaves((args, kwargs)):
            if isinstance(tensor, torch.Tensor):
                storage = tensor.untyped_storage()
                if storage.data_ptr() not in self._initial_storages:
                    self._initial_storages[storage.data_ptr()] = storage, storage.clone()
        result = operation(*args, **kwargs or {})
        if operation.namespace == "aten":
            assert not isinstance(result, int | float), f"{operation} synchronizes with the host"
            assert operation is not torch.ops.aten.lift_fresh.default, "host-to-device copy"
            self._operations.append((operation, args, kwargs or {}, result))
        return result

    def __exit__(self, *exception):
        """Undo the recorded operations, since a real capture does not execute them."""
        super().__exit__(*exception)
        for storage, initial_storage in self._initial_storages.values():
            storage.copy_(initial_storage)

    @torch.no_grad()
    def replay_operations(self):
        FakeGraph.replay_count += 1
        for operation, args, kwargs, recorded_result in self._operations:
            result = operation(*args, **kwargs)
            for old, new in zip(tree_leaves(recorded_result), tree_leaves(result), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    replay = replay_operations  # The name in `torch.cuda.CUDAGraph`.


def create_faulty_graph_class(fault):
    class FaultyGraph(FakeGraph):
        def replay_with_fault(self):
            operations = self._operations
            if fault == "raises":
                raise RuntimeError("replay failed")
            if fault == "skips the optimizer":
                self._operations = [entry for entry in operations if "adam" not in str(entry[0])]
            if fault == "skips the step counter":
                self._operations = [e for e in operations if "_foreach_add_" not in str(e[0])]
            if fault == "runs only once" and FakeGraph.replay_count:
                return
            if fault == "ignores its batch":
                for storage, initial_storage in self._initial_storages.values():
                    storage.copy_(initial_storage)
            self.replay_operations()
            if fault == "writes NaN":
                next(e for e in operations if "adam" in str(e[0]))[1][0][0].data.fill_(torch.nan)

        replay = replay_with_fault

    return FaultyGraph


@contextmanager
def patch_cuda_graphs(capture_context=lambda graph, **_: graph, graph_class=FakeGraph):
    """Make CPU trainers use `FakeGraph`. `capture_context` replaces `torch.cuda.graph`."""
    with (
        mock.patch.multiple(
            torch.cuda,
            CUDAGraph=graph_class,
            graph=capture_context,
            Stream=mock.Mock(),
            current_stream=mock.Mock(),
            device=nullcontext,
            stream=nullcontext,
        ),
        mock.patch.object(trainer_module, "is_accelerated", return_value=True),
        mock.patch.object(trainer_module, "_supports_bfloat16", return_value=False),
    ):
        FakeGraph.replay_count = 0
        yield


def disable_graphs(trainer):
    return mock.patch.object(trainer.method, "get_graph_key", return_value=None)


@pytest.mark.filterwarnings("error:Training continues without")
@parametrize_variants(GRAPH_VARIANTS)
def test_graph_replay_equals_eager_steps(variant, domains, monkeypatch):
    monkeypatch.setattr(presets, "_CURRICULUM_STEPS", 16)

    def run_scenario():
        """Cross the curriculum boundary, roll back the weights, then switch to eager steps."""
        trainer = run_steps(create_trainer(variant, domains), 8)
        snapshot = {name: tensor.clone() for name, tensor in trainer.get_weights().items()}
        run_steps(trainer, 14).load_weights(snapshot)
        run_steps(trainer, 8)
        with disable_graphs(trainer):
            return run_steps(trainer, 2).state_dict()

    with patch_cuda_graphs():
        state = run_scenario()
    assert FakeGraph.replay_count > 5
    assert_states_equal(state, run_scenario())


@parametrize_variants(EAGER_VARIANTS)
def test_graph_key_is_none_for_methods_with_varying_steps(variant, domains):
    assert create_trainer(variant, domains).method.get_graph_key(step=0) is None


def test_capture_failure_falls_back_to_eager_steps(domains):
    failing_capture = mock.Mock(side_effect=RuntimeError("unsupported operation"))
    with patch_cuda_graphs(failing_capture), pytest.warns(match="without CUDA graphs"):
        state = run_steps(create_trainer({}, domains), 6).state_dict()
    assert_states_equal(state, run_steps(create_trainer({}, domains), 6).state_dict())


@pytest.mark.parametrize(
    "fault",
    [
        "raises",
        "skips the optimizer",
        "skips the step counter",
        "runs only once",
        "ignores its batch",
        "writes NaN",
    ],
)
def test_faulty_replay_falls_back_without_changing_weights(fault, domains):
    with (
        patch_cuda_graphs(graph_class=create_faulty_graph_class(fault)),
        pytest.warns(match="without CUDA graphs") as warnings,
    ):
        state = run_steps(create_trainer({}, domains), 6).state_dict()
    assert len(warnings) == 1
    assert_states_equal(state, run_steps(create_trainer({}, domains), 6).state_dict())


def test_capture_propagates_out_of_memory_error(domains):
    failing_capture = mock.Mock(side_effect=RuntimeError("CUDA out of memory"))
    with patch_cuda_graphs(failing_capture), pytest.raises(RuntimeError, match="out of memory"):
        run_steps(create_trainer({}, domains), 4)


@pytest.mark.filterwarnings("error:Training continues without")
@parametrize_variants(GRAPH_VARIANTS)
def test_cuda_graph_losses_match_eager_steps(variant, domains):
    skip_if_unavailable("cuda")
    losses = run_steps(create_trainer(variant, domains, device="cuda"), 16).pop_mean_losses()
    eager_trainer = create_trainer(variant, domains, device="cuda")
    with disable_graphs(eager_trainer):
        expected = run_steps(eager_trainer, 16).pop_mean_losses()
    assert losses == pytest.approx(expected, rel=0.05)

"""The default method's step for several networks at once, against an eager PyTorch loop."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed import timing
from benchmarks.speed.trainers import create_trainer, load_image_set
from benchmarks.speed.workspace import Workspace
from ganbound.images.batches import Batch, Domains
from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings
from ganbound.training.devices import resolve_device
from ganbound.training.parallel import ThreadPool, open_thread_pool
from ganbound.training.trainer import Trainer

# Times are for one step of one network.
COLUMNS = {"size": "{}", "networks": "{}", **timing.SPEEDUP_COLUMNS, "matmul_utilization": "{:.0%}"}
_SIZES, _NETWORK_COUNTS = (64, 128), (2, 3, 4)
_STEP_COUNT_AT_64_PX, _GPU_STEP_FACTOR = 30, 8


class EagerTrainer:
    """The baseline: the same networks and losses with PyTorch's defaults, on preloaded tensors."""

    def __init__(self, domains: Domains, device: torch.device) -> None:
        self._method = build_method(MethodSettings(), domains).to(device)
        self._optimizers = {
            phase: torch.optim.Adam(parameters)
            for phase, parameters in self._method.get_phase_parameters().items()
        }
        self._ema = AveragedModel(self._method.translator, multi_avg_fn=get_ema_multi_avg_fn())
        source, target, _ = domains.sample_batch(0, 0, len(domains.source))
        self._image_sets, self._device = (source.contiguous(), target.contiguous()), device

    def run_step(self) -> None:
        source, target = (
            images[torch.randint(len(images), (self._method.batch_size,))].to(self._device)
            for images in self._image_sets
        )
        for update in self._method.compute_updates(Batch(source, target), 0):
            self._optimizers[update.phase].zero_grad()
            update.loss.backward()
            self._optimizers[update.phase].step()
        self._ema.update_parameters(self._method.translator)


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    source_path, target_path = workspace.generate_domains(workspace.scale_count(100), 256)
    for size in _SIZES:
        with (
            load_image_set(source_path, size) as source,
            load_image_set(target_path, size) as target,
        ):
            for network_count in _NETWORK_COUNTS:
                yield _measure_steps(workspace, Domains(source, target), network_count)


def _measure_steps(workspace: Workspace, domains: Domains, network_count: int) -> dict:
    device, settings, size = resolve_device(workspace.device), MethodSettings(), domains.source.size
    step_count = workspace.scale_count(_STEP_COUNT_AT_64_PX * 64 // size)
    step_count *= 1 if device.type == "cpu" else _GPU_STEP_FACTOR
    trainers = [create_trainer(settings, domains, device, seed) for seed in range(network_count)]
    baselines = [EagerTrainer(domains, device) for _ in range(network_count)]
    with FlopCounterMode(display=False) as flop_counter:
        create_trainer(settings, domains, torch.device("cpu")).run_step()

    def measure_baselines() -> float:
        run_steps = partial(ThreadPool().map_items, EagerTrainer.run_step, baselines)  # Serial.
        return timing.measure_seconds(run_steps, step_count, device)

    def measure_trainers() -> float:
        with open_thread_pool(device, settings.count_activations(size)) as pool:
            run_steps = partial(pool.map_items, Trainer.run_step, trainers)
            return timing.measure_seconds(run_steps, step_count, device)

    medians = timing.measure_medians((measure_baselines, measure_trainers), workspace.repeat_count)
    baseline_seconds, seconds = (median / network_count for median in medians)
    speedup = timing.compute_speedup(baseline_seconds, seconds)
    utilization = flop_counter.get_total_flops() / seconds / timing.measure_matmul_rate(device)
    return {"size": size, "networks": network_count, **speedup, "matmul_utilization": utilization}

"""The paper preset's step, against the device's matrix-multiply rate.

Only the required arithmetic counts: it is derived from the layers' shapes, and not from the
operations that the trainer runs.
"""

from collections.abc import Iterator

from benchmarks.speed import timing
from benchmarks.speed.trainers import create_trainer, load_image_set
from benchmarks.speed.workspace import Workspace, format_options
from ganbound.images.batches import Domains
from ganbound.methods.settings import MethodSettings
from ganbound.training.devices import resolve_device

COLUMNS = {
    "method": "{}",
    "matmul_gflop_per_second": "{:,.0f}",
    "required_gflop": "{:.0f}",
    "seconds": "{:.3g}",
    "matmul_utilization": "{:.0%}",
    "peak_gb": "{:.2f}",
}
_BATCH_SIZE, _SIZE, _CHANNELS = 64, 64, (3, 64, 128, 256, 512)
# One discriminator step and two generator steps.
CYCLE_LENGTH = 3
_GPU_CYCLE_FACTOR = 50
# The peak memory is that of a whole `train` with these settings, on a CPU.
_MEMORY_SETTINGS = {"preset": "paper", "witnesses": "paper", "push": 1, "epochs": 2}


def run_benchmark(workspace: Workspace) -> Iterator[dict]:
    device = resolve_device(workspace.device)
    matmul_rate = timing.measure_matmul_rate(device)
    directories = workspace.generate_domains(128, _SIZE)
    domains = Domains(*(load_image_set(directory, _SIZE) for directory in directories))
    for method in ("discogan", "distancegan"):
        trainer = create_trainer(MethodSettings(preset="paper", method=method), domains, device)
        warmup_cycle_count = 1 if device.type == "cpu" else 5
        timing.measure_seconds(trainer.run_step, warmup_cycle_count * CYCLE_LENGTH, device)
        cycle_count = workspace.repeat_count * (1 if device.type == "cpu" else _GPU_CYCLE_FACTOR)
        step_count = cycle_count * CYCLE_LENGTH
        seconds = timing.measure_seconds(trainer.run_step, step_count, device)
        flop_count, peak_gb = count_required_flops(method), None
        if device.type == "cpu":
            settings = {"method": method, "out": workspace.clear_path("output")}
            options = format_options(_MEMORY_SETTINGS | workspace.run_settings | settings)
            peak_gb = timing.measure_command("train", *directories, *options)["peak_gb"]
        yield {
            "method": method,
            "matmul_gflop_per_second": matmul_rate / 1e9,
            "required_gflop": flop_count / 1e9,
            "seconds": seconds,
            "matmul_utilization": flop_count / seconds / matmul_rate,
            "peak_gb": peak_gb,
        }


def count_required_flops(method: str) -> float:
    """Return the operations of one step, averaged over a cycle."""
    layer_flops = [
        2 * _BATCH_SIZE * 16 * _CHANNELS[i] * _CHANNELS[i + 1] * (_SIZE >> (i + 1)) ** 2
        for i in range(4)
    ]
    generator, discriminator, first_layer = 2 * sum(layer_flops), sum(layer_flops), layer_flops[0]
    # Training is three passes: forward, input gradients and weight gradients. The first layer
    # requires no input gradient.
    discriminator_step = generator + 2 * (3 * discriminator - first_layer)
    # The discriminator runs on real and fake images, and backpropagates to the fake ones.
    generator_step = 3 * generator - first_layer + 3 * discriminator
    if method == "distancegan":
        return (discriminator_step + 2 * generator_step) / CYCLE_LENGTH
    return 2 * (discriminator_step + 2 * (generator_step + 3 * generator)) / CYCLE_LENGTH

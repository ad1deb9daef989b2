"""A collection whose candidates are GANs, trained without pairs on paired datasets."""

import argparse
import json
import shutil
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import torch

from benchmarks.accuracy.candidate_lists import MODELS
from benchmarks.datasets import DATASET_NAMES, load_images, save_images
from benchmarks.tasks import write_task
from ganbound import Progress
from ganbound.candidates.network import NetworkMapping
from ganbound.images.batches import Domains
from ganbound.images.conversion import to_pixels, to_tensor
from ganbound.images.image_set import ImageSet
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import open_source
from ganbound.methods.registry import build_method
from ganbound.methods.settings import MethodSettings
from ganbound.nets.cyclegan import ResidualBlock
from ganbound.nets.layers import convert_channels
from ganbound.storage.files import write_atomic
from ganbound.training.devices import resolve_device
from ganbound.training.trainer import Trainer, derive_seed

CHECKPOINT_COUNT = 10


@dataclass(frozen=True)
class TaskSpec:
    name: str
    # The shorter side of every image, in pixels.
    size: int
    input_count: int
    methods: tuple[str, ...]
    preset: str
    batch_size: int
    steps: int


SCALES = {
    "small": [
        TaskSpec(name, 64, 64, ("backgan", "discogan", "distancegan"), "default", 2, 1600)
        for name in DATASET_NAMES
    ],
    "full": [
        TaskSpec(name, size, 32, ("cyclegan", "cut"), "paper", batch_size, 4000)
        for name, size, batch_size in [
            ("cityscapes", 128, 4),
            ("shoes2edges", 128, 4),
            ("brain", 128, 4),
            ("maps", 256, 1),
        ]
    ],
}


def train_run(task: TaskSpec, method: str, options: argparse.Namespace) -> dict[str, object]:
    """Train `method`, write each checkpoint's outputs, and return the run's record."""
    task_directory, device = options.output / task.name, resolve_device(options.device)
    run_directory = task_directory / "runs" / method
    settings = MethodSettings(method=method, preset=task.preset, batch_size=task.batch_size)
    names = open_source(task_directory / "inputs", "inputs").names
    inputs = to_tensor(load_images(task_directory / "inputs") / 255)

    def open_image_set(role: str) -> ImageSet:
        images = open_source(task_directory / role, role)
        return ImageSet(images, ImageSettings(size=task.size), Progress(), role)

    with open_image_set("source") as source, open_image_set("target") as target:
        domains, seed = Domains(source, target), derive_seed(options.seed, method)
        build = partial(build_method, settings, domains)
        trainer = Trainer(build, domains.to(device).sample_batch, seed, device)
        for module in trainer.method.modules():
            if options.compile and isinstance(module, ResidualBlock):
                module.compile(dynamic=False)
        checkpoint_steps, fraction, start_time = [], 0.0, time.monotonic()
        for checkpoint in range(1, CHECKPOINT_COUNT + 1):
            while fraction < checkpoint / CHECKPOINT_COUNT:
                trainer.run_step(fraction)
                if trainer.step_count == 1:  # Compilation does not count against options.minutes.
                    start_time = time.monotonic()
                minutes = (time.monotonic() - start_time) / 60
                fraction = max(trainer.step_count / task.steps, minutes / options.minutes)
            translate = NetworkMapping(trainer.translator)
            outputs = translate(convert_channels(inputs, source.domain.channels))
            pixels = to_pixels(convert_channels(outputs.nan_to_num(), 3))
            last_directory = save_images(run_directory / f"epoch_{checkpoint:03d}", names, pixels)
            checkpoint_steps.append(trainer.step_count)
    shutil.copytree(last_directory, task_directory / MODELS / method, dirs_exist_ok=True)
    return settings.model_dump(include={"preset", "depth", "width", "batch_size"}) | {
        "size": task.size,
        "seed": options.seed,
        "steps": trainer.step_count,
        "epochs": round(trainer.step_count * task.batch_size / len(source), 1),
        "checkpoint_steps": checkpoint_steps,
        "divergence": trainer.divergence,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "seconds": round(time.monotonic() - start_time),
    }


def write_collection(options: argparse.Namespace) -> None:
    """Train GANs, and write their outputs as a collection.

    Each task OUTPUT/SET gets `runs/METHOD/epoch_NNN` (the outputs of checkpoint NNN) and
    `models/METHOD` (those of the last checkpoint). OUTPUT/training.json records the completed
    runs, which a repeated command skips.
    """
    tasks = [task for task in SCALES[options.scale] if task.name in options.sets]
    if options.steps is not None:
        tasks = [replace(task, steps=options.steps) for task in tasks]
    records_path = options.output / "training.json"
    records = json.loads(records_path.read_text()) if records_path.exists() else {}
    context = get_context("spawn")
    with ProcessPoolExecutor(options.workers, context, torch.set_num_threads, (1,)) as executor:
        for future in [
            executor.submit(
                write_task, options.data / t.name, options.output / t.name, t.size, t.input_count
            )
            for t in tasks
        ]:
            future.result()
        run_names = {
            executor.submit(train_run, task, method, options): name
            for task in tasks
            for method in task.methods
            if task.steps and (name := f"{task.name}/{method}") not in records
        }
        for future in as_completed(run_names):
            records[run_names[future]] = record = future.result()
            write_atomic(records_path, json.dumps(records, indent=2, sort_keys=True) + "\n")
            print(
                f"{run_names[future]}: {record['steps']} steps, {record['seconds']} s", flush=True
            )

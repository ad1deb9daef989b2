"""How often each named defect is found where it is planted, and where it is not."""

import argparse
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.accuracy.candidate_lists import CandidateList, find_lists
from benchmarks.tables import Row, format_table, write_rows
from benchmarks.tasks import find_tasks, load_tensor
from ganbound.estimate.defects import DEFECT_CHECKS, InspectedOutput, find_defects
from ganbound.estimate.encoders import PixelEncoder
from ganbound.estimate.estimator import Estimator, sample_reference_pixels, sample_scored_pixels
from ganbound.estimate.sampling import convert_channels, sample_image, stack_samples
from ganbound.schemas.codes import Defect

_PIXEL_COUNT, _MAX_FIT_IMAGES = 1024, 128


def measure_defects(options: argparse.Namespace) -> None:
    """Report, for each task, the fraction of outputs on which each defect is named.

    The rows are true outputs with that defect planted, true outputs, and all models' outputs.
    The references use the pixel encoder.
    """
    rows = [
        row
        for collection in options.collections
        for task_directory in find_tasks(collection, options.tasks)
        for row in _measure_task(task_directory, np.random.default_rng(options.seed))
    ]
    rows.sort(key=lambda row: row["outputs"])
    print(
        format_table(rows, {"outputs": "{}", "task": "{}"} | dict.fromkeys(DEFECT_CHECKS, "{:.2f}"))
    )
    if options.results:
        write_rows(options.results, rows)


def plant_defects(
    inputs: Tensor, outputs: Tensor, rng: np.random.Generator
) -> dict[Defect, Tensor]:
    """Both are (N, C, H, W) in 0..1. Grey outputs get no defect of colour."""
    count, channel_count, height, width = outputs.shape
    rows, columns = torch.from_numpy(np.indices((height, width)))
    signs = (rows + columns) % 2 * 2 - 1
    offsets = torch.from_numpy(rng.normal(0, 0.05, (count, channel_count, 2, 2))).float()
    low_bits = convert_channels((inputs * 255).round() % 8 - 3.5, channel_count) / 255
    planted: dict[Defect, Tensor] = {
        "blank": outputs.mean((2, 3), keepdim=True) + torch.randn_like(outputs) / 1000,
        "checkerboard": outputs + 0.03 * (rows % 4 < 2) * (columns % 4 < 2),
        "tile seams": outputs + offsets[:, :, 2 * rows // height, 2 * columns // width],
        "hidden copy": outputs + low_bits * signs,
    }
    if (outputs != outputs[:, :1]).any():
        planted["false colour"] = outputs + torch.tensor([0.1, -0.15, 0.1])[:, None, None]
        planted["swapped channels"] = outputs.flip(1)
    return {name: (x.clamp(0, 1) * 255).round() / 255 for name, x in planted.items()}


def _measure_task(task_directory: Path, rng: np.random.Generator) -> list[Row]:
    lists = find_lists(task_directory.parent, [task_directory.name])
    task, encoder = CandidateList(task_directory, ""), PixelEncoder()
    samples = (
        stack_samples(
            sample_image(image, _PIXEL_COUNT, encoder.size) for image in x[:_MAX_FIT_IMAGES]
        )
        for x in (load_tensor(task_directory / "source"), task.targets)
    )
    estimator, inputs = Estimator.fit(*samples, encoder), load_tensor(task_directory / "inputs")
    references = [*map(sample_reference_pixels, estimator.predict_outputs(inputs).iterate_images())]

    def count_defects(output_sets: Iterable[Tensor]) -> dict[Defect, float]:
        found = [
            find_defects(
                InspectedOutput(
                    image.numpy(),
                    output.numpy(),
                    sample_scored_pixels(output).float(),
                    reference_pixels,
                    0,
                    estimator.target.colors,
                )
            )
            for outputs in output_sets
            for image, output, reference_pixels in zip(inputs, outputs, references, strict=True)
        ]
        counts = Counter(name for defects in found for name in defects)
        return {name: counts[name] / len(found) for name in DEFECT_CHECKS}

    truth = task.load_outputs(task_directory / "truth")
    planted = {k: count_defects([v])[k] for k, v in plant_defects(inputs, truth, rng).items()}
    directories = [
        d for each in lists for d in each.directories[:: 1 if each.name == "models" else 4]
    ]
    fractions = {
        "planted": dict.fromkeys(DEFECT_CHECKS) | planted,
        "true": count_defects([truth]),
        "models": count_defects(map(task.load_outputs, directories)),
    }
    label = "/".join(task_directory.parts[-2:])
    return [{"outputs": name, "task": label, **row} for name, row in fractions.items()]

"""Task directories: `source` and `target` (unpaired), and `inputs` with their `truth`.

A collection is a directory of tasks.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from torch import Tensor

from benchmarks.datasets import resize_images, save_images, split_unpaired
from ganbound.images.channels import convert_pixel_channels
from ganbound.images.conversion import to_tensor
from ganbound.images.sources import Images, open_source


def find_tasks(collection: Path, task_names: list[str] | None = None) -> list[Path]:
    """Return the directories of `task_names` or, by default, of all tasks in `collection`."""
    directories = sorted(path.parent for path in collection.glob("*/truth"))
    directories = [path for path in directories if not task_names or path.name in task_names]
    if not directories:
        raise SystemExit(f"{collection} has no directory TASK/truth for tasks={task_names}.")
    return directories


def load_tensor(images: Images, channel_count: int | None = None) -> Tensor:
    """Return 8-bit `images` of one size as (N, C, H, W) in 0..1."""
    source = open_source(images, "images")
    arrays = [source.read_image(index) / np.float32(255) for index in range(len(source.names))]
    channel_count = channel_count or max(array.shape[2] for array in arrays)
    return to_tensor(np.stack([convert_pixel_channels(array, channel_count) for array in arrays]))


def write_task(
    dataset_directory: Path, task_directory: Path, size: int | None, input_count: int
) -> None:
    """Write a task from a dataset of pairs, unless `task_directory` exists.

    `source` and `target` are disjoint halves of `train`, and `inputs` and `truth` are
    `input_count` pairs of `val`. `size` is the shorter side of every image, in pixels, or
    None for the files' own.
    """
    if task_directory.exists():
        return
    partial_directory = task_directory.with_suffix(".partial")
    with TemporaryDirectory() as split_directory:
        split_unpaired(dataset_directory / "train", Path(split_directory))
        locations = {
            "source": f"{split_directory}/source:left",
            "target": f"{split_directory}/target:right",
            "inputs": f"{dataset_directory}/val:left",
            "truth": f"{dataset_directory}/val:right",
        }
        for role, location in locations.items():
            images = open_source(location, role)
            indices = np.random.default_rng(0).permutation(len(images.names))
            for index in indices[: input_count if role in ("inputs", "truth") else None]:
                pixels = images.load_pixels(index)
                resized = resize_images(pixels[None], size or min(pixels.shape[:2]))
                save_images(partial_directory / role, [images.names[index]], resized)
    partial_directory.rename(task_directory)

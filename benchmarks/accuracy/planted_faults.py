"""A collection whose candidates are the true outputs and faulty copies of them."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from benchmarks.accuracy.candidate_lists import MODELS
from benchmarks.datasets import load_images, save_images
from benchmarks.tasks import write_task
from ganbound.images.sources import open_source

IMAGE_SIZE, INPUT_COUNT = 128, 64
CHECKERBOARD_AMPLITUDE = 0.05


def write_collection(options: argparse.Namespace) -> None:
    """Write a collection of planted faults.

    Each OUTPUT/SET/models has `truth`, which must be selected, and one directory per fault.
    """
    for name in options.sets:
        write_task(options.data / name, options.output / name, IMAGE_SIZE, INPUT_COUNT)
        write_planted_faults(options.output / name)


def write_planted_faults(task_directory: Path) -> None:
    inputs, truth, targets = (
        load_images(task_directory / role) / np.float32(255)
        for role in ("inputs", "truth", "target")
    )
    candidates = create_faulty_copies(inputs, truth, np.median(targets, 0)) | {"truth": truth}
    image_names = open_source(task_directory / "inputs", "inputs").names
    for name, outputs in candidates.items():
        save_images(task_directory / MODELS / name, image_names, outputs)


def create_faulty_copies(
    inputs: np.ndarray, truth: np.ndarray, median_image: np.ndarray
) -> dict[str, np.ndarray]:
    """Return outputs by fault name. `inputs` and `truth` are (N, H, W, C) in 0..1."""
    order = np.random.default_rng(0).permutation(len(truth))
    shuffled = np.empty_like(truth)
    shuffled[order] = truth[np.roll(order, 1)]
    blurred = np.stack([cv2.GaussianBlur(image, (0, 0), 2) for image in truth])
    signs = (-1) ** np.indices(truth.shape[1:3]).sum(0)[..., None]
    return {
        "shuffled": shuffled,
        "mirrored": truth[:, :, ::-1],
        "shifted": np.roll(truth, round(truth.shape[2] / 10), 2),
        "blurred": blurred.reshape(truth.shape),  # OpenCV drops a single channel's axis.
        "blended": (truth + median_image) / 2,
        "inverted": 1 - truth,
        "median": np.broadcast_to(median_image, truth.shape),
        "input": inputs,
        "checkerboard": truth + CHECKERBOARD_AMPLITUDE * signs,
    }

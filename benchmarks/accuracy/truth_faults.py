"""Plants faults in true outputs, and counts those that `audit` and `validate` would name."""

import argparse
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tables import Row, format_table, write_rows
from benchmarks.tasks import find_tasks
from ganbound.images.sources import ImageSource, open_source
from ganbound.progress import Progress
from ganbound.validation.truth_verification import verify_true_outputs

MAX_INPUT_COUNT = 32
# Each faulty true output is given with this many correct ones.
CORRECT_PAIR_COUNT = 2

type Images = list[np.ndarray]


def shift_image(image: np.ndarray, distance: int) -> np.ndarray:
    padding = (distance // 2, 0), (distance, 0), (0, 0)
    return np.pad(image, padding, "edge")[: image.shape[0], : image.shape[1]]


def crop_image(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    window = image[height // 10 : -height // 10, width // 10 : -width // 10]
    return cv2.resize(window, (width, height)).reshape(image.shape)


# By column, the image that is given for input `index`. The last of `truth` has no input.
FAULTS: dict[str, Callable[[Images, int], np.ndarray]] = {
    "false_alarms": lambda truth, index: truth[index],
    "other_input": lambda truth, index: truth[(index + len(truth) // 2) % (len(truth) - 1)],
    "unknown_input": lambda truth, index: truth[-1],
    "repeated": lambda truth, index: truth[(index + 1) % (len(truth) - 1)],
    "mirrored": lambda truth, index: truth[index][:, ::-1],
    "shifted_3_px": lambda truth, index: shift_image(truth[index], 3),
    "shifted_8_px": lambda truth, index: shift_image(truth[index], 8),
    "cropped": lambda truth, index: crop_image(truth[index]),
}


def measure_collections(options: argparse.Namespace) -> None:
    """Give each true output of each task each fault in turn, among two correct ones.

    A cell has the fraction that is named, and in parentheses the fraction that is excluded.
    """
    tasks = [task for path in options.collections for task in find_tasks(path, options.tasks)]
    rows = [measure_task(task) for task in tasks]
    if options.results:
        write_rows(options.results, rows)
    formats = {"collection": "{}", "task": "`{}`"} | dict.fromkeys(
        FAULTS, "{0[0]:.0%} ({0[1]:.0%})"
    )
    print(format_table(rows, formats))


def measure_task(task_directory: Path) -> Row:
    inputs, truth = (read_images(task_directory / role) for role in ("inputs", "truth"))
    source = open_source(inputs[:-1], "input")
    row: Row = {"collection": task_directory.parent.name, "task": task_directory.name}
    row["pairs"] = count = len(source.names)
    for name, create_fault in FAULTS.items():
        outcomes = [detect_fault(source, truth, i, create_fault(truth, i)) for i in range(count)]
        row[name] = np.mean(outcomes, 0).round(3).tolist()
    return row


def read_images(directory: Path) -> Images:
    images = open_source(directory, directory.name)
    return [images.read_image(index) for index in range(min(len(images.names), MAX_INPUT_COUNT))]


def detect_fault(
    inputs: ImageSource, truth: Images, index: int, image: np.ndarray
) -> tuple[bool, bool]:
    """Return whether `image`, as the true output of input `index`, is named, and is excluded."""
    indices = [(index + offset) % len(inputs.names) for offset in range(1 + CORRECT_PAIR_COUNT)]
    given = open_source([image, *(truth[other] for other in indices[1:])], "true")
    names = [inputs.names[each] for each in indices]
    given = given.select_images(dict(zip(names, given.names, strict=True)))
    verification = verify_true_outputs(inputs, given, Progress())
    is_excluded = names[0] in verification.faults
    warned_names = [*verification.weak_names, *(n for group in verification.repeats for n in group)]
    return is_excluded or names[0] in warned_names, is_excluded

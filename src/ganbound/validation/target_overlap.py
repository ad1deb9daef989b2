"""Finds true outputs that the run has seen, as images of its target set."""

from ganbound.evaluation.set_roles import find_common_images
from ganbound.images.matching import format_examples
from ganbound.images.sources import ImageSource
from ganbound.runs.inventory import read_checksums
from ganbound.storage.run_directory import RunDirectory


def describe_target_overlap(directory: RunDirectory, truth: ImageSource) -> list[str]:
    """Return a note if any image of `truth` has the pixels of one of the run's target images."""
    names = find_common_images(truth, set(read_checksums(directory, "target").values()))
    if not names:
        return []
    return [
        f"{len(names)} of the {len(truth.names)} true outputs are among the run's target images: "
        f"{format_examples(names)}. The references are built from those, so the agreement and any "
        "calibration are too optimistic for new images. Pass pairs that the run has not seen."
    ]

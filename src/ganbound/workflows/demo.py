"""`ganbound demo`: train on a generated task, choose, and only then measure the true error."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ganbound.candidates.network import BatchMapping
from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.images.resizing import resize_pixels
from ganbound.images.shapes import SIDE, draw_pairs
from ganbound.metrics.distances import compute_image_distances
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.training_defaults import get_stored_defaults
from ganbound.schemas.results import DemoResult
from ganbound.schemas.run_settings import DEMO_DIRECTORY, PIXEL_ENCODER, TrainSettings
from ganbound.workflows.train import run_training

_IMAGE_COUNT = 400
_TEST_IMAGE_COUNT = 200
_MINUTES = 1.5
# The discrepancy falls with the step count, more than with the images seen. After 5 epochs, a
# batch size of 8 leaves it around the admissibility threshold, and 4 leaves it well below.
_BATCH_SIZE = 4


def demo(
    *,
    out: PathLike = DEMO_DIRECTORY,
    config: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> DemoResult:
    """Learn to draw faint shapes cleanly, from scenes and drawings that share no shape."""
    resolved = TrainSettings.from_config(config, settings, **get_stored_defaults(out))
    if resolved.from_noise:
        raise InputError(
            f"method={resolved.method!r} draws images from noise, and the demo is a translation. "
            "Use another --method."
        )
    defaults: dict[str, Any] = {"encoder": PIXEL_ENCODER}  # The demo needs no download.
    if resolved.preset == "default":
        defaults |= {"size": SIDE, "batch_size": _BATCH_SIZE}
    if resolved.epochs is None:
        defaults["minutes"] = _MINUTES
    resolved = TrainSettings.from_config(config, settings, **get_stored_defaults(out) | defaults)
    scenes, drawings = draw_pairs(_IMAGE_COUNT, seed=1)[0], draw_pairs(_IMAGE_COUNT, seed=2)[1]
    inputs, truth = (_to_batch(x, resolved.size) for x in draw_pairs(_TEST_IMAGE_COUNT, seed=3))

    def compute_true_error(mapping: BatchMapping) -> float:
        return float(compute_image_distances(mapping(inputs), truth, resolved.loss).mean())

    result = run_training(scenes, drawings, out, resolved, progress, compute_true_error)
    constant = truth.median(0).values if resolved.loss == "l1" else truth.mean(0)
    return DemoResult(
        **dict(result),
        true_error=result.candidate(result.best).true_error if result.best else None,
        constant_image_error=compute_true_error(lambda _: constant),
    )


def _to_batch(images: Pixels, size: int) -> Tensor:
    resized = np.stack([resize_pixels(image, size, size) for image in images])
    return torch.from_numpy(resized).permute(0, 3, 1, 2) / 255

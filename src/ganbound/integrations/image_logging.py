"""Sends a picture of inputs and outputs to any of Lightning's loggers that takes images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ganbound.estimate.sampling import convert_channels, resize_image
from ganbound.formats.pixels import Pixels
from ganbound.images.conversion import to_pixels
from ganbound.integrations.image_pairs import ImagePair

_MAX_HEIGHT = 256


def draw_pairs(pairs: Sequence[ImagePair]) -> Pixels:
    """Return uint8 (H, W, 3), with each input above its output."""
    height = min(pairs[0].input.shape[1], _MAX_HEIGHT)
    columns = []
    for pair in pairs:
        shape = height, max(1, height * pair.input.shape[2] // pair.input.shape[1])
        columns.append(torch.cat([resize_image(convert_channels(x, 3), shape) for x in pair], 1))
    return (to_pixels(torch.cat(columns, 2)) * 255).round().astype(np.uint8)


def log_image(logger: Any, key: str, image: Pixels, step: int) -> None:
    """Lightning has no common method for this. A logger without images is skipped."""
    if hasattr(logger, "log_image"):  # Weights & Biases.
        logger.log_image(key, [image], step=step)
    elif hasattr(logger.experiment, "add_image"):  # TensorBoard.
        logger.experiment.add_image(key, image, step, dataformats="HWC")
    elif hasattr(logger, "run_id"):  # MLflow.
        logger.experiment.log_image(logger.run_id, image, f"{key}/step-{step:07d}.png")

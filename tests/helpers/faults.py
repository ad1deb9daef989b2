"""Faults of single outputs, for images (..., H, W, C) in 0..1."""

import numpy as np

SPOT_RADIUS = 3


def add_spot(image, x, y, radius=SPOT_RADIUS):
    """Return a copy with a disk that is brighter on a dark surround, and darker on a bright one."""
    rows, columns = np.indices(image.shape[:2])
    is_inside = (np.hypot(columns - x, rows - y) <= radius)[..., None]
    return (image + is_inside * np.copysign(0.35, 0.5 - image[y, x])).clip(0, 1).astype(np.float32)


def add_checkerboard(images, amplitude):
    signs = np.indices(images.shape[-3:-1]).sum(0)[..., None] % 2 * 2 - 1
    return (images + amplitude * signs).clip(0, 1).astype(np.float32)


def hide_inputs(outputs, inputs):
    """Encode the three low bits of `inputs` in the amplitude of a checkerboard."""
    return add_checkerboard(outputs, ((inputs * 255).round() % 8 - 3.5) / 255)

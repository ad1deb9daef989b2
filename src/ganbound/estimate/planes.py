"""Filters on float32 arrays (H, W) or (C, H, W). On one image, OpenCV is faster than PyTorch."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

type Planes = NDArray[np.float32]


def to_planes(image: Tensor) -> Planes:
    return image.contiguous().numpy()


def map_planes(function: Callable[[Planes], np.ndarray], planes: Planes) -> Planes:
    if planes.ndim == 2:
        return function(planes)
    return np.stack([function(plane) for plane in planes])


def blur_planes(planes: Planes, sigma: float) -> Planes:
    size = 2 * round(2.5 * sigma) + 1
    return map_planes(lambda plane: cv2.GaussianBlur(plane, (size, size), sigma), planes)


def halve_planes(planes: Planes) -> Planes:
    """Blur, and keep the pixels with even coordinates."""
    return map_planes(cv2.pyrDown, planes)


def compute_gradients(planes: Planes) -> tuple[Planes, Planes]:
    """Return the horizontal and the vertical derivative."""
    return (
        map_planes(lambda plane: cv2.Sobel(plane, -1, 1, 0, scale=1 / 8), planes),
        map_planes(lambda plane: cv2.Sobel(plane, -1, 0, 1, scale=1 / 8), planes),
    )


def compute_energy(planes: Planes) -> Planes:
    """Return the mean square (H, W) over the channels of `planes` (C, H, W)."""
    return np.square(planes).mean(0)

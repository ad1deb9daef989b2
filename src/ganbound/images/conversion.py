"""Convert between NumPy pixels and PyTorch tensors."""

import numpy as np
import torch
from torch import Tensor

from ganbound.formats.pixels import Pixels


def to_tensor(pixels: Pixels) -> Tensor:
    """Return `pixels` (..., H, W, C) as a float32 tensor (..., C, H, W).

    The tensor shares memory with `pixels` if that is float32, contiguous and writable.
    """
    return torch.from_numpy(np.require(pixels, np.float32, ["C", "W"])).movedim(-1, -3)


def to_pixels(images: Tensor) -> Pixels:
    """Return a view (..., H, W, C) of the CPU tensor `images` (..., C, H, W)."""
    return images.movedim(-3, -1).numpy()

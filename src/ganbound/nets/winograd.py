"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray 2016), for wide layers on a CPU.

It requires a quarter of the multiplications. PyTorch's CPU kernels do not use it.
"""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

# The side of a tile of the output, and of the input that determines it.
_OUTPUT_TILE_SIZE, _INPUT_TILE_SIZE = 4, 6
# Below either limit, the transforms cost more than they save.
_MIN_CHANNELS, _MIN_PIXEL_COUNT = 128, 32**2


def _create_tile_transform(*rows: list[float]) -> Tensor:
    """Return the matrix that applies the one-dimensional `rows` to a flattened tile's two axes."""
    matrix = torch.tensor(rows, dtype=torch.float64)
    return torch.kron(matrix, matrix)


_INPUT_TRANSFORM = _create_tile_transform(
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
)
_WEIGHT_TRANSFORM = _create_tile_transform(
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
)
_OUTPUT_TRANSFORM = _create_tile_transform(
    [1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]
)


class WinogradConv2d(nn.Conv2d):
    """Equivalent to `nn.Conv2d(channels, channels, 3)`, with the same state dict."""

    def __init__(self, channels: int, bias: bool) -> None:
        super().__init__(channels, channels, 3, bias=bias)

    @override
    def forward(self, input: Tensor) -> Tensor:
        # An exported graph keeps the standard operator, whatever the input's size.
        is_tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, unused-ignore]
        is_eager = not (torch.compiler.is_compiling() or is_tracing)
        # The transforms amplify rounding errors, which 16 bits cannot afford.
        is_float32 = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        is_eligible = is_eager and is_float32 and input.is_cpu and input.ndim == 4
        is_wide = self.in_channels >= _MIN_CHANNELS
        if not (is_eligible and is_wide) or input[:, 0].numel() < _MIN_PIXEL_COUNT:
            return super().forward(input)
        outputs = convolve_tiles(input, self.weight)
        return outputs if self.bias is None else outputs + self.bias[:, None, None]


def convolve_tiles(images: Tensor, weight: Tensor) -> Tensor:
    """Return `functional.conv2d(images, weight)` for 3x3 kernels, in the channels-last layout."""
    height, width = images.shape[2] - 2, images.shape[3] - 2
    padding = 0, -width % _OUTPUT_TILE_SIZE, 0, -height % _OUTPUT_TILE_SIZE
    pixels = (functional.pad(images, padding) if any(padding) else images).movedim(1, 3)
    # Gathering by index has a much faster backward pass than `unfold` on the pixels has.
    indices = torch.arange(pixels.shape[:3].numel()).view(pixels.shape[:3])
    for axis in (1, 2):
        indices = indices.unfold(axis, _INPUT_TILE_SIZE, _OUTPUT_TILE_SIZE)
    tiles = pixels.flatten(0, 2).index_select(0, indices.permute(3, 4, 0, 1, 2).flatten())
    products = (
        _apply_transform(_INPUT_TRANSFORM, tiles.view(_INPUT_TILE_SIZE**2, -1, images.shape[1]))
        @ _apply_transform(_WEIGHT_TRANSFORM, weight.flatten(2).movedim(2, 0)).mT
    )
    shape = _OUTPUT_TILE_SIZE, _OUTPUT_TILE_SIZE, *indices.shape[:3], len(weight)
    outputs = _apply_transform(_OUTPUT_TRANSFORM, products).view(shape).permute(2, 3, 0, 4, 1, 5)
    return outputs.flatten(3, 4).flatten(1, 2).movedim(3, 1)[..., :height, :width]


def _apply_transform(matrix: Tensor, values: Tensor) -> Tensor:
    """Multiply along the first dimension of `values`."""
    return (matrix.to(values) @ values.flatten(1)).unflatten(1, values.shape[1:])

"""Local faults, planted in single outputs: blended insertions and inpainted removals."""

from typing import NamedTuple

import cv2
import numpy as np

# An `object` is a piece of another output, and a `lesion` a shift in tone that keeps the texture.
KINDS = ("object", "lesion", "removal")
# Diameters, in pixels.
SIZES = (4, 8, 16, 32)
# The mean absolute change within the fault, on a range of 0 to 1.
CONTRASTS = (0.1, 0.2, 0.4)

# Of these random draws, a fault takes the one whose change is nearest to the contrast.
_DRAW_COUNT = 48


class Fault(NamedTuple):
    kind: str
    size: int
    contrast: float
    # The center, in pixels.
    x: int
    y: int
    # The mean absolute change that was reached. An image may have nothing stronger to remove.
    change: float


def plant_fault(
    output: np.ndarray,
    donor: np.ndarray,
    specification: tuple[str, int, float],
    rng: np.random.Generator,
) -> tuple[np.ndarray, Fault]:
    """Return a copy of `output` (H, W, C; 8 bits) with one fault of a kind, size and contrast."""
    kind, size, contrast = specification
    radius = 2 * size // 3 + 2
    opacity, (height, width, _) = _draw_opacity(size, radius, rng), output.shape
    # Padded, so that a fault can touch the border.
    padding = (radius, radius), (radius, radius), (0, 0)
    output, donor = (np.pad(image, padding, "reflect") for image in (output, donor))

    def draw_window() -> tuple[slice, slice]:
        y, x = (int(rng.integers(size // 2, side - size // 2)) for side in (height, width))
        return slice(y, y + len(opacity)), slice(x, x + len(opacity))

    draws = []
    for _ in range(_DRAW_COUNT):
        before = output[window := draw_window()].astype(np.float32)
        if kind == "object":
            after = donor[draw_window()]
        elif kind == "lesion":
            direction = np.abs(1 + 0.3 * rng.standard_normal(output.shape[2]))
            shift = rng.choice([-255, 255]) * contrast * direction / direction.mean()
            after = (before + shift).clip(0, 255)
        else:
            mask = (opacity > 0.05).astype(np.uint8)
            after = cv2.inpaint(output[window], mask, 3, cv2.INPAINT_TELEA).reshape(before.shape)
        difference = after - before
        change = float((opacity * np.abs(difference)).mean() / opacity.mean() / 255)
        draws.append((change, window, before + opacity * difference))
    change, (rows, columns), blended = min(draws, key=lambda draw: abs(draw[0] - contrast))
    output[rows, columns] = blended.round()
    planted = output[radius:-radius, radius:-radius].copy()
    return planted, Fault(kind, size, contrast, columns.start, rows.start, change)


def _draw_opacity(size: int, radius: int, rng: np.random.Generator) -> np.ndarray:
    """Return a shape (2 radius + 1, 2 radius + 1, 1): round to square, lobed, and soft to sharp."""
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    points = (columns + 1j * rows) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    axes = np.stack([points.real, points.imag / rng.uniform(0.6, 1)])
    distances = np.linalg.norm(axes, rng.choice([2, 2, 8]), axis=0)
    distances *= 1 + rng.uniform(0, 0.2) * np.cos(rng.integers(3, 6) * np.angle(points))
    feather_width = max(1, size * rng.uniform(0, 0.25))
    return (0.5 + (size / 2 - distances) / feather_width).clip(0, 1)[..., None]

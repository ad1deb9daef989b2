"""The demo task: translate faint, noisy shapes into a clean drawing of them.

A shape is only slightly darker than its background, backgrounds differ by more than that, and
the outline has no color of its own in the input. Therefore no color lookup table solves the task.
"""

import numpy as np

from ganbound.formats.pixels import Pixels

# The height and width of the images, in pixels.
SIDE = 32

_BACKGROUND_COLOR = np.array([0.98, 0.96, 0.9])
_FILL_COLOR = np.array([0.1, 0.2, 0.5])
_OUTLINE_COLOR = np.array([0.95, 0.55, 0.15])
_SHAPE_COUNT = 2
_NOISE_STD = 0.03


def draw_pairs(count: int, seed: int) -> tuple[Pixels, Pixels]:
    """Return `count` inputs and their true outputs, each as uint8 (count, SIDE, SIDE, 3)."""
    rng = np.random.default_rng(seed)
    pairs = np.array([_draw_pair(rng) for _ in range(count)])
    inputs, true_outputs = (pairs.clip(0, 1) * 255).round().astype(np.uint8).swapaxes(0, 1)
    return inputs, true_outputs


def _draw_pair(rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    background = rng.uniform(0.35, 0.9, 3)
    source = np.broadcast_to(background, (SIDE, SIDE, 3))
    distances = [_sample_signed_distance(rng)[..., None] for _ in range(_SHAPE_COUNT)]
    for distance in distances:
        source = _fill_shape(source, background - rng.uniform(0.1, 0.3, 3), distance)
    union_distance = np.minimum.reduce(distances)
    target = _fill_shape(_BACKGROUND_COLOR, _FILL_COLOR, union_distance)
    target = _fill_shape(target, _OUTLINE_COLOR, abs(union_distance) - 1)
    return source + rng.normal(0, _NOISE_STD, source.shape), target


def _fill_shape(canvas: Pixels, color: Pixels, distance: Pixels) -> Pixels:
    """Blend `color` into `canvas` where `distance` is negative, with an antialiased edge."""
    return canvas + (0.5 - distance).clip(0, 1) * (color - canvas)


def _sample_signed_distance(rng: np.random.Generator) -> Pixels:
    """Return the distance in pixels (SIDE, SIDE) to a random disc or square, negative inside."""
    points = np.moveaxis(np.indices((SIDE, SIDE)), 0, 2) - rng.uniform(0.2, 0.8, 2) * SIDE
    radius, angle = rng.uniform(0.15, 0.3) * SIDE, rng.uniform(0, np.pi)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    norm_order = 2 if rng.random() < 0.5 else np.inf
    return np.linalg.norm(points @ rotation, norm_order, axis=2) - radius

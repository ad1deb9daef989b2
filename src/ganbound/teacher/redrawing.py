"""Coarse layouts for the two sets of a task that draws its images anew."""

import math
import time
from functools import partial
from itertools import batched

import torch
from torch import Tensor
from torch.nn import functional

from ganbound.estimate.encoders import Encoder
from ganbound.estimate.token_transport import TokenMatcher, embed_tokens
from ganbound.methods.teacher import RedrawingTeacher
from ganbound.methods.transport import find_palette_indices
from ganbound.nets.compact import Standardize
from ganbound.nets.local_energy import LocalEnergy, compute_mean_gradients
from ganbound.nets.redrawing import (
    LAYOUT_CELL_SIZE,
    LAYOUT_STRIDE,
    PALETTE_SIZE,
    compute_color_features,
)
from ganbound.progress import Progress
from ganbound.teacher.windows import WindowSample

_MAX_THUMBNAIL_SIZE = 128
# Pixels of a thumbnail for each token.
_CELL_SIZE = 8
_NEIGHBOR_COUNT = 48
# By whether the encoder is pretrained. Pixel features say less about content.
_POSITION_WEIGHTS = {True: 1.4, False: 2.0}
_PALETTE_PIXEL_COUNT, _PALETTE_ITERATION_COUNT = 20_000, 15
_ENERGY_IMAGE_COUNT = 32
# This quantile of each set's local energy is scaled to this value.
_ENERGY_QUANTILE, _ENERGY_LEVEL = 0.98, 2.0
_COVARIANCE_FLOOR = 0.1
_BATCH_SIZE = 8


def fit_redrawing_teacher(
    source: WindowSample,
    target: WindowSample,
    encoder: Encoder,
    has_inverted_tones: bool,
    max_seconds: float,
    progress: Progress,
) -> RedrawingTeacher:
    """Uses only as many windows as it can encode in `max_seconds`."""
    rng, stride_count = torch.Generator().manual_seed(0), 2 * source.images.size / LAYOUT_STRIDE
    size = min(LAYOUT_STRIDE * math.ceil(stride_count), _MAX_THUMBNAIL_SIZE)
    grid_size, palette = size // _CELL_SIZE, _fit_palette(target, rng)
    encode = partial(_encode_windows, encoder, grid_size, max_seconds / 2, progress)
    source_tokens, target_tokens = embed_tokens(
        encode(source, has_inverted_tones), encode(target, False), rng
    )
    source, target = (
        source.select_first(len(source_tokens)),
        target.select_first(len(target_tokens)),
    )
    colors = torch.cat([_count_colors(x, palette, 2 * grid_size) for x in target.iterate_images()])
    weight = _POSITION_WEIGHTS[encoder.is_pretrained]
    matcher = TokenMatcher.from_target(target_tokens, weight, rng).fit_transport(source_tokens, rng)
    source_layouts = matcher.average_matches(source_tokens, colors, _NEIGHBOR_COUNT)
    # Each half of the target images is matched to the other half.
    token_halves, color_halves = target_tokens.chunk(2), functional.avg_pool2d(colors, 2).chunk(2)
    target_layouts = [
        TokenMatcher.from_target(token_halves[1 - half], weight, rng).average_matches(
            token_halves[half], color_halves[1 - half], _NEIGHBOR_COUNT
        )
        for half in range(2)
    ]
    color_weights, color_biases = _fit_color_classifier(source, source_layouts, size)
    return RedrawingTeacher(
        palette,
        torch.tensor(size),
        source.windows,
        target.windows,
        _quantize_layouts(source_layouts),
        _quantize_layouts(torch.cat(target_layouts)),
        color_weights,
        color_biases,
        torch.cat([compute_mean_gradients(image) for image in target.iterate_images()]),
        torch.stack([_fit_energy_scale(source), _fit_energy_scale(target)]),
    )


def _encode_windows(
    encoder: Encoder,
    grid_size: int,
    max_seconds: float,
    progress: Progress,
    sample: WindowSample,
    is_inverted: bool,
) -> Tensor:
    deadline = time.monotonic() + max_seconds
    tokens: list[Tensor] = []
    for images in batched(sample.iterate_images(), _BATCH_SIZE):
        fraction = len(tokens) * _BATCH_SIZE / len(sample.windows)
        progress.update(f"Encoding {sample.images.label}", fraction)
        planes = [1 - image[0] if is_inverted else image[0] for image in images]
        tokens.append(encoder.extract_dense_tokens(planes, grid_size))
        if time.monotonic() > deadline:
            break
    return torch.cat(tokens)


def _quantize_layouts(layouts: Tensor) -> Tensor:
    return (layouts * 255).round().byte()


def _fit_palette(target: WindowSample, rng: torch.Generator) -> Tensor:
    """k-means++ and Lloyd's algorithm. SciPy's fail on a set with fewer colours than clusters."""
    count, samples = _PALETTE_PIXEL_COUNT // len(target.windows), []
    for image in target.iterate_images():
        pixels = image[0].flatten(1).T
        samples.append(pixels[torch.randint(len(pixels), (count,), generator=rng)])
    pixels = torch.cat(samples)
    palette, distances = pixels[:1], torch.full((len(pixels),), math.inf)
    for _ in range(PALETTE_SIZE - 1):
        distances = distances.minimum((pixels - palette[-1]).square().sum(1))
        palette = torch.cat(
            [palette, pixels[torch.multinomial(distances + 1e-9, 1, generator=rng)]]
        )
    for _ in range(_PALETTE_ITERATION_COUNT):
        indices = find_palette_indices(pixels.T[None, :, None], palette).flatten()
        counts = indices.bincount(minlength=PALETTE_SIZE)[:, None]
        palette = (torch.zeros_like(palette).index_add_(0, indices, pixels) / counts).where(
            counts > 0, palette
        )
    return palette


def _count_colors(image: Tensor, palette: Tensor, size: int) -> Tensor:
    """Return the fraction (1, PALETTE_SIZE, size, size) of each colour in each cell of `image`."""
    indicators = torch.eye(PALETTE_SIZE)[find_palette_indices(image, palette)]
    return functional.adaptive_avg_pool2d(indicators.movedim(3, 1), size)


def _fit_color_classifier(
    source: WindowSample, layouts: Tensor, size: int
) -> tuple[Tensor, Tensor]:
    """Linear discriminant analysis. Return the weights (palette, features) and the biases."""
    features = compute_color_features(
        Standardize(source.images.domain)(source.read_thumbnails(size))
    )
    features, layouts = (
        x.movedim(1, 3).flatten(0, 2)
        for x in (functional.avg_pool2d(features, LAYOUT_CELL_SIZE), layouts)
    )
    frequencies = layouts.mean(0) + 1e-4
    means = layouts.T @ features / (len(features) * frequencies[:, None])
    covariance = features.T @ features / len(features) - means.T @ (frequencies[:, None] * means)
    weights = torch.linalg.solve(
        covariance + _COVARIANCE_FLOOR * torch.eye(len(covariance)), means.T
    ).T
    return weights, frequencies.log() - (weights * means).sum(1) / 2


def _fit_energy_scale(sample: WindowSample) -> Tensor:
    local_energy, images = LocalEnergy(), sample.select_first(_ENERGY_IMAGE_COUNT).iterate_images()
    values = torch.cat([local_energy(x, compute_mean_gradients(x)).flatten()[::37] for x in images])
    return _ENERGY_LEVEL / values.quantile(_ENERGY_QUANTILE).clamp(min=0.1)

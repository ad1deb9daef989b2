"""Whether a tone map explains a task. If none does, the task redraws its images."""

from typing import NamedTuple

import torch
from torch import Tensor

from ganbound.estimate.encoders import GRID_SIZE, Encoder
from ganbound.estimate.token_index import TokenNormalizer
from ganbound.estimate.token_transport import TokenMatcher
from ganbound.estimate.tone_map import fit_tone_map
from ganbound.nets.layers import make_thumbnails

# By whether the encoder is pretrained. `python -m benchmarks accuracy detection` shows the margins.
_MAX_RESTORATION_RESIDUALS = {True: 1.36, False: 1.5}

_IMAGE_COUNT, _NEIGHBOR_COUNT = 64, 16
_POSITION_WEIGHT = 0.35
_MAP_SIZE = 4 * GRID_SIZE


class ThumbnailSet(NamedTuple):
    # (N, C, encoder.size, encoder.size).
    images: Tensor
    # The encoder's tokens of `images`, if the caller has them.
    tokens: Tensor | None = None


def detect_redrawing(
    source: ThumbnailSet, target: ThumbnailSet, encoder: Encoder, has_inverted_tones: bool
) -> bool:
    """False if a set has a single image, which cannot be compared with another."""
    return min(len(source.images), len(target.images)) > 1 and (
        compute_tone_map_residual(source, target, encoder, has_inverted_tones)
        >= _MAX_RESTORATION_RESIDUALS[encoder.is_pretrained]
    )


def compute_tone_map_residual(
    source: ThumbnailSet, target: ThumbnailSet, encoder: Encoder, has_inverted_tones: bool
) -> float:
    """Return how far tone-mapped cells are from the target cells with the most similar features.

    The unit is that distance for real target cells, so true outputs would give about 1.
    """
    rng = torch.Generator().manual_seed(0)
    source = ThumbnailSet(1 - source.images) if has_inverted_tones else source
    tone_map = fit_tone_map(source.images, target.images)
    (sources, source_tokens), (targets, target_tokens) = (
        _sample_normalized_tokens(thumbnails, encoder, rng) for thumbnails in (source, target)
    )
    key_tokens, query_tokens = target_tokens.chunk(2)
    key_maps, query_maps = make_thumbnails(targets, _MAP_SIZE).chunk(2)
    matcher = TokenMatcher.from_target(key_tokens, _POSITION_WEIGHT, rng)

    def compute_residual(tokens: Tensor, maps: Tensor) -> float:
        differences = maps - matcher.average_matches(tokens, key_maps, _NEIGHBOR_COUNT)
        if not encoder.is_pretrained:  # Pixel features follow the exposure, which varies.
            differences -= differences.mean((2, 3), keepdim=True)
        return float(differences.abs().mean()) + 1e-6

    mapped = make_thumbnails(tone_map(sources), _MAP_SIZE)
    return compute_residual(source_tokens, mapped) / compute_residual(query_tokens, query_maps)


def _sample_normalized_tokens(
    thumbnails: ThumbnailSet, encoder: Encoder, rng: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return some of the images in random order, and their tokens."""
    rows = torch.randperm(len(thumbnails.images), generator=rng)[:_IMAGE_COUNT]
    images = thumbnails.images[rows]
    tokens = (
        encoder.extract_tokens(images) if thumbnails.tokens is None else thumbnails.tokens[rows]
    )
    return images, TokenNormalizer.fit(tokens).normalize_tokens(tokens)

"""Fixed-size summaries of the target set, the inputs and each candidate's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Self

import torch
from torch import Tensor

from ganbound.estimate.defects import TargetColors
from ganbound.estimate.distributions import SlicedDistribution, draw_directions
from ganbound.estimate.error_terms import TaskStatistics
from ganbound.estimate.references.training_sets import TrainingSets
from ganbound.estimate.sampling import PATCH_SIZE, convert_channels, get_patch_centres
from ganbound.estimate.token_index import TokenNormalizer
from ganbound.estimate.tone_curve import apply_tone_curve, compute_tone_quantiles, fit_tone_curve
from ganbound.estimate.transport import PatchMoments

_TEXTURE_DIRECTIONS, _TONE_DIRECTIONS, _TOKEN_DIRECTIONS = 24, 32, 128


@dataclass(frozen=True)
class TargetStatistics:
    """The target set. Source statistics are taken after `tone_curve`, to measure input shift."""

    tone_curve: Tensor
    moments: PatchMoments
    source_moments: PatchMoments
    textures: SlicedDistribution
    image_tones: SlicedDistribution
    tokens: SlicedDistribution
    # (N, E).
    embeddings: Tensor
    task: TaskStatistics
    colors: TargetColors
    # A Boolean: the result of `detect_redrawing`.
    is_redrawing: Tensor = field(default_factory=lambda: torch.tensor(False))

    @classmethod
    def fit(cls, sets: TrainingSets, embeddings: Tensor, is_redrawing: bool) -> Self:
        target = sets.target.patches
        channel_count, moments = target.shape[-1], PatchMoments.from_patches(target)
        source = convert_channels(sets.source.patches, channel_count, -1)
        source_quantiles = compute_tone_quantiles(get_patch_centres(source))
        tone_curve = fit_tone_curve(source_quantiles, moments.tone_quantiles)
        source = apply_tone_curve(tone_curve, source)
        token_scale = TokenNormalizer.fit(sets.target_tokens).scale
        return cls(
            tone_curve,
            moments,
            PatchMoments.from_patches(source),
            SlicedDistribution.fit(
                draw_directions(PATCH_SIZE**2, channel_count, _TEXTURE_DIRECTIONS, zero_mean=True),
                source.flatten(2),
                target.flatten(2),
            ),
            SlicedDistribution.fit(
                draw_directions(2 * channel_count, _TONE_DIRECTIONS),
                compute_image_tones(source),
                compute_image_tones(target),
            ),
            SlicedDistribution.fit(
                draw_directions(len(token_scale), _TOKEN_DIRECTIONS) / token_scale[:, None],
                sets.source_tokens,
                sets.target_tokens,
            ),
            embeddings,
            TaskStatistics.fit(sets),
            TargetColors.fit(get_patch_centres(target).mT),
            torch.tensor(is_redrawing),
        )

    def match_tones(self, pixels: Tensor) -> Tensor:
        """Give source `pixels` (..., C) the target's channels and histogram."""
        return apply_tone_curve(self.tone_curve, convert_channels(pixels, len(self.tone_curve), -1))


@dataclass(frozen=True)
class InputStatistics:
    """The evaluation inputs. Tensors have one row per input, and pixels are (N, P, C)."""

    # After `TargetStatistics.match_tones`.
    matched_pixels: Tensor
    token_quantiles: Tensor
    # The target's moments, shifted by the difference between these inputs and the source set.
    shifted_moments: PatchMoments
    # By reference name.
    reference_pixels: Mapping[str, Tensor]
    # The stacked results of `sample_reference_pixels`.
    scored_reference_pixels: Mapping[str, Tensor]
    checksums: Tensor

    def get_scored_pixels(self, row: int) -> dict[str, Tensor]:
        return {name: pixels[row] for name, pixels in self.scored_reference_pixels.items()}


@dataclass(frozen=True)
class PerImageRecord:
    """Every field has one row per image."""

    # Ascending row indices into `InputStatistics`.
    indices: Tensor

    def select_rows(self, indices: Tensor) -> Self:
        mask = torch.isin(self.indices, indices)
        if mask.all():
            return self
        return replace(self, **{f.name: getattr(self, f.name)[mask] for f in fields(self)})


@dataclass(frozen=True)
class PixelStatistics(PerImageRecord):
    # Both (N, P, C), in half precision. The second is after transport onto the target set.
    pixels: Tensor
    transported_pixels: Tensor
    texture_quantiles: Tensor
    image_tones: Tensor
    # (N,), from 0 to 1: how little an output has to do with its input.
    mismatch: Tensor
    # (N, len(TERM_NAMES)).
    error_terms: Tensor
    # (N,): with the output of the linear filter.
    filter_correlations: Tensor
    input_checksums: Tensor


@dataclass(frozen=True)
class FeatureStatistics(PerImageRecord):
    token_quantiles: Tensor
    nearest_token_distances: Tensor
    embeddings: Tensor


@dataclass(frozen=True)
class OutputStatistics:
    """One candidate. Encoding is slow, so `features` may cover fewer images."""

    images: PixelStatistics
    features: FeatureStatistics
    # (len(DEFECT_CHECKS),): the lower median over a few outputs, so 0 unless most have the defect.
    defect_amplitudes: Tensor


def compute_image_tones(patches: Tensor) -> Tensor:
    """Return each image's mean and standard deviation per channel, as (N, 1, 2 C)."""
    pixels = get_patch_centres(patches)
    return torch.cat([pixels.mean(1), pixels.std(1)], 1)[:, None]

"""Fits the simplest mapping between two sets: a gain for each image, and a curve per channel."""

import torch
from torch import Tensor
from torch.nn import functional

from ganbound.estimate.sampling import compute_quantiles
from ganbound.estimate.tone_curve import fit_tone_curve
from ganbound.nets.layers import convert_channels, make_thumbnails
from ganbound.nets.tone_map import ToneMap, compute_log_brightness, normalize_exposure

# Histograms are those of thumbnails, since noise widens a histogram and blur narrows it.
TONE_THUMBNAIL_SIZE = 32

_QUANTILE_COUNT, _BOOTSTRAP_COUNT = 64, 8
# A curve whose squared size is this multiple of its sampling variance is dropped entirely.
_SHRINKAGE_FACTOR = 2


def fit_tone_map(source: Tensor, target: Tensor, inverts_tones: bool = False) -> ToneMap:
    """`source` and `target` are samples (N, C, H, W) of the two sets."""
    source, target = (make_thumbnails(images, TONE_THUMBNAIL_SIZE) for images in (source, target))
    source = convert_channels(source, target.shape[1])
    exposure = _fit_exposure(source, target)
    exposed = normalize_exposure(source, exposure)
    if inverts_tones:
        return ToneMap(exposure, _fit_shrunk_tone_curve(1 - exposed, target).flip(1))
    return ToneMap(exposure, _fit_shrunk_tone_curve(exposed, target))


def _fit_exposure(source: Tensor, target: Tensor) -> Tensor:
    """Return the argument of `normalize_exposure`, for samples (N, ., ., .) of the two sets.

    Variance of the source images' brightness beyond the target images' is taken for noise in the
    exposure, and removed as a Wiener filter would.
    """
    source, target = map(compute_log_brightness, (source, target))
    signal_fraction = (target.var() + 1e-9) / (source.var() + 1e-9)
    return torch.stack([source.mean(), 1 - signal_fraction.clamp(max=1)])


def _fit_shrunk_tone_curve(source: Tensor, target: Tensor) -> Tensor:
    """Match the histograms of `source` and `target` (N, C, H, W), as far as they differ reliably.

    Two samples of one distribution differ in their content, which a curve must not correct.
    """
    rng = torch.Generator().manual_seed(0)
    (source_quantiles, source_variance), (target_quantiles, target_variance) = (
        _bootstrap_quantiles(images, rng) for images in (source, target)
    )
    shifts = target_quantiles - source_quantiles
    noise_fraction = (source_variance + target_variance) / (shifts.square().mean() + 1e-12)
    mapped = source_quantiles + shifts * (1 - _SHRINKAGE_FACTOR * noise_fraction).clamp(min=0)
    # Black and white are fixed points, so that values beyond the quantiles are not clipped.
    knots = (
        functional.pad(functional.pad(x, (1, 0)), (0, 1), value=1)
        for x in (source_quantiles, mapped)
    )
    return fit_tone_curve(*knots)


def _bootstrap_quantiles(images: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return each channel's quantiles, and their mean variance over resampled images."""

    def compute_channel_quantiles(sample: Tensor) -> Tensor:
        return compute_quantiles(sample.transpose(0, 1).flatten(1), _QUANTILE_COUNT)

    quantiles = compute_channel_quantiles(images)
    draws = torch.randint(len(images), (_BOOTSTRAP_COUNT, len(images)), generator=rng)
    resampled = torch.stack([compute_channel_quantiles(images[draw]) for draw in draws])
    return quantiles, (resampled - quantiles).square().mean()

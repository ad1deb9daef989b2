"""The tone map and the degradation of a task that keeps its images' content."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from ganbound.estimate.tone_map import TONE_THUMBNAIL_SIZE, fit_tone_map
from ganbound.methods.degradation import compute_power_ratios
from ganbound.methods.teacher import RestorationTeacher
from ganbound.methods.transport import RESTORATION_CROP_SIZE
from ganbound.teacher.windows import WindowSample

_SPECTRUM_CROP_COUNT = 400


def fit_restoration_teacher(source: WindowSample, target: WindowSample) -> RestorationTeacher:
    sources, targets = (x.read_thumbnails(TONE_THUMBNAIL_SIZE) for x in (source, target))
    tone_map, inverted_map = (fit_tone_map(sources, targets, invert) for invert in (False, True))
    side = min(RESTORATION_CROP_SIZE, source.images.size)
    power_ratios = compute_power_ratios(
        _sample_spectrum_crops(map(tone_map, source.iterate_images()), len(source.windows), side),
        _sample_spectrum_crops(target.iterate_images(), len(target.windows), side),
    )
    return RestorationTeacher(
        tone_map.exposure, torch.stack([tone_map.table, inverted_map.table]), power_ratios
    )


def _sample_spectrum_crops(images: Iterable[Tensor], image_count: int, side: int) -> Tensor:
    rng, crops = torch.Generator().manual_seed(0), []
    for image in images:
        fractions = torch.rand(math.ceil(_SPECTRUM_CROP_COUNT / image_count), 2, generator=rng)
        corners = (fractions * (torch.tensor(image.shape[2:]) - side + 1)).long().tolist()
        crops += [image[0, :, y : y + side, x : x + side].clone() for y, x in corners]
    return torch.stack(crops)

"""From a run's two sets to `Domains.teacher_data`."""

import math
from collections.abc import Collection

import torch

from ganbound.estimate.encoders import Encoder
from ganbound.estimate.sampling import subsample_channels
from ganbound.estimate.task_detection import ThumbnailSet, detect_redrawing
from ganbound.images.batches import Domains
from ganbound.methods.transport import REDRAWING, RESTORATION
from ganbound.progress import Progress
from ganbound.teacher.redrawing import fit_redrawing_teacher
from ganbound.teacher.restoration import fit_restoration_teacher
from ganbound.teacher.windows import WindowSample
from ganbound.tensor_dicts import Tensors, add_prefix

# Encoding these takes most of the time.
_MAX_SOURCE_IMAGES, _MAX_TARGET_IMAGES = 192, 128


def sample_windows(domains: Domains) -> tuple[WindowSample, WindowSample]:
    return (
        WindowSample.from_image_set(domains.source, _MAX_SOURCE_IMAGES),
        WindowSample.from_image_set(domains.target, _MAX_TARGET_IMAGES),
    )


def read_thumbnail_set(sample: WindowSample, encoder: Encoder) -> ThumbnailSet:
    return ThumbnailSet(subsample_channels(sample.read_thumbnails(encoder.size)))


def fit_teacher_data(
    domains: Domains,
    encoder: Encoder,
    tasks: Collection[str],
    has_inverted_tones: bool,
    progress: Progress,
    max_encoding_seconds: float = math.inf,
) -> Tensors:
    """`tasks` holds each value of the setting `task` that the run's networks have."""
    source, target = sample_windows(domains)
    tensors: Tensors = {}
    if "auto" in tasks:
        is_restoration = not detect_redrawing(
            read_thumbnail_set(source, encoder),
            read_thumbnail_set(target, encoder),
            encoder,
            has_inverted_tones,
        )
        tasks = {*tasks, RESTORATION if is_restoration else REDRAWING}
        tensors["is_restoration"] = torch.tensor(is_restoration)
        progress.say(
            "Tone curves explain this task, so inputs are restored. To draw them anew, pass "
            "--task redrawing."
            if is_restoration
            else "Tone curves do not explain this task, so inputs are drawn anew. To keep their "
            "content and correct it, pass --task restoration."
        )
    if RESTORATION in tasks:
        tensors |= add_prefix(RESTORATION, fit_restoration_teacher(source, target)._asdict())
    if REDRAWING in tasks:
        redrawing = fit_redrawing_teacher(
            source, target, encoder, has_inverted_tones, max_encoding_seconds, progress
        )
        tensors |= add_prefix(REDRAWING, redrawing._asdict())
    return tensors

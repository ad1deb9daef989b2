"""The defaults that depend on the device, and the length of a run in seconds and steps."""

import math
from typing import Any

from ganbound.errors import InputError
from ganbound.images.batches import Domains
from ganbound.schemas.run_settings import DEFAULT_MINUTES, RunSettings
from ganbound.training.devices import resolve_device

_CUDA_SIZE = 128
# For starting Python and for writing the report.
_RESERVED_SECONDS = 7.0
_MAX_READING_FRACTION = 0.8
# Of the budget, however long the preparation took and the final scoring will take.
_MIN_TRAINING_FRACTION = 0.35


def resolve_device_defaults[Settings: RunSettings](settings: Settings) -> Settings:
    device = resolve_device(settings.device)
    update: dict[str, Any] = {"device": str(device)}
    if settings.epochs is None and settings.minutes is None:
        update["minutes"] = DEFAULT_MINUTES
    has_default_size = "size" not in settings.model_fields_set and settings.preset == "default"
    if has_default_size and device.type == "cuda" and not settings.has_only_teacher_methods:
        update["size"] = _CUDA_SIZE
    return settings.model_copy(update=update)


def compute_budget_seconds(minutes: float | None) -> float:
    """Return the time for reading, training and scoring. Infinite without `minutes`."""
    seconds = (minutes or math.inf) * 60
    return max(seconds - _RESERVED_SECONDS, seconds / 2)


def compute_training_deadline(
    minutes: float | None, elapsed_seconds: float, reserved_seconds: float
) -> float:
    """Return when training must end, in seconds from the start, to leave `reserved_seconds`."""
    budget = compute_budget_seconds(minutes)
    return max(budget - reserved_seconds, elapsed_seconds + _MIN_TRAINING_FRACTION * budget)


def count_training_steps(
    settings: RunSettings, domains: Domains, batch_size: int | None = None
) -> float:
    """Return the steps in `settings.epochs`. Infinite without that setting."""
    steps_per_epoch = domains.count_steps_per_epoch(batch_size or settings.batch_size)
    return (settings.epochs or math.inf) * steps_per_epoch


def check_reading_time(minutes: float | None, reading_seconds: float) -> None:
    if reading_seconds > compute_budget_seconds(minutes) * _MAX_READING_FRACTION:
        raise InputError(
            f"Reading the images took {reading_seconds:.1f} s, which leaves too little of "
            f"minutes={minutes:g} for training. Increase --minutes, or use --epochs."
        )

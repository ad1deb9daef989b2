"""The defaults of `train`, `select` and `tune` that depend on the stored run or on the images."""

from contextlib import suppress
from statistics import median_low
from typing import Any

from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.sources import ImageSource
from ganbound.options import PathLike, to_path
from ganbound.runs.stored_run import read_stored_manifest
from ganbound.schemas.run_settings import RunSettings
from ganbound.storage.run_directory import RunDirectory

# Measuring a checkpoint takes time in proportion to the pixels.
_MAX_NATIVE_SIZE = 512
_SAMPLED_IMAGE_COUNT = 9


def get_stored_defaults(out: PathLike) -> dict[str, Any]:
    """By default, a run continues with the method that it has."""
    stored = read_stored_manifest(RunDirectory(to_path(out)))
    is_default_kind = (
        stored and stored.settings.preset == "default" and not stored.settings.from_noise
    )
    return {"method": stored.settings.method} if stored and is_default_kind else {}


def resolve_size[Settings: RunSettings](settings: Settings, target: ImageSource) -> Settings:
    """Methods with a teacher work at the resolution of `target`, unless `size` is set."""
    if "size" in settings.model_fields_set or not settings.has_only_teacher_methods:
        return settings
    sides, image_count = [], len(target.names)
    for index in range(0, image_count, max(1, image_count // _SAMPLED_IMAGE_COUNT)):
        with suppress(UnreadableImageError):  # Reading the whole set reports it.
            sides.append(min(target.read_stored_image(index).shape[:2]))
    size = max(median_low(sides or [settings.size]), settings.min_size)
    return settings.model_copy(update={"size": min(size, _MAX_NATIVE_SIZE)})

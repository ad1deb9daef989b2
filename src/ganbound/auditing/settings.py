"""The settings of an audit, which may continue a stored one."""

from typing import Any

from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.budget import resolve_device_defaults
from ganbound.runs.resume_checks import MUTABLE_SETTINGS, check_same_settings
from ganbound.schemas.manifest import AuditManifest, Manifest
from ganbound.schemas.run_settings import AuditSettings
from ganbound.storage.run_directory import RunDirectory

# From this size, steps on a CPU are so slow that their number limits the witnesses.
_LARGE_SIZE = 96


def resolve_audit_settings(
    directory: RunDirectory,
    stored: Manifest | None,
    config: PathLike | None,
    overrides: dict[str, Any],
    progress: Progress,
) -> AuditSettings:
    """A `stored` audit supplies the defaults, and refuses any other value."""
    defaults = {}
    if isinstance(stored, AuditManifest):
        defaults = stored.settings.model_dump(exclude=MUTABLE_SETTINGS, exclude_none=True)
        minutes = overrides.pop("minutes", None) if directory.is_finished else None
        if minutes not in (None, stored.settings.minutes):
            progress.say("The references are fitted already, so --minutes has no effect.")
    settings = resolve_device_defaults(AuditSettings.from_config(config, overrides, **defaults))
    if stored is not None:
        check_same_settings(directory, stored, "audit", settings)
        return settings
    if (settings.device, settings.method) == ("cpu", "backgan") and settings.size >= _LARGE_SIZE:
        # Witnesses gain more from many steps than from large ones.
        settings = resolve_device_defaults(
            AuditSettings.from_config(config, overrides, batch_size=1)
        )
    if unused := sorted(n for n in settings.unused_settings if overrides.get(n) is not None):
        progress.say(f"Unused without --witnesses pool or paper: {', '.join(unused)}.")
    return settings

"""Whether a command may continue the run that its output directory holds."""

from pathlib import Path

from ganbound.errors import InputError
from ganbound.images.batches import Domains
from ganbound.images.groups import count_classes
from ganbound.images.image_set import ImageSet
from ganbound.images.paths import get_location_path
from ganbound.runs.inventory import describe_changes
from ganbound.schemas.manifest import ImageSetRecord, Manifest
from ganbound.schemas.run_settings import CandidateSettings, RunSettings
from ganbound.schemas.search_settings import ExecutorSettings
from ganbound.storage.files import compute_path_digest
from ganbound.storage.run_directory import RunDirectory

# These may differ from one command on a run to the next.
MUTABLE_SETTINGS = {
    "device",
    "tensorboard",
    *CandidateSettings.model_fields,
    *ExecutorSettings.model_fields,
}


def record_image_set(images: ImageSet, has_classes: bool | None = False) -> ImageSetRecord:
    location = images.source.location
    return ImageSetRecord(
        classes=count_classes(images.names) if has_classes else {},
        domain=images.domain,
        images=len(images),
        fingerprint=images.fingerprint,
        location=location,
        location_digest=compute_path_digest(get_location_path(location)) if location else "",
    )


def check_same_settings(
    directory: RunDirectory, manifest: Manifest, command: str, settings: RunSettings
) -> None:
    if command != manifest.command:
        raise InputError(
            f"{directory.path} holds a run of `{manifest.command}`. Use another --out."
        )
    stored, current = manifest.settings.model_dump(exclude=MUTABLE_SETTINGS), settings.model_dump()
    # By default, a run continues with the encoder that it has.
    current["encoder"] = current["encoder"] or stored["encoder"]
    if Path(encoder := stored["encoder"] or "").is_absolute() and not Path(encoder).exists():
        # Its directory has moved. Loading the estimator compares the weights.
        stored["encoder"] = current["encoder"]
    if changes := [f"{k} was {v}, now {current[k]}" for k, v in stored.items() if current[k] != v]:
        raise InputError(
            f"{directory.path} holds a run with other settings: {'; '.join(changes)}. "
            "Repeat them to resume it, or use another --out."
        )


def check_same_images(directory: RunDirectory, manifest: Manifest, domains: Domains) -> None:
    for role, record, images in (
        ("source", manifest.source, domains.source),
        ("target", manifest.target, domains.target),
    ):
        if record.fingerprint != images.fingerprint:
            changes = describe_changes(directory, manifest.format, role, images)
            raise InputError(
                f"{directory.path} holds a run on other {role} images ({record.images} then, "
                f"{len(images)} now; {changes}). Pass the same images, or start a new run."
            )
    if (
        manifest.source.classes
        != record_image_set(domains.source, manifest.settings.classes).classes
    ):
        raise InputError(
            f"{directory.path} holds a run with other classes. Restore the subdirectories, or "
            "start a new run."
        )

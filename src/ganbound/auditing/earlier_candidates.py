"""The candidates that an audit has from earlier commands. Their files may have changed since."""

from collections.abc import Sequence
from dataclasses import replace

from ganbound.candidates.discovery import CandidateDiscovery
from ganbound.candidates.loaders import compute_fingerprint, get_loader
from ganbound.errors import InputError
from ganbound.images.name_patterns import SAMPLE
from ganbound.images.sources import ImageSource
from ganbound.runs.relocation import is_location_missing, locate_candidate
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import AuditManifest
from ganbound.schemas.run_settings import CandidateSettings
from ganbound.storage.run_directory import RunDirectory

_REMOVED_NOTE = "It was removed after it was audited, so it is not ranked. Restore it."


def locate_candidates(manifest: AuditManifest, directory: RunDirectory) -> AuditManifest:
    """Return a copy of `manifest` whose candidates are where they are now."""
    specs = [locate_candidate(spec, manifest, directory.path) for spec in manifest.candidates]
    return manifest.model_copy(update={"candidates": specs})


def list_reserved_specs(manifest: AuditManifest, directory: RunDirectory) -> list[CandidateSpec]:
    """Return the candidates whose names a further one must not take.

    The others are expected again: one that has moved, and an object of an unfinished audit.
    """
    return [
        spec
        for spec in manifest.candidates
        if (not is_location_missing(spec) if spec.location else directory.is_finished)
    ]


def refresh_spec(
    spec: CandidateSpec,
    inputs: ImageSource,
    discovery: CandidateDiscovery,
    target_names: Sequence[str],
) -> CandidateSpec:
    """Return the spec of a candidate that this command was not given, for its current content."""
    if not spec.location:
        return spec
    loader, fingerprint = get_loader(spec), compute_fingerprint(spec)
    was_removed = spec.note == _REMOVED_NOTE
    may_be_readable = was_removed or (spec.flaw == "broken" and loader.is_image_directory)
    if fingerprint == spec.fingerprint and not may_be_readable:
        return spec
    refreshed = spec.model_copy(update={"fingerprint": fingerprint})
    try:
        is_removed = not loader.get_content_path(spec).exists()
    except InputError:
        is_removed = True
    if is_removed:
        discovery.notes.append(f"{spec.name} was removed after it was audited, and is not ranked.")
        return refreshed.model_copy(update={"flaw": "broken", "note": _REMOVED_NOTE})
    if fingerprint != spec.fingerprint:
        discovery.notes.append(f"{spec.name} has changed, so it is measured again.")
    if not loader.is_image_directory:
        # A model keeps the options that it was given with.
        return refreshed.model_copy(update={"flaw": None, "note": ""} if was_removed else {})
    try:
        # This command's options are for the candidates that it was given.
        numbered_outputs = "samples" if SAMPLE in spec.part else "candidates"
        settings = CandidateSettings(numbered_outputs=numbered_outputs)
        found = replace(discovery, settings=settings).find_candidates(
            {spec.name: spec.location}, inputs, target_names
        )
    except InputError as error:
        return refreshed.model_copy(update={"flaw": "broken", "note": str(error)})
    if (same := next((other for other in found if other.identity == spec.identity), None)) is None:
        note = "Its directory now holds other candidates. Pass it to `audit` again."
        return refreshed.model_copy(update={"flaw": "broken", "note": note})
    return same.model_copy(update={"name": spec.name, "series": spec.series, "step": spec.step})

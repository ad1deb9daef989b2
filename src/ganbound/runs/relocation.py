"""Finds an audit's candidates after it, or they, were moved or copied."""

import hashlib
import math
from pathlib import Path

from ganbound.candidates.loaders import compute_fingerprint, get_loader
from ganbound.errors import InputError
from ganbound.images.listing import find_image_files
from ganbound.images.paths import get_location_path
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import AuditManifest
from ganbound.storage.files import compute_digest
from ganbound.storage.relative_paths import iterate_moved_paths

_MAX_HASHED_FILE_COUNT = 256
_MAX_HASHED_BYTES_PER_FILE = 2**20


def compute_content_digest(spec: CandidateSpec) -> str:
    """Digest a directory of outputs. Unlike `spec.fingerprint`, this survives a copy.

    It covers all names and sizes, and a sample of the content. Returns "" for a model, and for
    an unreadable directory.
    """
    if not (loader := get_loader(spec)).is_image_directory:
        return ""
    try:
        files = find_image_files(loader.get_content_path(spec))
        paths, digest = [*map(Path, files.values())], hashlib.sha256()
        for path in paths[:: math.ceil(len(paths) / _MAX_HASHED_FILE_COUNT) or 1]:
            with path.open("rb") as file:
                digest.update(file.read(_MAX_HASHED_BYTES_PER_FILE))
        return compute_digest([[*files], [p.stat().st_size for p in paths], digest.hexdigest()])
    except (OSError, InputError):
        return ""


def is_location_missing(spec: CandidateSpec) -> bool:
    return bool(spec.location) and not get_location_path(spec.location).exists()


def locate_candidate(spec: CandidateSpec, manifest: AuditManifest, run_path: Path) -> CandidateSpec:
    """Return `spec` with the location and fingerprint that its audited content has now.

    Returns `spec` itself if that content is not found.
    """
    if not (spec.location and spec.fingerprint):
        return spec
    locations = [spec.location]
    if is_location_missing(spec):
        locations = [*dict.fromkeys(iterate_moved_paths(spec.location, run_path))]
    elif not get_loader(spec).is_image_directory:
        return spec
    stored_digest = manifest.content_digests.get(spec.name)
    for location in locations:
        found = spec.model_copy(update={"location": location})
        try:
            if is_location_missing(found):
                continue
        except OSError:
            continue
        found.fingerprint = compute_fingerprint(found)
        if found.fingerprint == spec.fingerprint or (
            stored_digest and compute_content_digest(found) == stored_digest
        ):
            return found
    return spec

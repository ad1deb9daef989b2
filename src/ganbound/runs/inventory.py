"""A checksum of each image that a run was trained on, to show what has changed since.

File names may identify people, so only their hashes are stored.
"""

import json
from pathlib import Path

from ganbound.images.batches import Domains
from ganbound.images.image_set import ImageSet
from ganbound.images.matching import format_examples
from ganbound.storage.files import compute_digest, write_atomic
from ganbound.storage.run_directory import INVENTORY_FILE, RunDirectory


def write_inventory(directory: Path, domains: Domains) -> None:
    sets = {
        role: dict(zip(map(compute_digest, images.names), images.checksums, strict=True))
        for role, images in domains.get_sets_by_role().items()
    }
    write_atomic(directory / INVENTORY_FILE, json.dumps(sets))


def read_checksums(directory: RunDirectory, role: str) -> dict[str, int]:
    """Return the checksums of the set `role` by hashed name. Empty without an inventory."""
    try:
        return json.loads((directory.path / INVENTORY_FILE).read_bytes())[role]
    except (OSError, ValueError, KeyError):
        return {}


def describe_changes(directory: RunDirectory, run_format: int, role: str, images: ImageSet) -> str:
    if not (stored := read_checksums(directory, role)):
        return "other pixels"
    changes: dict[str, list[str]] = {"changed": [], "new": []}
    for name, checksum in zip(images.names, images.checksums, strict=True):
        stored_checksum = stored.pop(name if run_format == 1 else compute_digest(name), None)
        if stored_checksum != checksum:
            changes["new" if stored_checksum is None else "changed"].append(name)
    parts = [f"{len(n)} {change}: {format_examples(n)}" for change, n in changes.items() if n]
    parts += [f"{len(stored)} missing or unreadable"] if stored else []
    return "; ".join(parts) or "another order"

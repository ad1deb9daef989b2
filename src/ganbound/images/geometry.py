"""Pair the slices of volumes by their position in the patient."""

import math
from collections import defaultdict

import numpy as np

from ganbound.errors import InputError
from ganbound.formats.stack import SliceGeometry
from ganbound.images.groups import get_group
from ganbound.images.sources import ImageSource
from ganbound.images.volumes import Volume

# Headers round positions, so distances that differ by less than this are equal. In millimeters.
_DISTANCE_RESOLUTION = 0.01


def match_slice_positions(
    inputs: ImageSource, paired_images: ImageSource, matches: dict[str, str]
) -> dict[str, str]:
    """Return `matches`, with each input slice paired with the slice at its position.

    Names determine only which volumes correspond, since slices may be numbered in any order.
    Images without a recorded position keep their match.

    Args:
        inputs: The inputs, which may be a subset of their volumes' slices.
        paired_images: Outputs, true outputs or masks.
        matches: Maps input names to names in `paired_images`.

    Raises:
        InputError: A volume lacks a slice at an input slice's position, or has several.
    """
    input_volumes, paired_volumes = (
        _get_volumes_by_slice(inputs),
        _get_volumes_by_slice(paired_images),
    )
    result: dict[str, str] = {}
    matches_by_volumes: dict[tuple[Volume, Volume], dict[str, str]] = defaultdict(dict)
    for input_name, paired_name in matches.items():
        if input_name in input_volumes and paired_name in paired_volumes:
            volumes = input_volumes[input_name], paired_volumes[paired_name]
            matches_by_volumes[volumes][input_name] = paired_name
        else:
            result[input_name] = paired_name
    for volumes, volume_matches in matches_by_volumes.items():
        result |= _match_volumes(*volumes, volume_matches, paired_images.label)
    paired_names = set(paired_images.names)
    return {name: result[name] for name in inputs.names if result.get(name) in paired_names}


def _match_volumes(
    input_volume: Volume, paired_volume: Volume, matches: dict[str, str], label: str
) -> dict[str, str]:
    """Return the pairs of slices of two volumes, given their `matches` by name."""
    input_slices = input_volume.get_slice_geometries()
    paired_slices = paired_volume.get_slice_geometries()
    has_positions = (len(input_slices), len(paired_slices)) == (
        len(input_volume),
        len(paired_volume),
    )
    result = (
        _match_nearest_slices(input_slices, paired_slices, matches) if has_positions else matches
    )
    used_names = set(result.values())
    for input_name, paired_name in matches.items():
        input_count = input_volume.stack_by_slice[input_name].slice_count
        paired_count = paired_volume.stack_by_slice[paired_name].slice_count
        is_covered = has_positions and len(result) == len(input_volume)
        if input_count != paired_count and not is_covered:
            raise InputError(
                f"{get_group(paired_name) or paired_name} in {label} has {paired_count} slices, "
                f"and its input {get_group(input_name) or input_name} has {input_count}. "
                "Resample it to the input's grid."
            )
        if input_name not in input_slices or paired_name not in paired_slices:
            continue
        input_slice, paired_slice = input_slices[input_name], paired_slices[paired_name]
        if has_positions:
            # A series may lack files, and then be numbered differently.
            is_valid = input_name in result or (paired_count == 1 and paired_name in used_names)
        else:
            is_valid = _is_same_position(input_slice, paired_slice)
        if not is_valid:
            distance = np.linalg.norm(input_slice.corners - paired_slice.corners, axis=1).max()
            raise InputError(
                f"A corner of {paired_name} in {label} is {distance:.1f} mm from its input "
                f"{input_name}, and its volume has no unique slice with the input's position, "
                "orientation and field of view. Resample it to the input's grid."
            )
    return result


def _match_nearest_slices(
    input_slices: dict[str, SliceGeometry],
    paired_slices: dict[str, SliceGeometry],
    matches: dict[str, str],
) -> dict[str, str]:
    """Pair slices one to one. `matches` breaks ties, as between the time points of a position."""
    paired_names = [*paired_slices]
    paired_corners = np.stack([geometry.corners.ravel() for geometry in paired_slices.values()])
    # Paired name -> (distance, input name).
    candidates: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for input_name, geometry in input_slices.items():
        distances = np.linalg.norm(paired_corners - geometry.corners.ravel(), axis=1)
        distance = float(distances.min())
        indices = np.flatnonzero(distances <= distance + _DISTANCE_RESOLUTION)
        nearest_names = [paired_names[index] for index in indices]
        if matches.get(input_name) in nearest_names:
            nearest_names = [matches[input_name]]
        if len(nearest_names) == 1 and _is_same_position(geometry, paired_slices[nearest_names[0]]):
            candidates[nearest_names[0]].append((distance, input_name))
    result = {}
    for paired_name, entries in candidates.items():
        max_distance = min(entries)[0] + _DISTANCE_RESOLUTION
        names = [name for distance, name in entries if distance <= max_distance]
        names = [name for name in names if matches.get(name) == paired_name] or names
        if len(names) == 1:
            result[names[0]] = paired_name
    return result


def _is_same_position(first: SliceGeometry, second: SliceGeometry) -> bool:
    """Return whether all corners coincide, to within half a voxel."""
    pixel_size = max(first.pixel_size, second.pixel_size)
    # Resampling to another pixel size rounds the field of view to whole pixels.
    tolerance = pixel_size * (0.5 if first.shape == second.shape else 1.5)
    offsets = first.corners - second.corners
    normal = np.cross(*(first.corners[1:3] - first.corners[0]))
    normal /= math.hypot(*normal) or 1
    normal_offsets = offsets @ normal
    plane_offsets = np.linalg.norm(offsets - np.outer(normal_offsets, normal), axis=1)
    normal_tolerance = max(first.thickness, second.thickness, first.pixel_size) / 2
    return bool(plane_offsets.max() <= tolerance and abs(normal_offsets).max() <= normal_tolerance)


def _get_volumes_by_slice(images: ImageSource) -> dict[str, Volume]:
    return {name: volume for volume in images.collect_volumes() for name in volume.stack_by_slice}

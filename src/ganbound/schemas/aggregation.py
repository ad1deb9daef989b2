"""Means over image rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from ganbound.images.groups import get_group
from ganbound.schemas.rows import GroupResult, ImageResult, MaskedErrors


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the `values` that are not None, or None if there are none."""
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def aggregate_masked_errors(images: Sequence[ImageResult]) -> MaskedErrors | None:
    """Weight each image by its mask's pixel count, so that a grazed slice counts little."""
    rows = [image.in_mask for image in images if image.in_mask]

    def compute_weighted_mean(field: str) -> float | None:
        pairs = [(value, row.pixels) for row in rows if (value := getattr(row, field)) is not None]
        return fmean(*zip(*pairs, strict=True)) if pairs else None

    means = {field: compute_weighted_mean(field) for field in ("estimate", "bound", "true_error")}
    return MaskedErrors(pixels=sum(row.pixels for row in rows), **means) if rows else None


def aggregate_groups(images: Sequence[ImageResult]) -> list[GroupResult]:
    """Return one row per group, worst first, or none if all images are in one group."""
    images_by_group = defaultdict(list)
    for image in images:
        images_by_group[get_group(image.image)].append(image)
    rows = [
        GroupResult(
            group=group or ".",
            images=len(members),
            estimate=compute_mean(image.estimate for image in members),
            bound=compute_mean(image.bound for image in members),
            mismatch=compute_mean(image.mismatch for image in members),
            unfamiliar=sum(image.unfamiliar for image in members),
            worst_image=max(members, key=lambda image: image.estimate or 0).image,
        )
        for group, members in images_by_group.items()
    ]
    return sorted(rows, key=lambda row: -(row.estimate or 0)) if len(rows) > 1 else []

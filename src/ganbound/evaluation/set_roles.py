"""Checks that the source, the target and the inputs were each given in their own role."""

import math
from collections.abc import Collection
from contextlib import suppress

import torch
from torch import Tensor

from ganbound.candidates.input_sample import InputSample, choose_names
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.errors import InputError
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.batches import Domains
from ganbound.images.domain import Domain
from ganbound.images.matching import format_examples
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import ImageSource
from ganbound.images.statistics import compute_checksum
from ganbound.progress import Progress

# Of the smaller set. A few accidental duplicates change no ranking.
_MAX_COMMON_FRACTION = 0.02
_MAX_IMAGE_COUNT = 64
# Each is decoded once more, for each candidate.
_MAX_CHECKED_OUTPUT_COUNT = 8
_RIDGE = 0.03
_MIN_SWAP_EVIDENCE = 3.0


def check_sets_disjoint(domains: Domains) -> None:
    """Refuse a target set that contains source images: a model that copies would then fit it."""
    source, target = domains.source, domains.target
    source_checksums = set(source.checksums)
    rows = zip(target.names, target.checksums, strict=True)
    name_by_checksum = {checksum: name for name, checksum in rows if checksum in source_checksums}
    # Repeated images, such as blank slices, count once.
    max_count = max(1, _MAX_COMMON_FRACTION * min(len(source), len(target)))
    if len(name_by_checksum) > max_count:
        raise InputError(
            f"{len(name_by_checksum)} images of the target, {target.label}, are also in the "
            f"source, {source.label}: {format_examples([*name_by_checksum.values()])}. The source "
            "must hold only images to translate, and the target only examples of the result."
        )


def find_common_images(images: ImageSource, checksums: Collection[int]) -> list[str]:
    """Return the names of those `images` whose pixels have one of `checksums`."""
    names = []
    for index, name in enumerate(images.names if checksums else []):
        with suppress(UnreadableImageError):
            pixels = images.read_image(index)
            # Constant images, such as blank slices, are equal without being the same image.
            if compute_checksum(pixels) in checksums and (pixels != pixels[0, 0]).any():
                names.append(name)
    return names


def describe_outputs_in_target(outputs: ImageSource, domains: Domains) -> str:
    """Return a note if a sample of `outputs` has images of the target set, or else ""."""
    sample = outputs.select_images(choose_names(outputs.names, _MAX_CHECKED_OUTPUT_COUNT))
    if not (names := find_common_images(sample, set(domains.target.checksums))):
        return ""
    return (
        f"{len(names)} of {len(sample.names)} checked outputs are identical to target images "
        f"({format_examples(names)}). The references are built from those, so the ranking favors "
        "it. Remove the outputs of these inputs, true or generated, from TARGET."
    )


def check_inputs_match_source(
    inputs: ImageSource, domains: Domains, settings: ImageSettings
) -> None:
    """Refuse `inputs` that clearly resemble the target set more than the source set."""
    if compute_swap_evidence(inputs, domains, settings) > _MIN_SWAP_EVIDENCE:
        raise InputError(
            f"The inputs, {inputs.label}, look like the target, {domains.target.label}, and not "
            f"like the source, {domains.source.label}. SOURCE holds the kind of image that is "
            "translated, and TARGET the kind that results: swap the two, or check --inputs."
        )


def compute_swap_evidence(inputs: ImageSource, domains: Domains, settings: ImageSettings) -> float:
    """Return by how many standard errors the inputs lie beyond the midpoint of the two sets.

    The axis is a linear discriminant between the sets. Positive values are on the target's side.
    """
    source, target = domains.source, domains.target
    channel_counts = {source.domain.channels, target.domain.channels}
    if len(channel_counts) > 1 and channel_counts != {1, 3}:
        return -math.inf  # Reading the inputs as source images fails if they are target images.

    def extract_features(images: ImageSource, names: list[str], domain: Domain) -> Tensor:
        domain = domain.model_copy(update={"channels": max(channel_counts)})
        subset = images.select_images(choose_names(names, _MAX_IMAGE_COUNT))
        preprocessor = Preprocessor(settings, domain, domain)
        return InputSample.from_images(preprocessor, subset, Progress()).novelty_features.double()

    sets = [extract_features(s.source, s.names, s.domain) for s in (source, target)]
    features = torch.cat(sets)
    labels = torch.cat([torch.full((len(rows),), float(i)) for i, rows in enumerate(sets)]).double()
    mean, scale = features.mean(0), features.std(0) + 1e-6
    design, centred_labels = (features - mean) / scale, labels - labels.mean()
    ridge = _RIDGE * len(design) * torch.eye(design.shape[1])
    solution = torch.linalg.solve(design.T @ design + ridge, design.T)
    weights = solution @ centred_labels
    # Leave-one-out predictions, so that the sets are projected as unseen images are.
    leverages = (design * solution.T).sum(1)
    held_out = (design @ weights - leverages * centred_labels) / (1 - leverages)
    source_scores, target_scores = held_out[labels == 0], held_out[labels == 1]
    input_scores = (extract_features(inputs, inputs.names, source.domain) - mean) / scale @ weights
    offset = input_scores.mean() - (source_scores.mean() + target_scores.mean()) / 2
    variance = input_scores.var() / len(input_scores)
    variance += sum(scores.var() / len(scores) for scores in (source_scores, target_scores)) / 4
    return float(offset / variance.sqrt())

"""Candidates that are a CycleGAN or CUT results directory, which also contains the inputs."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import override

from ganbound.candidates.alignment.cache import get_verification_cache
from ganbound.candidates.alignment.content_matching import ContentMatcher
from ganbound.candidates.alignment.descriptors import ORIENTATIONS
from ganbound.candidates.alignment.leftovers import describe_older_files, find_unlisted_files
from ganbound.candidates.alignment.pairing import reorient_pixels
from ganbound.candidates.cyclegan_results import Visuals, find_visuals
from ganbound.candidates.input_sample import InputSample, choose_names
from ganbound.candidates.loaders.candidate_path import CandidatePath
from ganbound.candidates.loaders.discovery_context import DISCOVERY_SAMPLE_SIZE, DiscoveryContext
from ganbound.candidates.loaders.outputs import OutputFiles, OutputsLoader
from ganbound.candidates.output_sets import open_member_sets
from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.conversion import to_tensor
from ganbound.images.matching import format_examples
from ganbound.images.resizing import resize_pixels
from ganbound.images.sources import ImageSource, open_source
from ganbound.metrics.distances import compute_pixel_correlations
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.storage.files import compute_digest

# The number of bundled inputs that are compared with the source images.
_MISFIT_SAMPLE_SIZE = 32
# Two files show the same image if their thumbnails correlate above the threshold.
_THUMBNAIL_SIZE = 16
_SAME_IMAGE_CORRELATION_THRESHOLD = 0.9


class VisualsLoader(OutputsLoader):
    @override
    def discover_specs(
        self, candidate: CandidatePath, inputs: ImageSource, discovery: DiscoveryContext
    ) -> list[CandidateSpec]:
        """Return a spec for each subdirectory, in the direction whose inputs are `inputs`."""
        try:
            visuals_by_direction = (
                find_visuals(candidate.images) if candidate.is_whole_directory else {}
            )
        except InputError:
            return []
        if not visuals_by_direction:
            return []
        matches = {
            direction: [_has_same_inputs(visuals, inputs) for visuals in all_visuals]
            for direction, all_visuals in visuals_by_direction.items()
            if discovery.is_direction_allowed(direction)
        }
        default_direction = next(iter(visuals_by_direction))
        direction = max(matches, key=lambda d: sum(matches[d]), default=default_direction)
        specs = []
        all_visuals = visuals_by_direction[direction]
        is_matching = matches.get(direction, [False] * len(all_visuals))
        for index, visuals in enumerate(all_visuals):
            location = str(candidate.path / visuals.directory)
            siblings = [i for i, v in enumerate(all_visuals) if v.directory == visuals.directory]
            if not any(is_matching[sibling] for sibling in siblings):
                raise InputError(
                    f"{location} contains translations of other images than those in "
                    f"{inputs.label}. Pass the images that were translated. Without --inputs and "
                    "other directories of outputs, `audit` uses the inputs stored there."
                )
            name = f"{candidate.name}/{visuals.directory}".rstrip("/").removesuffix("/images")
            if len(siblings) > 1:
                name = f"{name}/{visuals.output_role}"
            if not is_matching[index]:
                discovery.notes.append(f"{name} is ignored: it translates other inputs.")
                continue
            part = _format_part(direction, visuals, all_visuals)
            spec = CandidateSpec(name=name, kind="visuals", location=location, part=part)
            note = "All of its outputs for these inputs are leftovers of an earlier test run."
            failure = spec.model_copy(update={"flaw": "incomplete", "note": note})
            specs.append(self._verify_spec(spec, inputs, discovery) or failure)
            if visuals.are_training_samples:
                discovery.notes.append(
                    f"{name} has a different input for each epoch, so its images are scored and "
                    "its epochs are not ranked. To rank them, audit the generator files."
                )
        return specs

    def find_inputs(
        self,
        directories: Sequence[CandidatePath],
        compute_misfit: Callable[[InputSample], float],
        discovery: DiscoveryContext,
    ) -> CandidateSpec | None:
        """Return the spec of the inputs in the first of `directories` that has images.

        Returns None unless each one that has images is a results directory. The direction is
        the one whose inputs resemble the source images, as measured by `compute_misfit`.
        """
        results = []
        for directory in directories:
            with suppress(InputError):  # It has no images.
                visuals_by_direction = find_visuals(directory.images)
                results.append(
                    (directory, visuals_by_direction if directory.is_whole_directory else {})
                )
        if not results or not all(visuals for _, visuals in results):
            return None
        candidate, visuals_by_direction = results[0]
        largest_visuals = {
            direction: max(all_visuals, key=lambda visuals: len(visuals.inputs.names))
            for direction, all_visuals in visuals_by_direction.items()
            if discovery.is_direction_allowed(direction)
        }
        misfits = dict.fromkeys(largest_visuals, math.inf)
        for direction, visuals in largest_visuals.items():
            with suppress(InputError):  # The inputs are unreadable in the source domain.
                sample = discovery.draw_sample(visuals.inputs, _MISFIT_SAMPLE_SIZE)
                misfits[direction] = compute_misfit(sample)
        direction = discovery.choose_direction(candidate.name, misfits)
        if misfits[direction] > max(1, discovery.admissibility.threshold):
            raise InputError(
                f"The inputs stored in {candidate.name} do not resemble the source images, or "
                "have another bit depth. If SOURCE is not the kind of image that is translated, "
                "swap SOURCE and TARGET. Otherwise check --direction, or pass --inputs."
            )
        location = str(Path(candidate.location) / largest_visuals[direction].directory)
        part = _format_part(direction, largest_visuals[direction], visuals_by_direction[direction])
        return CandidateSpec(name=candidate.name, kind="visuals", location=location, part=part)

    @override
    def open_inputs(self, spec: CandidateSpec) -> ImageSource:
        return _open_visuals(spec).inputs

    @override
    def compute_fingerprint(self, spec: CandidateSpec) -> str:
        """Also changes with the leftovers, which depend on a file that is not an image."""
        fingerprint = super().compute_fingerprint(spec)
        with suppress(InputError):  # Loading the candidate reports the cause.
            if leftovers := _find_leftovers(spec, _open_visuals(spec)):
                return compute_digest([fingerprint, leftovers])
        return fingerprint

    @override
    def _open_files(self, spec: CandidateSpec, inputs: ImageSource) -> OutputFiles:
        visuals = _open_visuals(spec)

        def create_files(outputs: ImageSource, note: str = "") -> OutputFiles:
            return OutputFiles(outputs, open_member_sets(inputs, outputs, ""), visuals.inputs, note)

        if visuals.are_training_samples:
            return create_files(visuals.outputs)
        if not (leftovers := _find_leftovers(spec, visuals)):
            note = describe_older_files(Path(spec.location), visuals.output_files)
            return create_files(visuals.outputs, note)
        name_by_file = dict(zip(visuals.output_files, visuals.outputs.names, strict=True))
        for file in leftovers:
            del name_by_file[file]
        note = (
            f"{len(leftovers)} of {len(visuals.output_files)} outputs are leftovers of an earlier "
            f"test run, as index.html omits them, and are excluded ({format_examples(leftovers)})"
            ". If they are from the same model, delete index.html."
        )
        outputs = visuals.outputs.select_images([*name_by_file.values()])
        return create_files(outputs, note)


def _format_part(direction: str, visuals: Visuals, all_visuals: Sequence[Visuals]) -> str:
    """Return `direction`, followed by the role for all but the first set in a directory."""
    first = next(other for other in all_visuals if other.directory == visuals.directory)
    return direction if visuals is first else f"{direction}:{visuals.output_role}"


def _find_leftovers(spec: CandidateSpec, visuals: Visuals) -> list[str]:
    # Each training sample is of another epoch anyway.
    if visuals.are_training_samples:
        return []
    return find_unlisted_files(Path(spec.location), visuals.output_files)


def _open_visuals(spec: CandidateSpec) -> Visuals:
    direction, _, role = spec.part.partition(":")
    for visuals in find_visuals(open_source(spec.location, "output")).get(direction, []):
        if not visuals.directory and role in ("", visuals.output_role):
            return visuals
    raise InputError(
        f"{spec.location} no longer contains inputs and outputs for {spec.part}. Restore it."
    )


def _has_same_inputs(visuals: Visuals, inputs: ImageSource) -> bool:
    """Compare names and content: `testA/1.jpg` and `trainA/1.jpg` are different images."""
    [named] = open_member_sets(inputs, visuals.inputs, "")
    copies, cache = visuals.inputs.select_images(named.names), get_verification_cache(inputs)
    matches = ContentMatcher(inputs, copies, cache.input_descriptors).infer_matches(named).matches
    names = choose_names(list(matches), DISCOVERY_SAMPLE_SIZE)
    expected_images = inputs.select_images(names)
    bundled_images = visuals.inputs.select_images({name: matches[name] for name in names})
    votes = []
    for index in range(len(names)):
        try:
            expected = _read_thumbnail(expected_images, index)
            bundled = _read_thumbnail(bundled_images, index)
        except UnreadableImageError:
            continue
        # CycleGAN ignores the EXIF orientation of an input.
        votes.append(any(_is_same_image(expected, bundled, o) for o in ORIENTATIONS))
    return 2 * sum(votes) > len(votes)


def _is_same_image(expected: Pixels, thumbnail: Pixels, orientation: int) -> bool:
    first, second = (
        to_tensor(pixels).mean(0)[None]
        for pixels in (expected, reorient_pixels(thumbnail, orientation))
    )
    correlation = float(compute_pixel_correlations(first, second))
    return first.equal(second) or correlation > _SAME_IMAGE_CORRELATION_THRESHOLD


def _read_thumbnail(images: ImageSource, index: int) -> Pixels:
    return resize_pixels(images.read_image(index), _THUMBNAIL_SIZE, _THUMBNAIL_SIZE)

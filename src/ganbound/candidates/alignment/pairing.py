"""The verified pairing of a candidate's outputs with the inputs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ganbound.candidates.alignment.orientation import DESCRIPTION_BY_ORIENTATION
from ganbound.formats.pixels import Pixels, apply_orientation
from ganbound.images.matching import format_examples
from ganbound.images.sources import ImageSource


@dataclass
class Pairing:
    # Output names by input name.
    matches: dict[str, str]
    # By input name, the EXIF orientation that aligns its output, unless it is aligned already.
    orientations: dict[str, int] = field(default_factory=dict)
    # The orientation of all outputs, if it is a reflection that the model may have learned.
    uniform_reflection: int | None = None
    # The outputs that show another input, where they keep their names.
    misnamed_outputs: list[str] = field(default_factory=list)
    # The inputs outside a sample that showed no fault. Their outputs are verified when read.
    unverified_names: set[str] = field(default_factory=set)
    # What was found and done, for the user.
    notes: list[str] = field(default_factory=list)
    # Why the outputs are unusable, if they are.
    error: str = ""

    def align_outputs(self, outputs: ImageSource) -> ImageSource:
        """Return `outputs` under the names, and in the orientations, of their inputs."""
        matched = outputs.select_images(self.matches)

        def load_pixels(index: int) -> Pixels:
            orientation = self.orientations.get(matched.names[index], 1)
            return reorient_pixels(matched.load_pixels(index), orientation)

        return replace(matched, load_pixels=load_pixels)


def reorient_pixels(pixels: Pixels, orientation: int) -> Pixels:
    """Apply the EXIF `orientation`. The result has no negative strides, which PyTorch rejects."""
    return (
        pixels if orientation == 1 else np.array(apply_orientation(pixels, orientation), order="C")
    )


def describe_orientations(orientations: Mapping[str, int], output_count: int) -> str:
    """Return the note for the corrections `orientations`, by input name."""
    names = sorted(orientations)
    counts = Counter(DESCRIPTION_BY_ORIENTATION[orientations[name]] for name in names)
    states = ", ".join(f"{count} {state}" for state, count in counts.items())
    return (
        f"{len(names)} of {output_count} outputs had another orientation than their inputs "
        f"({states}), and were aligned with them ({format_examples(names)})."
    )

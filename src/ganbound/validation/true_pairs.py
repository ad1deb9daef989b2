"""The inputs of `validate`, matched to their true outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from ganbound.errors import InputError
from ganbound.formats.tiff import PageLayout
from ganbound.images.groups import get_group_labels
from ganbound.images.masks import MaskSet
from ganbound.images.matching import match_paired_images
from ganbound.images.sources import Images, ImageSource, open_source


@dataclass(frozen=True)
class TruePairs:
    # All inputs, including those without a true output.
    inputs: ImageSource
    # Under the names of their inputs.
    truth: ImageSource
    masks: MaskSet | None
    # By input name, why its true output was removed from `truth`.
    exclusion_reasons: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @classmethod
    def from_images(
        cls, images: Images, truth: Images, mask: Images | None, pages: PageLayout
    ) -> Self:
        inputs = open_source(images, "input", pages=pages)
        true_outputs = open_source(truth, "true", pages=pages)
        if inputs.location is not None and inputs.location == true_outputs.location:
            raise InputError(
                f"IMAGES and TRUTH are both {inputs.label}. For side-by-side files, pass "
                "DIRECTORY:left and DIRECTORY:right."
            )
        notes: list[str] = []
        matches = match_paired_images(inputs, true_outputs, "true output", report=notes.append)
        masks = None if mask is None else MaskSet.from_images(mask, inputs)
        return cls(inputs, true_outputs.select_images(matches), masks, notes=notes)

    @cached_property
    def paired_inputs(self) -> ImageSource:
        return self.inputs.select_images(self.truth.names)

    @property
    def directories(self) -> list[Path | None]:
        """The paths that the images are read from; None for images in memory."""
        return [self.inputs.path, self.truth.path, self.masks.images.path if self.masks else None]

    def get_group_labels(self, names: Sequence[str], use_groups: bool) -> list[str]:
        """Return a label for each of `names`. Images with different labels are independent.

        A single directory may contain unrelated images, but a single volume is one patient.
        """
        if not use_groups:
            return list(names)
        return [""] * len(names) if self._is_single_volume else get_group_labels(names)

    @cached_property
    def _is_single_volume(self) -> bool:
        inputs = self.paired_inputs
        volumes = {inputs.get_volume(index) for index in range(len(inputs.names))}
        return len(volumes) == 1 and None not in volumes

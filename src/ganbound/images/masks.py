"""User-supplied masks, which select the region of each input where errors are measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.matching import format_examples, match_paired_images
from ganbound.images.sources import Images, ImageSource, open_source

# JPEG leaves faint noise around edges, so these masks are thresholded at half their range.
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif")
_LOSSY_THRESHOLD = 127
_ASPECT_RATIO_TOLERANCE = 0.02


@dataclass(frozen=True)
class MaskSet:
    """Mask images, matched to inputs."""

    images: ImageSource
    # Input name -> index in `images`.
    index_by_input: dict[str, int]
    # The pattern of their names, if it was inferred.
    note: str = ""

    @classmethod
    def from_images(cls, masks: Images, inputs: ImageSource) -> Self:
        """Match `masks` to `inputs`. A single mask applies to all, unless it is in a directory."""
        images = open_source(masks, "mask", black_background=True, pages=inputs.pages)
        if len(images.names) == 1 and not (images.path and images.path.is_dir()):
            return cls(images, dict.fromkeys(inputs.names, 0))
        index_by_mask = {name: index for index, name in enumerate(images.names)}
        notes: list[str] = []
        matches = match_paired_images(inputs, images, "mask", ("_mask",), notes.append)
        indices = {name: index_by_mask[mask_name] for name, mask_name in matches.items()}
        return cls(images, indices, " ".join(notes))

    def read_mask(self, input_name: str, input_shape: tuple[int, ...]) -> Pixels | None:
        """Return the input's mask at its own resolution: float32 (H, W, 1), 1 inside and 0 outside.

        Return None if the input has no mask or the mask is empty. `input_shape` starts with the
        input's height and width, whose ratio the mask must have.
        """
        if (index := self.index_by_input.get(input_name)) is None:
            return None
        mask_name = self.images.names[index]
        try:
            pixels = self.images.read_image(index)
        except UnreadableImageError as error:
            raise UnreadableImageError(f"the mask is unreadable: {error}") from None
        height, width, channel_count = pixels.shape
        input_height, input_width = input_shape[:2]
        if abs(height * input_width / (width * input_height) - 1) > _ASPECT_RATIO_TOLERANCE:
            raise InputError(
                f"Mask {mask_name} is {width} x {height}, but its input {input_name} is "
                f"{input_width} x {input_height}. Use a mask with the input's aspect ratio."
            )
        is_lossy = mask_name.lower().endswith(_LOSSY_SUFFIXES)
        is_inside = (pixels > _LOSSY_THRESHOLD if is_lossy else pixels != 0).any(2, keepdims=True)
        if is_inside.all() and channel_count > 1 and np.ptp(pixels, (0, 1)).any():
            raise InputError(
                f"Mask {mask_name} has several colors and no black pixels. "
                "Set the pixels outside the region to 0."
            )
        return np.asarray(is_inside, np.float32) if is_inside.any() else None

    def get_warnings(self, has_masked_scores: dict[str, bool]) -> list[str]:
        """Warn of missing or empty masks, given whether each input name has masked scores."""
        notes = [self.note] if self.note else []
        if unmasked := [name for name in has_masked_scores if name not in self.index_by_input]:
            examples = format_examples(unmasked)
            notes.append(
                f"{len(unmasked)} inputs have no mask, and so no masked scores: {examples}"
            )
        elif not any(has_masked_scores.values()):
            notes.append(f"All masks in {self.images.label} are empty.")
        return notes

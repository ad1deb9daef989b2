"""Reads, computes and encodes the viewer's pictures."""

import base64
import io
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ganbound.candidates.translations import Translation
from ganbound.errors import InputError
from ganbound.evaluation.inspection import MeasuredCandidate
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.resizing import resize_pixels
from ganbound.report.viewer import ViewerImage
from ganbound.report.viewer_images import MAX_WINDOW_SIDE

# Only a picture of a far higher resolution than the target's exceeds this, and is scaled down.
_MAX_PICTURE_SIDE = 2 * MAX_WINDOW_SIDE


@dataclass(frozen=True)
class OutputSource:
    """How to get the outputs of one measured candidate."""

    # Changes whenever its outputs may have.
    key: str
    get_measurement: Callable[[], MeasuredCandidate]
    load_translation: Callable[[], Translation]
    # Whether its outputs are read, and not computed.
    is_stored: bool = False


class OutputEncoder:
    """One candidate's pictures. It is loaded only for one that is not among `previous_images`."""

    def __init__(
        self,
        source: OutputSource,
        previous_images: Mapping[str, ViewerImage],
        seconds: float,
        min_count: int,
    ) -> None:
        """A model is run for `seconds` from now, or until it has `min_count` pictures."""
        self._source, self._min_count, self._count = source, min_count, 0
        self.key = source.key
        self._previous = {
            name: image.outputs[source.key]
            for name, image in previous_images.items()
            if source.key in image.outputs
        }
        self._deadline = math.inf if source.is_stored else time.monotonic() + seconds
        self._translation: Translation | None = None
        self._has_failed = False

    def is_available(self, name: str) -> bool:
        has_time = self._count < self._min_count or time.monotonic() < self._deadline
        return name in self._previous or (has_time and not self._has_failed)

    def encode_output(self, image: ViewerImage, read_input: Callable[[], Pixels]) -> str:
        """Return a data URI, or "" if the candidate has no output for `image`."""
        if not self.is_available(image.name):
            return ""
        self._count += 1
        if image.name in self._previous:
            return self._previous[image.name]
        try:
            if self._translation is None:
                self._translation = self._source.load_translation()
            return encode_window(self._translation(image.name, read_input), image)
        except InputError:  # It was in memory, or has changed since it was measured.
            self._has_failed = True
        except UnreadableImageError:
            pass
        return ""


def encode_window(pixels: Pixels, image: ViewerImage) -> str:
    """Return `image.window` of `pixels` (H, W, C; 0..1; any resolution) as a lossless data URI."""
    slices = []
    for start, length, side, own_side in zip(
        image.window[:2], image.window[2:], image.shape, pixels.shape[:2], strict=True
    ):
        first = start * own_side // side
        slices.append(slice(first, max(first + 1, (start + length) * own_side // side)))
    crop = pixels[*slices]
    crop = resize_pixels(crop, *(min(side, _MAX_PICTURE_SIDE) for side in crop.shape[:2]))
    values = crop if crop.shape[2] == 3 else crop.mean(2)
    buffer = io.BytesIO()
    # The least effort that is still a third smaller than PNG. `quality` changes no pixel.
    Image.fromarray((values.clip(0, 1) * 255 + 0.5).astype(np.uint8)).save(
        buffer, "WEBP", lossless=True, method=1, quality=0
    )
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()

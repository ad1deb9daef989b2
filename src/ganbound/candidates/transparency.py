"""Opaque outputs of a model whose loader dropped the alpha channel of its inputs.

Such a model sees and returns black where the sets are transparent, which ganbound reads as white.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ganbound.candidates.input_sample import choose_names
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.resizing import resize_pixels
from ganbound.images.sources import ImageSource, open_source

TRANSPARENCY_NOTE = (
    "Its outputs are black where the inputs are transparent, and transparency is read as white, "
    "so each output gets its input's alpha channel."
)

_SAMPLE_SIZE = 4
# Of the range: the largest mean value that is black.
_MAX_BLACK_LEVEL = 0.1
_MAX_TRANSPARENT_ALPHA = 0.01


def has_transparent_images(inputs: ImageSource) -> bool:
    """Return whether any of a few `inputs` has a transparent area."""
    if not inputs.location or inputs.collect_volumes():
        return False
    read_alpha = _create_alpha_reader(inputs)
    for name in choose_names(inputs.names, _SAMPLE_SIZE):
        with suppress(UnreadableImageError):
            if read_alpha(name).min() <= _MAX_TRANSPARENT_ALPHA:
                return True
    return False


def is_black_where_transparent(inputs: ImageSource, outputs: ImageSource) -> bool:
    """`outputs` are a sample, under the names of their `inputs`."""
    read_alpha, levels = _create_alpha_reader(inputs), []
    for index, name in enumerate(outputs.names):
        with suppress(UnreadableImageError):
            output = outputs.read_image(index)
            alpha = resize_pixels(read_alpha(name), *output.shape[:2])[..., 0]
            if (values := output[alpha <= _MAX_TRANSPARENT_ALPHA]).size:
                levels.append(values.mean() / _get_white_level(output))
    return bool(levels and np.median(levels) <= _MAX_BLACK_LEVEL)


def apply_input_alpha(inputs: ImageSource, outputs: ImageSource) -> ImageSource:
    """Return `outputs`, which have the names of their `inputs`, composited on white."""
    if not inputs.location:
        return outputs
    read_alpha = _create_alpha_reader(inputs)

    def load_pixels(index: int) -> Pixels:
        output = outputs.read_stored_image(index)
        alpha = resize_pixels(read_alpha(outputs.names[index]), *output.shape[:2]).clip(0, 1)
        white = _get_white_level(output)
        # Content in the transparent area keeps its distance from the background, as error.
        pixels = np.where(
            alpha <= _MAX_TRANSPARENT_ALPHA, white - output, alpha * output + (1 - alpha) * white
        )
        return (pixels if output.dtype.kind == "f" else pixels.round()).astype(output.dtype)

    return replace(outputs, load_pixels=load_pixels)


def _create_alpha_reader(inputs: ImageSource) -> Callable[[str], Pixels]:
    """Decoders composite the alpha channel, so it is the difference between two backgrounds."""
    sources = [
        open_source(inputs.location, "input", is_black, inputs.pages) for is_black in (False, True)
    ]
    index_by_name = {name: index for index, name in enumerate(sources[0].names)}

    def read_alpha(name: str) -> Pixels:
        white, black = (s.read_stored_image(index_by_name[name])[..., :1] for s in sources)
        return 1 - (white - black).astype(np.float32) / _get_white_level(white)

    return read_alpha


def _get_white_level(pixels: Pixels) -> int:
    return 1 if pixels.dtype.kind == "f" else int(np.iinfo(pixels.dtype).max)

"""Translating a whole image set in parallel, with bounded memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from ganbound.candidates.translations import OUTPUT_NOT_FINITE, TiledNetwork, Translation
from ganbound.formats.pixels import Pixels
from ganbound.images.batches import batch_by_shape
from ganbound.images.conversion import to_pixels
from ganbound.images.domain import Domain
from ganbound.images.normalization import read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.images.resizing import resize_pixels
from ganbound.training.parallel import LARGE_IMAGE_VALUE_COUNT, map_batches

# Few inputs of this many values fit into memory.
_LARGE_INPUT_VALUE_COUNT = 2**26


class TranslatedImage(NamedTuple):
    # In the reader's source.
    index: int  # type: ignore[assignment]  # Shadows tuple.index.
    name: str
    input: Pixels
    # For a TiledNetwork, this holds the preprocessed input until the batch is translated.
    output: Pixels
    companion: Any
    # The height and width of the input as it was read.
    original_shape: tuple[int, int]


def translate_images[Result](
    translation: Translation,
    source: Domain,
    reader: ImageReader,
    task: str,
    process_batch: Callable[[list[TranslatedImage]], Iterable[Result]],
    read_companion: Callable[[str, Pixels], Any] = lambda *_: None,
    compute_retained_shape: Callable[[int, int], tuple[int, int]] | None = None,
) -> Iterator[Result]:
    """Translate the images of `reader`, and yield the results of `process_batch` in order.

    Args:
        translation: Provides the outputs. `reader` skips an input that has no usable one.
        source: The domain that normalizes the inputs.
        reader: Reads the inputs.
        task: The label for progress updates.
        process_batch: Called on a worker thread with images of one input shape.
        read_companion: Reads data that belongs to an input, such as its mask, from the input's
            name and pixels. It may raise UnreadableImageError to skip the input.
        compute_retained_shape: Maps an input's height and width to those at which it, and a
            larger output, are kept. `translation` still gets the whole input.
    """
    images = reader.source
    network = translation if isinstance(translation, TiledNetwork) else None

    def read_image(index: int) -> TranslatedImage:
        name, pixels = images.names[index], read_normalized_image(source, images, index)
        shape = pixels.shape[0], pixels.shape[1]
        retained_shape = compute_retained_shape(*shape) if compute_retained_shape else shape
        companion = read_companion(name, pixels)
        if network:
            working = to_pixels(network.preprocess_inputs(pixels[None])[0])
            pixels = resize_pixels(pixels, *retained_shape)
            return TranslatedImage(index, name, pixels, working, companion, shape)
        if retained_shape == shape:
            output = translation(name, lambda: pixels)
            return TranslatedImage(index, name, pixels, output, companion, shape)
        # The whole input is released before the output is read. A model reads it again.
        pixels = resize_pixels(pixels, *retained_shape)
        output = translation(name, partial(read_normalized_image, source, images, index))
        if output[..., 0].size > pixels[..., 0].size:
            output = resize_pixels(output, *retained_shape)
        return TranslatedImage(index, name, pixels, output, companion, shape)

    def translate_batch(batch: list[TranslatedImage]) -> list[Result | int]:
        """Return the results, followed by the index of each input with a non-finite output."""
        if not network:
            return [*process_batch(batch)]
        outputs = network.translate_pixels([image.output for image in batch])
        pairs = [*zip(batch, outputs, strict=True)]
        translated = [image._replace(output=x) for image, x in pairs if x is not None]
        failed_indices = [image.index for image, x in pairs if x is None]
        return [*(process_batch(translated) if translated else ()), *failed_indices]

    batches = batch_by_shape(
        (image for _, image in reader.map_images(task, read_image)),
        lambda image: image.original_shape,
        lambda image: max(image.input.size, image.output.size),
    )
    for result in map_batches(translate_batch, batches, _is_large):
        if isinstance(result, int):
            reader.skip_image(result, OUTPUT_NOT_FINITE)
        else:
            yield result


def _is_large(image: TranslatedImage) -> bool:
    return (
        image.output.size >= LARGE_IMAGE_VALUE_COUNT
        or math.prod(image.original_shape) * image.input.shape[2] >= _LARGE_INPUT_VALUE_COUNT
    )

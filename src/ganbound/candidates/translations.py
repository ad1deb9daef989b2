"""Providers of the output for a whole input image: stored files, networks and functions."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ganbound.candidates.network import BatchMapping, map_images
from ganbound.errors import CandidateError
from ganbound.formats.pixels import NonFiniteImageError, Pixels, UnreadableImageError
from ganbound.images.channels import convert_color_to_error, convert_pixel_channels
from ganbound.images.conversion import to_pixels, to_tensor
from ganbound.images.domain import Domain
from ganbound.images.normalization import is_out_of_range, read_normalized_image
from ganbound.images.resizing import resize_batch, resize_pixels
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import ImageSource

# Reasons for skipping an input.
NO_OUTPUT = "it has no output"
_NOT_FINITE_TEMPLATE = "its {} is not finite"
OUTPUT_NOT_FINITE = _NOT_FINITE_TEMPLATE.format("output")


class Translation(Protocol):
    def __call__(self, name: str, read_input: Callable[[], Pixels]) -> Pixels:
        """Return the output (H, W, C) for input `name`, in 0..1 and the target's channels.

        The output may have any resolution. `read_input` returns the normalized input, and is
        called only if required. Raises UnreadableImageError if there is no usable output.
        """


class StoredOutputs:
    """Existing images, named after their inputs. `description` names them in skip reasons."""

    def __init__(self, outputs: ImageSource, target: Domain, description: str = "output") -> None:
        # The inputs whose outputs are known to show another input.
        self.mispaired_names: frozenset[str] = frozenset()
        self.index_by_name = {name: index for index, name in enumerate(outputs.names)}
        self._description = description
        read_output = partial(read_normalized_image, target, outputs, is_output=True)
        # A user's Dataset need not be thread-safe.
        self._read_output = read_output if outputs.path else _synchronize_calls(read_output)

    def __call__(self, name: str, read_input: Callable[[], Pixels]) -> Pixels:
        if name not in self.index_by_name:
            raise UnreadableImageError(NO_OUTPUT)
        try:
            return self._read_output(self.index_by_name[name])
        except NonFiniteImageError:
            raise UnreadableImageError(_NOT_FINITE_TEMPLATE.format(self._description)) from None
        except UnreadableImageError as error:
            raise UnreadableImageError(f"its {self._description} is unreadable: {error}") from None


@dataclass(frozen=True)
class TiledNetwork:
    """A translator that ganbound trained. Large images are translated in tiles."""

    mapping: BatchMapping
    settings: ImageSettings
    # The source and target that it was trained on, whose ranges may differ from `domains`.
    training_domains: tuple[Domain, Domain]
    # The source and target of the images that it receives and returns.
    domains: tuple[Domain, Domain]

    def __call__(self, name: str, read_input: Callable[[], Pixels]) -> Pixels:
        working = self.preprocess_inputs(read_input()[None])
        return _to_finite_pixels(self.translate_batch(working)[0])

    def preprocess_inputs(self, images: Pixels) -> Tensor:
        """Convert normalized `images` (N, H, W, C) to the network's range and resolution."""
        converted = self.domains[0].convert_to_domain(images, self.training_domains[0])
        working_shape = self.settings.get_working_shape(*images.shape[1:3])
        return resize_batch(to_tensor(converted), *working_shape)

    def translate_batch(self, working: Tensor) -> Tensor:
        """Translate preprocessed inputs (N, C, H, W) to the range of the target in `domains`."""
        outputs = to_pixels(map_images(self.mapping, working, self.settings.size))
        return to_tensor(self.training_domains[1].convert_to_domain(outputs, self.domains[1]))

    def translate_pixels(self, working: Sequence[Pixels]) -> list[Pixels | None]:
        """Translate preprocessed inputs (H, W, C) as one batch. A non-finite output is None."""
        outputs = self.translate_batch(to_tensor(np.stack(working)))
        finite_flags = outputs.sum((1, 2, 3)).isfinite().tolist()
        return [
            output if is_finite else None
            for output, is_finite in zip(to_pixels(outputs), finite_flags, strict=True)
        ]


@dataclass(frozen=True)
class ModelInputSpec:
    """A model's input requirements. The defaults accept any image unchanged."""

    channels: int | None = None
    # A fixed (height, width).
    shape: tuple[int, int] | None = None
    # Without `shape`, an image whose short side exceeds this is scaled down to it.
    max_short_side: int | None = None
    # Both sides are scaled to multiples of this.
    stride: int = 1
    # Without `channels`: the count in the source files, tried before the image's own. It is 3 for
    # grayscale that is stored as RGB.
    stored_channels: int | None = None
    # Whether the model is known to work from 0 to 1.
    has_unit_range: bool = False

    def compute_input_shape(self, height: int, width: int) -> tuple[int, int]:
        """Return the shape that an image of `height` by `width` is resized to."""
        scale = min(1, (self.max_short_side or np.inf) / min(height, width))
        sides = self.shape or (height * scale, width * scale)
        height, width = (max(1, round(side / self.stride)) * self.stride for side in sides)
        return height, width

    def prepare_image(self, image: Pixels, channel_count: int) -> Pixels:
        """Convert `image` (H, W, C), in 0..1, to `channel_count` channels and the input shape."""
        converted = convert_pixel_channels(image, channel_count)
        return resize_pixels(converted, *self.compute_input_shape(*image.shape[:2]))


@dataclass(frozen=True)
class WholeImageModel:
    """An external model. It receives one image at a time, so that it can use all cores."""

    # Maps (1, C, H, W) to a batch of one image, channels first.
    model: Callable[[Tensor], Any]
    input_spec: ModelInputSpec
    target: Domain
    # Whether the model's values are in -1..1 instead of 0..1.
    is_signed: bool = False
    # For a gray target. If false, an RGB output becomes its luma, as it should in a written file.
    counts_color_as_error: bool = True
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, name: str, read_input: Callable[[], Pixels]) -> Pixels:
        raw_output = self.compute_raw_output(read_input())
        output = (raw_output + 1) / 2 if self.is_signed else raw_output
        if is_out_of_range(output):
            raise UnreadableImageError(
                f"the model's values range from {raw_output.min():.3g} to {raw_output.max():.3g}; "
                "expected 0 to 1, or -1 to 1 with value_range='signed'"
            )
        if self.counts_color_as_error and (output.shape[2], self.target.channels) == (3, 1):
            return convert_color_to_error(output.clip(0, 1))
        return convert_pixel_channels(output.clip(0, 1), self.target.channels)

    def compute_raw_output(self, image: Pixels) -> Pixels:
        """Run the model on `image` (H, W, C), in 0..1. The output is in the model's own range."""
        own_count = image.shape[2]
        if self.input_spec.channels or own_count > 1:
            return self._run_model(image, self.input_spec.channels or own_count)
        stored_count = self.input_spec.stored_channels or own_count
        try:
            return self._run_model(image, stored_count)
        except UnreadableImageError as error:
            # Its own loader may convert the RGB files to grayscale.
            if stored_count > own_count and error.__cause__:
                with suppress(UnreadableImageError):
                    return self._run_model(image, own_count)
            raise

    def _run_model(self, image: Pixels, channel_count: int) -> Pixels:
        resized = to_tensor(self.input_spec.prepare_image(image, channel_count)).clamp(0, 1)
        batch = (resized * 2 - 1 if self.is_signed else resized)[None].contiguous()
        try:
            with self._lock, torch.no_grad():
                outputs = torch.as_tensor(self.model(batch)).to("cpu", torch.float32, copy=True)
        except Exception as error:  # A user's model can raise anything.
            raise UnreadableImageError(f"the model raised {error!r}") from error
        if outputs.ndim != 4 or len(outputs) != 1 or not outputs.numel():
            raise CandidateError(
                f"The model returned shape {tuple(outputs.shape)} for a batch of shape "
                f"{tuple(batch.shape)}. It must return a batch of images, channels first."
            )
        return _to_finite_pixels(outputs[0].detach())


def wrap_model(function: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """Make an nn.Module run on its own device and dtype, in evaluation mode.

    The training flags are restored after each call. Other callables are returned unchanged.
    """
    if not isinstance(function, nn.Module):
        return function

    def evaluate_module(batch: Tensor) -> Any:
        training_flags = {module: module.training for module in function.modules()}
        parameter = next(function.parameters(), batch)
        try:
            return function.eval()(batch.to(parameter))
        finally:
            for module, is_training in training_flags.items():
                module.training = is_training

    return evaluate_module


def _synchronize_calls(function: Callable[[int], Pixels]) -> Callable[[int], Pixels]:
    lock = threading.Lock()

    def call_with_lock(index: int) -> Pixels:
        with lock:
            return function(index)

    return call_with_lock


def _to_finite_pixels(output: Tensor) -> Pixels:
    if not output.sum().isfinite():
        raise UnreadableImageError(OUTPUT_NOT_FINITE)
    return to_pixels(output)

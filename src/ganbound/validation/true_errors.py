"""The error of outputs against their true outputs. All values are in 0..1."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ganbound.candidates.translations import TiledNetwork, Translation
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.conversion import to_tensor
from ganbound.images.resizing import resize_batch, resize_pixels
from ganbound.metrics.distances import Loss, compute_image_distances, compute_mask_weights
from ganbound.metrics.image_quality import compute_psnr, compute_ssim

# The fields of `CandidateResult` that are the means of the columns of `compute_true_metrics`.
METRIC_FIELDS = "true_error", "psnr", "ssim"


class ImagePair(NamedTuple):
    """An input and its true output, each (H, W, C)."""

    name: str
    input: Pixels
    truth: Pixels

    def get_input(self) -> Pixels:
        return self.input

    def get_shapes(self) -> tuple[tuple[int, ...], ...]:
        return self.input.shape, self.truth.shape

    def count_values(self) -> int:
        return max(self.input.size, self.truth.size)


def compute_true_errors(outputs: Tensor, true_outputs: Tensor, loss: Loss) -> Tensor:
    """Return the errors (N,) of `outputs` (N, C, H, W), resized as by `translate` to match."""
    return compute_image_distances(_resize_outputs(outputs, true_outputs), true_outputs, loss)


def compute_true_metrics(
    outputs: Tensor, true_outputs: Tensor, loss: Loss, includes_ssim: bool = True
) -> Tensor:
    """Return (N, 3): `compute_true_errors`, PSNR, and SSIM or NaN."""
    resized = _resize_outputs(outputs, true_outputs)
    errors = compute_image_distances(resized, true_outputs, loss)
    ssim = compute_ssim(resized, true_outputs) if includes_ssim else errors * torch.nan
    return torch.stack([errors, compute_psnr(resized, true_outputs), ssim], 1)


def compute_true_error(output: Pixels, truth: Pixels, loss: Loss) -> float:
    """`compute_true_errors` for one image (H, W, C)."""
    return float(compute_true_errors(to_tensor(output)[None], to_tensor(truth)[None], loss))


def compute_masked_true_error(mask: Pixels, output: Pixels, truth: Pixels, loss: Loss) -> float:
    """Return the mean error within `mask` (H, W, 1), at the resolution of `truth`."""
    masks, outputs, true_outputs = (
        to_tensor(resize_pixels(image, *truth.shape[:2]))[None] for image in (mask, output, truth)
    )
    weights = compute_mask_weights(masks, loss)
    weighted = outputs.clamp(0, 1) * weights, true_outputs * weights
    return float(compute_image_distances(*weighted, loss))


def measure_translations(
    pairs: Sequence[ImagePair],
    translations: Mapping[str, Translation],
    loss: Loss,
    ssim_names: Collection[str] = (),
) -> Tensor:
    """Return `compute_true_metrics` (translations, pairs, 3), with NaN where there is no output.

    All `pairs` must have the same shapes. Only the translations `ssim_names` get an SSIM.
    """
    true_outputs = to_tensor(np.stack([pair.truth for pair in pairs]))
    metrics = torch.full((len(translations), len(pairs), len(METRIC_FIELDS)), torch.nan)
    # The checkpoints of one run have the same preprocessed inputs.
    input_cache: dict[Hashable, Tensor] = {}
    for row, (name, translation) in enumerate(translations.items()):
        measure = partial(compute_true_metrics, loss=loss, includes_ssim=name in ssim_names)
        if isinstance(translation, TiledNetwork):
            key = translation.settings.size, translation.settings.fit, translation.training_domains
            if key not in input_cache:
                inputs = np.stack([pair.input for pair in pairs])
                input_cache[key] = translation.preprocess_inputs(inputs)
            metrics[row] = measure(translation.translate_batch(input_cache[key]), true_outputs)
            continue
        for column, pair in enumerate(pairs):
            with suppress(UnreadableImageError):
                output = to_tensor(translation(pair.name, pair.get_input))
                metrics[row, column] = measure(output[None], true_outputs[column, None])[0]
    return metrics


def _resize_outputs(outputs: Tensor, true_outputs: Tensor) -> Tensor:
    return resize_batch(outputs, *true_outputs.shape[2:]).clamp(0, 1)

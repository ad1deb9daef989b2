"""From the `encoder` setting to an encoder."""

from typing import NamedTuple

import torch

from ganbound.errors import InputError, is_out_of_memory
from ganbound.estimate.encoders import GRID_SIZE, Encoder, PixelEncoder, PretrainedEncoder
from ganbound.nets.model_hub import WEIGHTS_FILE, ModelUnavailableError, fetch_model
from ganbound.nets.pretrained import load_vision_model
from ganbound.progress import Progress
from ganbound.schemas.run_settings import PIXEL_ENCODER
from ganbound.storage.files import compute_file_digest

DEFAULT_ENCODER = "dinov2-small"


class LoadedEncoder(NamedTuple):
    name: str
    encoder: Encoder
    # The SHA-256 of its weights file; empty for pixels.
    fingerprint: str


def load_encoder(name: str | None, device: torch.device, progress: Progress) -> LoadedEncoder:
    """Only the default, `name=None`, falls back to pixels. A run stores the name that it got."""
    if name == PIXEL_ENCODER:
        return LoadedEncoder(name, PixelEncoder(), "")
    try:
        return _load_pretrained_encoder(name or DEFAULT_ENCODER, device, progress)
    except ModelUnavailableError as error:
        if name is None:
            progress.say(f"{error} Continuing with --encoder pixels, which ranks less accurately.")
            return load_encoder(PIXEL_ENCODER, device, progress)
        raise InputError(
            f"Cannot load encoder={name!r}: {error} Check the name and the network, or start a "
            "new run with --encoder pixels."
        ) from None


def _load_pretrained_encoder(name: str, device: torch.device, progress: Progress) -> LoadedEncoder:
    directory = fetch_model(name, lambda model: progress.say(f"Downloading {model}, once."))
    model = load_vision_model(directory)
    if not (directory / WEIGHTS_FILE).is_file():
        raise InputError(f"encoder={name!r} has no {WEIGHTS_FILE}. Save its weights as one file.")
    encoder = PretrainedEncoder(model, device)
    try:
        token_count = encoder.extract_tokens(torch.zeros(1, 3, encoder.size, encoder.size)).shape[1]
    except (RuntimeError, ValueError, TypeError, AttributeError) as error:
        if is_out_of_memory(error):
            raise
        token_count = 0
    if token_count != GRID_SIZE**2:
        raise InputError(
            f"encoder={name!r} gives no grid of features for an image of {encoder.size} px. Use a "
            "plain vision transformer, such as DINOv2 or ViT, or a ResNet."
        )
    return LoadedEncoder(name, encoder, compute_file_digest(directory / WEIGHTS_FILE))

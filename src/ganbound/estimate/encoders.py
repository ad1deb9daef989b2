"""Image encoders: a grid of tokens and one embedding per image."""

import copy
import hashlib
import inspect
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import batched
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.estimate.sampling import convert_channels, make_thumbnail
from ganbound.metrics.grid_features import compute_edge_strengths
from ganbound.metrics.pixel_features import extract_pixel_features
from ganbound.nets.pretrained import normalize_images

# Tokens along each side of an image.
GRID_SIZE = 9

_BATCH_SIZE = 8
# Covers the images that an estimator is fitted to, and those that candidates are compared on.
_MAX_CACHED_IMAGES = 384
_MIN_CONTRAST, _TYPICAL_CONTRAST = 0.02, 0.2


class Features(NamedTuple):
    # (N, GRID_SIZE², D).
    tokens: Tensor
    # (N, E).
    embeddings: Tensor


class Encoder(Protocol):
    """Takes thumbnails (N, C, size, size) in 0..1, and returns features on the CPU."""

    size: int
    is_pretrained: bool

    def extract_features(self, thumbnails: Tensor) -> Features: ...

    def extract_tokens(self, thumbnails: Tensor) -> Tensor:
        """Return `extract_features(thumbnails).tokens`, at a lower cost."""

    def extract_dense_tokens(self, images: Sequence[Tensor], grid_size: int) -> Tensor:
        """Return tokens (N, grid_size², D) that describe content, for `images` of any size."""


class PretrainedEncoder:
    """Wraps a transformers vision model. Tokens come from its middle layer."""

    is_pretrained = True

    def __init__(self, model: Any, device: torch.device) -> None:
        self.size: int = GRID_SIZE * getattr(model.config, "patch_size", 16)
        self._model, self._device = model.to(device), device
        # Batches are encoded in several threads, which a GPU's driver need not allow.
        self._lock: AbstractContextManager[object] = (
            nullcontext() if device.type == "cpu" else threading.Lock()
        )
        self._truncated_model = _truncate_model(model)
        # By a digest of the thumbnail. An input is encoded for fitting, ranking and scoring.
        self._cached_tokens: dict[bytes, Tensor] = {}
        self._options = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
            self._options["interpolate_pos_encoding"] = True

    def extract_features(self, thumbnails: Tensor) -> Features:
        tokens, embeddings = [], []
        for batch in thumbnails.split(_BATCH_SIZE):
            output = self._run_model(self._model, batch)
            last = output.last_hidden_state
            tokens.append(_to_tokens(output.hidden_states[(len(output.hidden_states) - 1) // 2]))
            embeddings.append((last.mean((2, 3)) if last.ndim == 4 else last[:, 0]).cpu())
        return Features(torch.cat(tokens), torch.cat(embeddings))

    def extract_tokens(self, thumbnails: Tensor) -> Tensor:
        keys = [hashlib.sha256(image.contiguous().numpy()).digest() for image in thumbnails]
        tokens = {key: self._cached_tokens[key] for key in keys if key in self._cached_tokens}
        missing_rows = [row for row, key in enumerate(keys) if key not in tokens]
        for rows in map(list, batched(missing_rows, _BATCH_SIZE)):
            for row, image_tokens in zip(rows, self._encode_batch(thumbnails[rows]), strict=True):
                tokens[keys[row]] = image_tokens
                if len(self._cached_tokens) < _MAX_CACHED_IMAGES:
                    self._cached_tokens[keys[row]] = image_tokens
        return torch.stack([tokens[key] for key in keys])

    def extract_dense_tokens(self, images: Sequence[Tensor], grid_size: int) -> Tensor:
        thumbnails = _make_thumbnails(images, self.size // GRID_SIZE * grid_size)
        states = self._run_model(self._model, thumbnails).hidden_states
        layers = ((len(states) - 1) * quarters // 4 for quarters in (2, 3, 4))
        return torch.cat([_to_tokens(states[layer], grid_size) for layer in layers], 2)

    def _encode_batch(self, thumbnails: Tensor) -> Tensor:
        if self._truncated_model is None:
            return self.extract_features(thumbnails).tokens
        return _to_tokens(self._run_model(self._truncated_model, thumbnails).hidden_states[-1])

    @torch.no_grad()
    def _run_model(self, model: nn.Module, thumbnails: Tensor) -> Any:
        images = normalize_images(convert_channels(thumbnails, 3))
        with self._lock:
            return model(images.to(self._device), **self._options)


class PixelEncoder:
    """Needs no download. A token holds its cell's tones, colour and edge strengths."""

    size = 16 * GRID_SIZE
    is_pretrained = False

    def extract_features(self, thumbnails: Tensor) -> Features:
        embeddings = extract_pixel_features(convert_channels(thumbnails, 3))
        return Features(self.extract_tokens(thumbnails), embeddings)

    def extract_dense_tokens(self, images: Sequence[Tensor], grid_size: int) -> Tensor:
        thumbnails = _make_thumbnails(images, self.size // GRID_SIZE * grid_size)
        # An image's mean colour and its contrast say little about a cell's content.
        centered = thumbnails - thumbnails.mean((2, 3), keepdim=True)
        contrasts = centered.std((1, 2, 3), keepdim=True) + _MIN_CONTRAST
        return self.extract_tokens(centered * _TYPICAL_CONTRAST / contrasts)

    def extract_tokens(self, thumbnails: Tensor) -> Tensor:
        images = convert_channels(thumbnails, 3).contiguous()
        grid_size = images.shape[2] * GRID_SIZE // self.size
        levels = [images, *(functional.avg_pool2d(images, factor) for factor in (2, 4))]
        edges = torch.cat([compute_edge_strengths(level, grid_size) for level in levels], 1)
        half_cells = functional.avg_pool2d(levels[-1], 2)
        grey = half_cells.mean(1, keepdim=True)
        tones = functional.unfold(functional.pad(grey, [1] * 4, "replicate"), 4, stride=2)
        colours = functional.avg_pool2d(half_cells - grey, 2)
        return torch.cat([tones, colours.flatten(2), (edges + 1 / 255).log().flatten(2)], 1).mT


def _truncate_model(model: Any) -> nn.Module | None:
    """Return the first half of a vision transformer, or None for another architecture."""
    layer_count = getattr(model.config, "num_hidden_layers", 0)
    shared_weights = {id(weight): weight for weight in model.parameters()}
    truncated = copy.deepcopy(model, shared_weights)
    for module in truncated.modules():
        if isinstance(module, nn.ModuleList) and len(module) == layer_count > 1:
            del module[layer_count // 2 :]
            return truncated
    return None


def _make_thumbnails(images: Sequence[Tensor], size: int) -> Tensor:
    return torch.stack([make_thumbnail(image, size) for image in images])


def _to_tokens(state: Tensor, grid_size: int = GRID_SIZE) -> Tensor:
    if state.ndim == 4:
        tokens = functional.adaptive_avg_pool2d(state.cpu(), grid_size).flatten(2).mT
    else:
        tokens = state[:, -(grid_size**2) :].cpu()  # Class and register tokens come first.
    return functional.layer_norm(tokens, tokens.shape[-1:])

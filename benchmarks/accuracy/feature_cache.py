"""Encoder features on disk, so that a change to the estimator can be measured in minutes."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from torch import Tensor

from ganbound.estimate.encoders import Features, PretrainedEncoder
from ganbound.evaluation import encoder_loading
from ganbound.storage.tensors import load_tensors, save_tensors

FEATURES_DIRECTORY = "features"


def load_or_compute(
    directory: Path, tag: str, images: Tensor, compute: Callable[[Tensor], tuple[Tensor, ...]]
) -> list[Tensor]:
    """Return `compute(images)`, which is cached under `tag` and a digest of the pixels."""
    key = hashlib.sha256(images.contiguous().numpy()).hexdigest()[:32]
    if not (path := directory / f"{tag}-{key}.safetensors").exists():
        save_tensors(path, {str(index): x for index, x in enumerate(compute(images))})
    return [tensor for _, tensor in sorted(load_tensors(path)[0].items())]


@contextmanager
def cache_features(work_directory: Path) -> Iterator[None]:
    """Make the pretrained encoder use the cache. Its keys do not distinguish encoders."""
    directory = work_directory / FEATURES_DIRECTORY

    class CachedEncoder(PretrainedEncoder):
        def extract_features(self, thumbnails: Tensor) -> Features:
            compute = super().extract_features
            return Features(*load_or_compute(directory, "features", thumbnails, compute))

        def extract_tokens(self, thumbnails: Tensor) -> Tensor:
            compute = super().extract_tokens
            return load_or_compute(directory, "tokens", thumbnails, lambda x: (compute(x),))[0]

    with mock.patch.object(encoder_loading, "PretrainedEncoder", CachedEncoder):
        yield

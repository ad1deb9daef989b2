"""Reads the state dicts in a checkpoint file, without running any code in it."""

import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ganbound.candidates.legacy_weights import has_legacy_header, read_legacy_weights
from ganbound.candidates.limits import check_model_size
from ganbound.errors import CandidateError
from ganbound.images.name_patterns import get_numeric_sort_key
from ganbound.tensor_dicts import Tensors

TORCH_SUFFIXES = (".ckpt", ".pt", ".pth", ".pth.tar", ".safetensors")
KERAS_SUFFIXES = (".h5", ".hdf5", ".keras")
TORCH_ALTERNATIVES = (
    'In Python, pass the module itself: ganbound.audit(SOURCE, TARGET, model, out="RUN"). Or '
    'export it with torch.onnx.export(model, (example,), "model.onnx"), or pass a directory of '
    "its outputs."
)

_KERAS_ALTERNATIVES = (
    'Export it with model.export("model.onnx", format="onnx") in Keras 3, or with tf2onnx, and '
    "pass that file. Or pass a directory of its outputs."
)
_MIN_TORCH_VERSION = "2.11"
_MAX_NESTING_DEPTH = 4
_MAX_DICTIONARY_COUNT = 10_000


class _PlaceholderType(type):
    def __call__(cls, *_: Any) -> Any:
        return object.__new__(_Placeholder)


class _Placeholder(metaclass=_PlaceholderType):
    """Replaces each class and function that a file names, such as that of its hyperparameters."""

    def __new__(cls, *_: Any) -> Any:
        # PyTorch sets items only on plain dictionaries, and the class may be a subclass of one.
        return OrderedDict()

    def __setstate__(self, state: Any) -> None:
        pass


def read_state_dicts(path: Path) -> dict[str, Tensors]:
    """Return the tensors of each dictionary in the file, by its keys joined with "/".

    Raises:
        CandidateError: The file is unusable.
    """
    check_model_size(path)
    if path.name.lower().endswith(KERAS_SUFFIXES):
        raise CandidateError(f"{path} is a Keras model, which cannot be run. {_KERAS_ALTERNATIVES}")
    # An installation enforces this version, but running from PYTHONPATH does not.
    if torch.__version__ < _MIN_TORCH_VERSION:
        raise CandidateError(
            f"PyTorch {torch.__version__} can run code from {path} (CVE-2026-24747). "
            f"Upgrade it to {_MIN_TORCH_VERSION} or later."
        )
    try:
        state_dicts = dict(_iterate_state_dicts(_load_content(path), (), set()))
    except OSError as error:
        raise CandidateError(f"Cannot read {path}: {error.strerror or error}.") from None
    except MemoryError:
        raise
    except Exception:  # A corrupt pickle can raise anything.
        state_dicts = {}
    if not state_dicts:
        raise CandidateError(
            f"{path} is corrupt, or has no state_dict(). Code in a file is never run, so a "
            f"pickled or TorchScript model cannot be loaded. {TORCH_ALTERNATIVES}"
        )
    return state_dicts


def _load_content(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        # The format does not keep the order of the layers.
        weights = load_file(path)
        return {key: weights[key] for key in sorted(weights, key=get_numeric_sort_key)}
    if has_legacy_header(path):
        return read_legacy_weights(path)
    is_archive = zipfile.is_zipfile(path)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_archive else []
    with (
        warnings.catch_warnings(action="ignore"),
        torch.serialization.safe_globals([(_Placeholder, name) for name in names]),
    ):
        return torch.load(path, map_location="cpu", weights_only=True)


def _iterate_state_dicts(
    content: Any, keys: tuple[str, ...], visited_ids: set[int]
) -> Iterator[tuple[str, Tensors]]:
    # A pickle can refer to one dictionary many times.
    is_new = id(content) not in visited_ids and len(visited_ids) < _MAX_DICTIONARY_COUNT
    if not (isinstance(content, Mapping) and is_new and len(keys) <= _MAX_NESTING_DEPTH):
        return
    visited_ids.add(id(content))
    named = {key: value for key, value in content.items() if isinstance(key, str)}
    if tensors := {k: v.detach() for k, v in named.items() if isinstance(v, torch.Tensor)}:
        yield "/".join(keys), tensors
    for key, value in named.items():
        yield from _iterate_state_dicts(value, (*keys, key), visited_ids)

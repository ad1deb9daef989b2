"""Named tensors with JSON metadata in one safetensors file. Nothing is ever unpickled."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ganbound.errors import InputError
from ganbound.storage.files import write_atomic
from ganbound.tensor_dicts import Tensors

# Part of the stored format.
_METADATA_KEY = "notes"


def serialize_tensors(tensors: Mapping[str, Tensor], metadata: Any = None) -> bytes:
    """Return the content of a safetensors file. `metadata` must be JSON-serializable."""
    # Copy, because safetensors rejects tensors that share memory, such as tied weights.
    cpu_tensors = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(cpu_tensors, {_METADATA_KEY: json.dumps(metadata)})


def deserialize_tensors(content: bytes) -> tuple[Tensors, Any]:
    """Invert `serialize_tensors`."""
    # safetensors reads the metadata of files only. Its JSON header follows an 8-byte length.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return safetensors.torch.load(content), json.loads(header["__metadata__"][_METADATA_KEY])


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Any = None) -> None:
    write_atomic(path, serialize_tensors(tensors, metadata))


def load_tensors(path: Path) -> tuple[Tensors, Any]:
    """Return the tensors, on the CPU, and the metadata that `save_tensors` wrote."""
    with _open_safetensors(path) as file:
        # Copy, because Windows cannot replace a file that is still memory-mapped.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return tensors, json.loads(file.metadata()[_METADATA_KEY])


def load_metadata(path: Path) -> Any:
    """Return the metadata that `save_tensors` wrote, without reading any tensor."""
    with _open_safetensors(path) as file:
        return json.loads(file.metadata()[_METADATA_KEY])


@contextmanager
def _open_safetensors(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Restore it from a backup, or train with a new --out."
        ) from None

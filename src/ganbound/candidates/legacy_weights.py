"""State dicts in the format of PyTorch before 1.6, in which older generators were published.

PyTorch 2.16 refuses this format with `weights_only=True`, and would run a file's code without it.
A file is five pickles (magic number, protocol version, system information, the state dict and the
storage keys), followed by each storage's element count and bytes.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch

_HEADER = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
_STORAGE_DTYPES = {
    "BFloat16Storage": torch.bfloat16,
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
}


class _TensorLayout(NamedTuple):
    storage_key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _RestrictedUnpickler(pickle.Unpickler):
    """Imports nothing. A tensor loads as a `_TensorLayout`."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="utf-8")
        self.storage_dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _TensorLayout(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _STORAGE_DTYPES:
                return _STORAGE_DTYPES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed in a state dict.")

    def persistent_load(self, persistent_id: Any) -> str:
        _, dtype, key, _, _, view = persistent_id
        if view is not None:
            raise pickle.UnpicklingError(f"Storage {key} has a view, which is not supported.")
        self.storage_dtypes[key] = dtype
        return key


def has_legacy_header(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER


def read_legacy_weights(path: Path) -> dict[Any, Any]:
    """Load the tensors of nested dictionaries. A corrupt file can raise any exception."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        for _ in range(3):
            _RestrictedUnpickler(file).load()
        unpickler = _RestrictedUnpickler(file)
        layouts, storages = unpickler.load(), {}
        for key in _RestrictedUnpickler(file).load():
            dtype = unpickler.storage_dtypes[key]
            byte_count = int.from_bytes(file.read(8), "little") * dtype.itemsize
            if byte_count > file_size - file.tell():
                raise EOFError(f"The {byte_count} bytes of storage {key} exceed the file.")
            storages[key] = torch.frombuffer(bytearray(file.read(byte_count)), dtype=dtype)
    converted: dict[int, dict[Any, Any]] = {}

    def convert_dictionary(content: dict[Any, Any]) -> dict[Any, Any]:
        # A pickle can refer to one dictionary many times.
        if id(content) not in converted:
            result = converted[id(content)] = {}
            for name, value in content.items():
                if isinstance(value, _TensorLayout):
                    key, offset, shape, strides = value
                    # as_strided rejects a layout that exceeds its storage.
                    result[name] = storages[key].as_strided(shape, strides, offset)
                elif isinstance(value, dict):
                    result[name] = convert_dictionary(value)
        return converted[id(content)]

    return convert_dictionary(layouts)

"""Flat dictionaries of tensors, in which a key such as `a/b` stands for nesting."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_origin, get_type_hints

from torch import Tensor

type Tensors = dict[str, Tensor]


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """Rename each tensor to `prefix/name`."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def extract_prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """Invert `add_prefix`: return the tensors under `prefix/`, with the prefix removed."""
    key_prefix = f"{prefix}/"
    return {
        name.removeprefix(key_prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(key_prefix)
    }


def get_tensor_fields(instance: Any) -> Tensors:
    """Return the tensor-valued fields of a dataclass `instance`, by name."""
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    return {name: value for name, value in values.items() if isinstance(value, Tensor)}


def flatten_record(record: Any, prefix: str) -> Tensors:
    """`record` is a tensor, a mapping of tensors, or a dataclass of such records."""
    if isinstance(record, Mapping):
        return add_prefix(prefix, record)
    if not is_dataclass(record):
        return {prefix: record}
    tensors: Tensors = {}
    for field in fields(record):
        tensors |= flatten_record(getattr(record, field.name), f"{prefix}/{field.name}")
    return tensors


def restore_record(record_type: Any, tensors: Mapping[str, Tensor], prefix: str) -> Any:
    """A field that has a default factory may be missing from `tensors`."""
    if get_origin(record_type) is Mapping:
        return extract_prefixed(prefix, tensors)
    if not is_dataclass(record_type):
        return tensors[prefix]
    types = get_type_hints(record_type)
    values = {
        field.name: restore_record(types[field.name], tensors, key)
        for field in fields(record_type)
        if (key := f"{prefix}/{field.name}") in tensors or field.default_factory is MISSING
    }
    return record_type(**values)  # type: ignore[operator]

"""Exceptions for invalid user input, and helpers that raise or classify errors."""

from importlib import import_module
from typing import Any

_OUT_OF_MEMORY_MESSAGES = "out of memory", "allocate memory", "not enough memory"


class InputError(ValueError):
    """Invalid input. The message names the cause and the remedy."""


class CandidateError(InputError):
    """One candidate is unusable. An audit reports it and continues with the others."""


def import_extra(module_name: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or raise an `InputError` that gives the install command.

    Args:
        module_name: The module to import.
        extra: The ganbound extra that installs it.
        purpose: The subject of the error message, such as "Reading scan.nii".
    """
    try:
        return import_module(module_name)
    except ImportError:
        raise InputError(
            f"{purpose} requires the {extra!r} extra. "
            f'In a clone of ganbound, run: pip install ".[{extra}]"'
        ) from None


def is_out_of_memory(error: BaseException) -> bool:
    # PyTorch has no exception class for this that covers every device.
    return isinstance(error, MemoryError) or any(
        message in str(error) for message in _OUT_OF_MEMORY_MESSAGES
    )

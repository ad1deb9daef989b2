"""Device selection."""

import torch

from ganbound.errors import InputError


def resolve_device(name: str) -> torch.device:
    """Return the device called `name`. "auto" prefers CUDA, then MPS, then the CPU.

    Raises:
        InputError: The device is not available.
    """
    gpu_names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available_names = ["cuda", *gpu_names] if gpu_names else []
    if torch.backends.mps.is_available():
        available_names.append("mps")
    available_names.append("cpu")
    if name == "auto":
        name = available_names[0]
    if name not in available_names:
        raise InputError(
            f"device={name!r} is not available. Use one of: auto, {', '.join(available_names)}."
        )
    return torch.device(name)


def assign_worker_devices(worker_count: int, device: torch.device) -> list[torch.device]:
    """Return one device per worker: all GPUs round-robin if `device` is "cuda" without an index."""
    if device.type != "cuda" or device.index is not None:
        return [device] * worker_count
    gpu_count = torch.cuda.device_count()
    return [torch.device("cuda", index % gpu_count) for index in range(worker_count)]

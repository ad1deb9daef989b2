"""Copy tensors to a GPU."""

import os

import torch
from torch import Tensor


def is_accelerated(device: torch.device) -> bool:
    """Return whether training on `device` uses cached images, mixed precision and CUDA graphs."""
    return device.type == "cuda" and os.environ.get("GANBOUND_GPU") != "plain"


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. Unlike `Tensor.to`, do not wait for queued CUDA kernels."""
    if tensor.is_cpu and is_accelerated(device):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)

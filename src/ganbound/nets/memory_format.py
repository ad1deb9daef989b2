"""The memory format in which networks compute gradients on each device."""

import torch
from torch import Tensor, nn


def select_memory_format(device: torch.device) -> torch.memory_format:
    """Return channels-last, which is faster, except on MPS.

    There, batch normalization gives wrong gradients for an input that is not contiguous, in
    evaluation mode too: https://github.com/pytorch/pytorch/issues/175189
    """
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def enforce_batch_norm_format(network: nn.Module, memory_format: torch.memory_format) -> None:
    """If `memory_format` is contiguous, convert the input of each batch normalization to it.

    Contiguous weights do not suffice: a convolution's output also inherits its input's format.
    """
    if memory_format == torch.contiguous_format:
        for module in network.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
                module.register_forward_pre_hook(_make_input_contiguous)


def _make_input_contiguous(module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].contiguous()

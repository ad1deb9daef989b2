"""Separates a measurement from the global state of the training loop that calls it."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


@contextmanager
def isolate_torch_state() -> Iterator[None]:
    """Compute in float32 without gradients, and restore every global random state afterwards.

    The CPU's generators are seeded, so that a Dataset's augmentations are alike in all processes.
    """
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        # Reading another GPU's state would create a context on it.
        devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
        stack.enter_context(torch.random.fork_rng(devices, device_type="cuda"))
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        torch.set_default_dtype(torch.float32)
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        # Tensors of inference mode could not be cached for use outside it.
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        yield

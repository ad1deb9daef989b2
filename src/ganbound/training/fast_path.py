"""Checks of the CUDA fast path against plain computation on the same device.

No check modifies what is trained. CUDA graphs are checked where they are captured.
"""

import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from ganbound.errors import is_out_of_memory
from ganbound.images.batches import Batch, Domains
from ganbound.methods.base import Method

# (seed, step, batch size, sampling weights of the source images) -> batch.
type BatchSource = Callable[[int, int, int, Tensor | None], Batch]
# The results of a computation, in named groups. Each group is compared as one vector.
type TensorGroups = dict[str, list[Tensor]]

_CHECKED_BATCH_COUNT = 3
# The paper's presets alternate between their phases, so one step need not train them all.
_PRECISION_CHECK_STEP_COUNT = 2
# Rounding gives errors of up to 0.5 in the paper's networks. A gradient of zero has an error of 1.
_PRECISION_TOLERANCE = 0.75


def find_mismatch(actual: TensorGroups, expected: TensorGroups, tolerance: float) -> str | None:
    """Return the name of a group whose relative L2 error exceeds `tolerance`, or None.

    A group whose expected values are not finite is ignored, since training itself has diverged.
    """
    for name, expected_tensors in expected.items():
        expected_norm = _compute_norm(expected_tensors)
        error = _compute_norm(a - b for a, b in zip(actual[name], expected_tensors, strict=True))
        if expected_norm.isfinite() and not error <= tolerance * expected_norm:
            return name
    return None


def warn_of_fallback(feature: str, cause: str) -> None:
    warnings.warn(f"Training continues without {feature}, more slowly: {cause}", stacklevel=1)


def create_batch_source(domains: Domains, device: torch.device) -> BatchSource:
    """Return a source of the batches of `domains`, from images cached on `device` if it has any.

    The first batches are compared with those of the host, which replace them if one differs.
    """
    device_domains = domains.to(device)
    if device_domains is domains:
        return domains.sample_batch
    unchecked_count, is_cache_valid = _CHECKED_BATCH_COUNT, True

    def sample_batch(seed: int, step: int, batch_size: int, weights: Tensor | None) -> Batch:
        nonlocal unchecked_count, is_cache_valid
        arguments = seed, step, batch_size, weights
        if is_cache_valid and not unchecked_count:
            return device_domains.sample_batch(*arguments)
        batch = domains.sample_batch(*arguments)
        batch = batch._replace(source=batch.source.to(device), target=batch.target.to(device))
        if is_cache_valid:
            unchecked_count -= 1
            cached = device_domains.sample_batch(*arguments)
            if cached.source.equal(batch.source) and cached.target.equal(batch.target):
                return cached
            is_cache_valid = False
            warn_of_fallback("images cached on the GPU", "they differ from those on the host.")
        return batch

    return sample_batch


def create_autocast_context(device: torch.device, enabled: bool) -> AbstractContextManager[object]:
    # Weights change between the updates of one step, so cached casts would be stale.
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


def check_mixed_precision(
    build_method: Callable[[], Method], get_batch: Callable[[int], Batch], device: torch.device
) -> bool:
    """Return whether the first steps' losses and gradients in bfloat16 match float32. Else warn.

    Args:
        build_method: Returns a new method on `device`, always with the same initial weights. A
            resumed run therefore gets the same result.
        get_batch: Returns the batch of a step, on `device`.
    """
    mixed_method, float32_method = build_method(), build_method()
    for step in range(_PRECISION_CHECK_STEP_COUNT):
        batch = get_batch(step)
        expected = _compute_gradients(float32_method, batch, step, device, uses_autocast=False)
        try:
            actual = _compute_gradients(mixed_method, batch, step, device, uses_autocast=True)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            warn_of_fallback("mixed precision", f"a step in bfloat16 failed: {error}")
            return False
        if name := find_mismatch(actual, expected, _PRECISION_TOLERANCE):
            warn_of_fallback("mixed precision", f"bfloat16 and float32 give different {name}.")
            return False
    return True


@torch.enable_grad()
def _compute_gradients(
    method: Method, batch: Batch, step: int, device: torch.device, uses_autocast: bool
) -> TensorGroups:
    """Return the losses and gradients of `step`, without updating the weights."""
    phase_parameters = method.get_phase_parameters()
    groups: TensorGroups = {}
    # With the same random state, both precisions get the same dropout masks.
    with (
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        create_autocast_context(device, uses_autocast),
    ):
        for update in method.compute_updates(batch, step):
            with create_autocast_context(device, enabled=False):
                gradients = torch.autograd.grad(
                    update.loss, phase_parameters[update.phase], materialize_grads=True
                )
            groups.setdefault("losses", []).extend(t.detach() for t in update.terms.values())
            groups.setdefault(f"{update.phase} gradients", []).extend(gradients)
    return groups


def _compute_norm(tensors: Iterable[Tensor]) -> Tensor:
    return sum((tensor.double().square().sum().cpu() for tensor in tensors), torch.zeros(())).sqrt()

"""Finds the generators in a checkpoint file. Their architecture is inferred from the weights."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from ganbound.candidates.resnet_weights import assign_resnet_weights, infer_resnet
from ganbound.candidates.weight_files import TORCH_ALTERNATIVES, read_state_dicts
from ganbound.errors import CandidateError
from ganbound.nets.cyclegan import Architecture, NormType, ResnetGenerator, UnetGenerator
from ganbound.schemas.candidate_spec import GeneratorOptions
from ganbound.tensor_dicts import Tensors

# The components of keys that DataParallel and torch.compile add.
_WRAPPER_PATTERN = re.compile(r"(?<![^.])(module|_orig_mod)\.")
_MAX_PREFIX_DEPTH = 3


def load_generator(
    path: Path, device: torch.device, options: GeneratorOptions | None = None
) -> ResnetGenerator | UnetGenerator:
    """Load the frozen generator `options.weights_key`, without running any code in the file."""
    options = options or GeneratorOptions()
    generator = _build_generator(read_weights(path, options.weights_key), options)
    generator.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return generator.eval().requires_grad_(False)


def read_weights(path: Path, key: str = "") -> Tensors:
    """Return the state dict of the generator `key` or, without one, of the file's first."""
    generators = find_generators(path)
    if key and key not in generators:
        raise CandidateError(f"{path} has no generator under {key!r}. Restore the file.")
    return generators[key or next(iter(generators))]


def find_generators(path: Path) -> dict[str, Tensors]:
    """Return the state dict of each generator, by the dictionary keys and prefix that it is under.

    Raises:
        CandidateError: The file has none.
    """
    generators = {}
    for dictionary_key, tensors in read_state_dicts(path).items():
        weights = {_WRAPPER_PATTERN.sub("", key): tensor for key, tensor in tensors.items()}
        for prefix, generator_weights in _iterate_generators(weights, ()):
            key = "/".join(filter(None, [dictionary_key, prefix]))
            generators[key] = generator_weights
    if not generators:
        raise CandidateError(
            f"{path} is not a ResNet or U-Net generator that can be rebuilt from its weights. "
            f"{TORCH_ALTERNATIVES}"
        )
    return generators


def _iterate_generators(weights: Tensors, prefix: tuple[str, ...]) -> Iterator[tuple[str, Tensors]]:
    with suppress(KeyError, IndexError, ValueError, RuntimeError):
        _build_generator(weights, GeneratorOptions())
        yield ".".join(prefix), weights
        return
    children: dict[str, Tensors] = {}
    for key, tensor in weights.items() if len(prefix) < _MAX_PREFIX_DEPTH else ():
        name, _, child_key = key.partition(".")
        children.setdefault(name, {})[child_key] = tensor
    for name, child in children.items():
        # The layers beside a generator's own nn.Sequential are part of that generator.
        is_body = name == "model" and next(iter(child)).partition(".")[0].isdecimal()
        if not is_body:
            yield from _iterate_generators(child, (*prefix, name))


def _build_generator(
    weights: Tensors, options: GeneratorOptions
) -> ResnetGenerator | UnetGenerator:
    is_unet = "model.model.0.weight" in weights and "model.model.3.bias" in weights
    architecture = _infer_unet(weights) if is_unet else infer_resnet(weights)
    architecture = replace(architecture, unit_activation=options.unit_activation)
    if architecture.norm == "batch" and options.uses_image_statistics:
        architecture = replace(architecture, norm="affine_instance")
    if architecture.interpolation and options.interpolation:
        architecture = replace(architecture, interpolation=options.interpolation)
    # No memory is allocated until the weights are known to match the network.
    with torch.device("meta"):
        generator = UnetGenerator(architecture) if is_unet else ResnetGenerator(architecture)
    if isinstance(generator, ResnetGenerator):
        assign_resnet_weights(generator, weights)
        return generator
    ignored_buffers = ["num_batches_tracked"]
    if architecture.norm != "batch":
        ignored_buffers += ["running_mean", "running_var"]  # Old instance norm stored them.
    state_dict = {
        key: tensor.float()
        for key, tensor in weights.items()
        if key.rpartition(".")[2] not in ignored_buffers
    }
    generator.load_state_dict(state_dict, assign=True)
    return generator


def _infer_unet(weights: Tensors) -> Architecture:
    width, input_channels, _, _ = weights["model.model.0.weight"].shape
    depth = sum(tensor.ndim == 4 for tensor in weights.values()) // 2
    output_channels = len(weights["model.model.3.bias"])
    # Instance norm has no weights, but the convolutions have biases only with it.
    norm_type: NormType = "instance" if "model.model.0.bias" in weights else "none"
    if any(key.endswith(".weight") and tensor.ndim == 1 for key, tensor in weights.items()):
        norm_type = "batch"
    return Architecture(input_channels, output_channels, width, depth, norm_type)

"""Saving and loading the networks that ganbound trains. Loaded networks are frozen."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from pydantic import ValidationError
from torch import nn

from ganbound.errors import InputError, is_out_of_memory
from ganbound.images.domain import Domain
from ganbound.methods.dcgan import build_network_shape
from ganbound.methods.registry import load_method_class
from ganbound.methods.settings import MethodSettings
from ganbound.nets.dcgan import Generator, GeneratorMixture
from ganbound.nets.translator import Translator
from ganbound.options import format_validation_error
from ganbound.storage.relative_paths import (
    convert_features_path,
    locate_model_directory,
    to_stored_text,
)
from ganbound.storage.tensors import load_tensors, save_tensors
from ganbound.tensor_dicts import Tensors


def save_translator(path: Path, translator: nn.Module) -> None:
    save_tensors(path, translator.state_dict())


def save_weights(path: Path, weights: Tensors, settings: MethodSettings) -> None:
    """Write a checkpoint that includes `settings`, which may differ from the run's."""
    metadata = convert_features_path(settings.model_dump(), to_stored_text, path.parent)
    save_tensors(path, weights, metadata)


def load_translator(
    path: Path, settings: MethodSettings, source: Domain, target: Domain, device: torch.device
) -> Translator:
    """Load a checkpoint. The run's `settings` apply unless the file includes its own."""

    def build_network(network_settings: MethodSettings, weights: Tensors) -> Translator:
        method_class = load_method_class(network_settings)
        return method_class.build_translator(network_settings, source, target, weights)

    return _load_network(path, settings, build_network, device)


def load_generator_mixture(
    path: Path,
    settings: MethodSettings,
    channels: int,
    size: int,
    class_count: int,
    device: torch.device,
) -> GeneratorMixture:
    """Load the checkpoint of a method that generates (`channels`, `size`, `size`) from noise.

    `class_count` is 1 for an unconditional generator.
    """

    def build_network(network_settings: MethodSettings, _: Tensors) -> GeneratorMixture:
        shape = build_network_shape(network_settings, channels, size, class_count)
        return GeneratorMixture(Generator(shape) for _ in range(network_settings.components or 1))

    return _load_network(path, settings, build_network, device)


def rebuild_translator(
    weights: Tensors, settings: MethodSettings, source: Domain, target: Domain, device: torch.device
) -> Translator:
    """Build the translator of `settings` from its state dict, `weights`."""
    build = partial(load_method_class(settings).build_translator, settings, source, target, weights)
    return _rebuild_network(weights, build, device)


def _load_network[Network: nn.Module](
    path: Path,
    settings: MethodSettings,
    build_network: Callable[[MethodSettings, Tensors], Network],
    device: torch.device,
) -> Network:
    weights, metadata = load_tensors(path)
    stored_settings = convert_features_path(metadata or {}, locate_model_directory, path.parent)
    try:
        settings = MethodSettings.model_validate(stored_settings) if stored_settings else settings
        return _rebuild_network(weights, lambda: build_network(settings, weights), device)
    except ValidationError as error:
        raise InputError(f"Cannot load {path}. {format_validation_error(error)}") from None
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The weights in {path} do not match this run's network. Restore the file."
        ) from None


def _rebuild_network[Network: nn.Module](
    weights: Tensors, build_network: Callable[[], Network], device: torch.device
) -> Network:
    # Weight initialization must not advance the caller's random state.
    with torch.random.fork_rng(devices=[]):
        network = build_network()
    network.load_state_dict(weights)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval().requires_grad_(False)

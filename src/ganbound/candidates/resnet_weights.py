"""Rebuilds a ResNet generator from the order and the shapes of its layers, whatever their names.

That is a 7x7 convolution, convolutions that each halve the size, residual blocks, as many that
double it, and a last 7x7 convolution.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor, nn

from ganbound.images.name_patterns import get_numeric_sort_key
from ganbound.nets.cyclegan import Architecture, NormType, ResnetGenerator
from ganbound.tensor_dicts import Tensors

# In an nn.Sequential: a convolution, its norm and its activation.
_LAYERS_PER_STAGE = 3


class _Layer(NamedTuple):
    name: str
    tensors: Tensors

    @property
    def weight(self) -> Tensor:
        return self.tensors["weight"]


def infer_resnet(weights: Tensors) -> Architecture:
    """Raises KeyError or ValueError for another network. `assign_resnet_weights` checks it all."""
    convolutions, norms = _split_layers(weights)
    first, *inner, last = convolutions
    width, input_channels, _, _ = first.weight.shape
    block_indices = [i for i, c in enumerate(inner) if c.weight.shape[0] == c.weight.shape[1]]
    scale_count = min(block_indices, default=len(inner) // 2)
    if not 0 < 2 * scale_count == len(inner) - len(block_indices):
        raise ValueError("The layers that halve and double the size differ in number.")
    if (_count_layers(first, inner[0]) or _LAYERS_PER_STAGE) < _LAYERS_PER_STAGE:
        raise ValueError("The first convolution lacks a norm or an activation.")
    first_up, last_up = inner[-scale_count], inner[-1]
    filter_keys = [get_numeric_sort_key(key) for key in weights if key.endswith(".filt")]
    bottleneck_key = get_numeric_sort_key(inner[scale_count].name)
    architecture = Architecture(
        input_channels,
        len(last.weight),
        width,
        len(block_indices) // 2,
        _infer_norm_type(first, norms, weights),
        dropout=bool(block_indices)
        and _count_layers(*inner[scale_count : scale_count + 2]) == _LAYERS_PER_STAGE + 2,
        antialias_downsampling=any(key < bottleneck_key for key in filter_keys[:scale_count]),
        scale_count=scale_count,
        kernel_sizes=(inner[0].weight.shape[3], last_up.weight.shape[3]),
    )
    if len(filter_keys) > scale_count * architecture.antialias_downsampling:
        return replace(architecture, antialias_upsampling=True)
    # A transposed convolution has its input channels first.
    if len(last_up.weight) > width:
        return architecture
    has_padding_layer = (
        scale_count > 1 and _count_layers(first_up, inner[1 - scale_count]) == _LAYERS_PER_STAGE + 2
    )
    # Each is the form in which that padding is usually published.
    if has_padding_layer:
        return replace(architecture, interpolation="bilinear", upsampling_padding="reflect")
    return replace(architecture, interpolation="nearest")


def assign_resnet_weights(generator: ResnetGenerator, weights: Tensors) -> None:
    """Raises KeyError, ValueError or RuntimeError unless each layer fits one of `generator`."""
    convolutions, norms = _split_layers(weights)
    modules = [
        m for m in generator.modules() if "weight" in dict(m.named_parameters(recurse=False))
    ]
    for layers, axis_count in (convolutions, 4), (norms, 1):
        own_modules = [m for m in modules if m.get_parameter("weight").ndim == axis_count]
        for module, layer in zip(own_modules, layers, strict=True):
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                bias = nn.Parameter(module.weight.new_empty(module.out_channels))
                module.bias = bias if "bias" in layer.tensors else None
            keys = module.state_dict().keys() - {"num_batches_tracked"}
            module.load_state_dict({key: layer.tensors[key].float() for key in keys}, assign=True)


def _split_layers(weights: Tensors) -> tuple[list[_Layer], list[_Layer]]:
    """Return the convolutions and the norms that have weights, in the order of the file."""
    tensors_by_layer: dict[str, Tensors] = defaultdict(dict)
    for key, tensor in weights.items():
        name, _, tensor_name = key.rpartition(".")
        if tensor_name in ("weight", "bias", "running_mean", "running_var"):
            tensors_by_layer[name][tensor_name] = tensor
        elif tensor_name not in ("filt", "num_batches_tracked"):
            raise ValueError(f"{key} is not part of a convolution or a norm.")
    # A layer that two attributes refer to is stored under both names.
    layers: dict[int, _Layer] = {}
    for name, tensors in tensors_by_layer.items():
        if "weight" in tensors:
            layers.setdefault(tensors["weight"].data_ptr(), _Layer(name, tensors))
    if any(layer.weight.ndim not in (1, 4) for layer in layers.values()):
        raise ValueError("A layer is neither a convolution nor a norm.")
    convolutions, norms = ([x for x in layers.values() if x.weight.ndim == n] for n in (4, 1))
    return convolutions, norms


def _count_layers(first: _Layer, second: _Layer) -> int | None:
    """Return the difference of the layers' indices, if they are in one nn.Sequential."""
    (parent, _, start), (other_parent, _, end) = (x.name.rpartition(".") for x in (first, second))
    is_sequence = parent == other_parent and start.isdecimal() and end.isdecimal()
    return int(end) - int(start) if is_sequence else None


def _infer_norm_type(first: _Layer, norms: list[_Layer], weights: Tensors) -> NormType:
    if norms:
        return "batch" if "running_mean" in norms[0].tensors else "affine_instance"
    # Instance norm has no weights. In CycleGAN's code, convolutions have biases only with it.
    is_cyclegan = first.name == "model.1" and any(".conv_block." in key for key in weights)
    return "none" if is_cyclegan and "bias" not in first.tensors else "instance"

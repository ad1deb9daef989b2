"""Generators in the checkpoint files of other projects."""

import argparse
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.candidates import CPU, SOURCE_IMAGES, create_discovery, create_generator
from safetensors.torch import save_file
from torch import nn

from ganbound.candidates.generator_files import find_generators, load_generator
from ganbound.candidates.loaders import load_translation
from ganbound.errors import CandidateError
from ganbound.images.sources import open_source
from ganbound.schemas.candidate_spec import GeneratorOptions

IMAGES = torch.rand(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
INPUTS = open_source(SOURCE_IMAGES[:4], "input")
DISCRIMINATOR = nn.Sequential(nn.Conv2d(3, 4, 4), nn.ReLU(), nn.Conv2d(4, 1, 4)).state_dict()
UPSAMPLING_LAYERS = {
    "transposed": lambda c: [nn.ConvTranspose2d(2 * c, c, 3, 2, 1, 1)],
    "transposed_4x4": lambda c: [nn.ConvTranspose2d(2 * c, c, 4, 2, 1, bias=False)],
    "nearest": lambda c: [nn.Upsample(scale_factor=2), nn.Conv2d(2 * c, c, 3, 1, 1)],
    "bilinear": lambda c: [nn.Upsample(None, 2, "bilinear"), nn.Conv2d(2 * c, c, 3, 1, 1)],
    "padded": lambda c: [
        nn.Upsample(None, 2, "bilinear"),
        nn.ReflectionPad2d(1),
        nn.Conv2d(2 * c, c, 3),
    ],
}


class SkipConnection(nn.Sequential):
    def forward(self, features):
        return features + super().forward(features)


class Hyperparameters(dict):
    pass


def build_resnet(upsampling="transposed", scale_count=2, is_affine=False):
    """Return a generator from -1 to 1, with other layer names than CycleGAN's."""

    def build_stage(*layers):
        norm = nn.InstanceNorm2d(layers[-1].out_channels, affine=is_affine)
        return [*layers, norm, nn.ReLU()]

    def build_convolution(input_count, output_count, size):
        return nn.ReflectionPad2d(size // 2), nn.Conv2d(input_count, output_count, size)

    widths = [2 * 2**level for level in range(scale_count)]
    layers = build_stage(*build_convolution(3, 2, 7))
    for width in widths:
        layers += build_stage(nn.Conv2d(width, 2 * width, 3, 2, 1))
    first, second = (build_stage(*build_convolution(2 * width, 2 * width, 3)) for _ in range(2))
    layers.append(SkipConnection(*first, *second[:-1]))
    for width in reversed(widths):
        layers += build_stage(*UPSAMPLING_LAYERS[upsampling](width))
    network = nn.Sequential(*layers, *build_convolution(2, 3, 7), nn.Tanh())
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.1, generator=torch.Generator().manual_seed(0))
    return network


def create_weights(is_forward):
    """Only the forward generator has about the target's brightness."""
    generator = create_generator()
    generator.model[-2].bias.data.fill_(0.5 if is_forward else -3)
    return generator.state_dict()


def add_prefix(prefix, weights):
    return {f"{prefix}.{key}": tensor for key, tensor in weights.items()}


@pytest.mark.parametrize(
    "variant",
    [
        *({"upsampling": name} for name in UPSAMPLING_LAYERS),
        {"scale_count": 3},
        {"is_affine": True},
    ],
)
def test_resnet_variant_is_rebuilt_exactly(variant, tmp_path):
    network = build_resnet(**variant)
    save_file(add_prefix("net", network.state_dict()), tmp_path / "g.safetensors")
    interpolation = "bilinear" if variant.get("upsampling") == "bilinear" else None
    options = GeneratorOptions(interpolation=interpolation)
    loaded = load_generator(tmp_path / "g.safetensors", CPU, options)
    torch.testing.assert_close(loaded(IMAGES), (network(IMAGES * 2 - 1) + 1) / 2, atol=1e-4, rtol=0)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_generator_with_aliased_layers_is_found_beside_optimizer(is_legacy, tmp_path):
    network = build_resnet()
    weights = add_prefix("encoder", network[:4].state_dict())
    weights |= add_prefix("model", network.state_dict())
    optimizer = torch.optim.Adam(network.parameters()).state_dict()
    content = {"G": weights, "D": DISCRIMINATOR, "optimizer": optimizer, "epoch": 3}
    torch.save(content, tmp_path / "g.pth", _use_new_zipfile_serialization=not is_legacy)
    assert [*find_generators(tmp_path / "g.pth")] == ["G"]


def test_generator_is_found_beside_objects_without_running_them(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    content = {
        "state_dict": add_prefix("gen", create_weights(True)) | add_prefix("d", DISCRIMINATOR),
        "arguments": argparse.Namespace(root=Path("data"), score=np.float64(1)),
        "hyper_parameters": Hyperparameters(lr=0.1),
        "callback": FileCreator(),
    }
    torch.save(content, tmp_path / "g.ckpt")
    assert [*find_generators(tmp_path / "g.ckpt")] == ["state_dict/gen"]
    assert not (tmp_path / "marker").exists()


FORWARD, BACKWARD = create_weights(True), create_weights(False)


@pytest.mark.parametrize(
    ("files", "expected_candidates"),
    [
        (
            {"out/netG_A2B.pth": FORWARD, "out/netG_B2A.pth": BACKWARD, "out/netD_A.pth": {}},
            [("run/out/netG_A2B", None)],
        ),
        (
            {f"G_{d}_{e}.pth": w for e in (9, 10) for d, w in [("AB", BACKWARD), ("BA", FORWARD)]},
            [("run/G_BA_9", 9), ("run/G_BA_10", 10)],
        ),
        (
            {"checkpoints/3000.pth": {"G_AB": FORWARD, "G_BA": BACKWARD, "D_A": DISCRIMINATOR}},
            [("run/checkpoints/3000/G_AB", 3000)],
        ),
        (
            {
                "logs/v0/checkpoints/epoch=9-step=600.ckpt": add_prefix("genA2B", FORWARD)
                | add_prefix("genB2A", BACKWARD)
            },
            [("run/logs/v0/checkpoints/epoch=9-step=600/genA2B", 9)],
        ),
        ({"5.pt": {"G": FORWARD, "ema": create_weights(True)}}, [("run/5/G", 5), ("run/5/ema", 5)]),
    ],
)
def test_directory_of_weights_yields_forward_generators(files, expected_candidates, tmp_path):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        torch.save(content, tmp_path / name)
    discovery = create_discovery()
    specs = discovery.find_candidates({"run": tmp_path}, INPUTS)
    assert [(spec.name, spec.step) for spec in specs] == expected_candidates
    assert len({spec.identity for spec in specs}) == len(specs)
    output = load_translation(specs[0], INPUTS, discovery.context)("", lambda: np.ones((32, 32, 3)))
    assert output.mean() > 0.5


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("g.h5", None, r'Keras.*format="onnx"'),
        ("g.pth", DISCRIMINATOR, r"ganbound\.audit.*torch\.onnx\.export.*directory"),
        ("g.pt", nn.Tanh(), r"never run.*ganbound\.audit"),
    ],
)
def test_unknown_model_gets_alternatives(file_name, content, expected_message, tmp_path):
    torch.save(content, tmp_path / file_name)
    discovery = create_discovery()
    [spec] = discovery.find_candidates({"run": tmp_path}, INPUTS)
    with pytest.raises(CandidateError, match=expected_message):
        load_translation(spec, INPUTS, discovery.context)

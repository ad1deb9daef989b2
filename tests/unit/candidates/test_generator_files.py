import pickle
from functools import partial

import pytest
import torch
from helpers.candidates import CPU, create_generator
from torch.nn import functional

from ganbound.candidates.generator_files import load_generator
from ganbound.errors import CandidateError
from ganbound.nets.cyclegan import UnetGenerator

IMAGES = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
UNET = {"generator_class": UnetGenerator, "depth": 5}

save_legacy = partial(torch.save, _use_new_zipfile_serialization=False)


def get_cut_state_dict(generator):
    """Return the state dict with the fixed antialiasing filters that CUT stores."""
    state_dict = generator.state_dict()
    for index, layer in enumerate(generator.model.children()):
        if type(layer).__name__ in ("_BlurPool", "Upsample"):
            state_dict[f"model.{index}.filt"] = torch.ones(4, 1, 3, 3)
    return state_dict


@pytest.mark.parametrize(
    ("options", "expected_keys"),
    [
        ({}, ["model.26.weight", "model.18.conv_block.5.bias"]),
        ({"dropout": True, "depth": 6}, ["model.23.weight", "model.10.conv_block.6.weight"]),
        ({"norm": "batch"}, ["model.2.weight", "model.10.conv_block.6.running_mean"]),
        ({"norm": "batch", "dropout": True}, ["model.10.conv_block.7.running_mean"]),
        ({"norm": "none", "output_channels": 1}, ["model.26.bias"]),
        (
            {"antialias_downsampling": True, "antialias_upsampling": True},
            ["model.30.weight", "model.7.filt"],
        ),
        ({"antialias_upsampling": True}, ["model.19.filt"]),
        (UNET, ["model.model.1.model.3.model.1.bias"]),
        (UNET | {"norm": "batch"}, ["model.model.1.model.6.weight"]),
    ],
)
def test_load_generator_infers_architecture(options, expected_keys, tmp_path):
    generator = create_generator(**{"depth": 9} | options)
    state_dict = get_cut_state_dict(generator)
    assert set(expected_keys) <= set(state_dict)
    torch.save({f"module._orig_mod.{k}": t for k, t in state_dict.items()}, tmp_path / "g.pth")
    loaded = load_generator(tmp_path / "g.pth", CPU)
    assert loaded.architecture == generator.architecture
    torch.testing.assert_close(loaded(IMAGES), generator(IMAGES), atol=1e-4, rtol=0)


def test_load_generator_ignores_instance_norm_statistics(tmp_path):
    generator, path = create_generator(), tmp_path / "g.pth"
    statistics = {
        "model.2.running_mean": torch.full((2,), 9.0),
        "model.2.running_var": torch.ones(2),
    }
    save_legacy(generator.state_dict() | statistics, path)
    loaded = load_generator(path, CPU)
    torch.testing.assert_close(loaded(IMAGES), generator(IMAGES), atol=1e-4, rtol=0)


def test_antialias_upsampling_matches_cut_filter():
    taps = torch.tensor([1.0, 3, 3, 1]) / 4
    padded = functional.pad(IMAGES, (1, 1, 1, 1), "replicate")
    filters = taps.outer(taps).expand(3, 1, 4, 4)
    expected = functional.conv_transpose2d(padded, filters, stride=2, padding=3, groups=3)
    upsample = create_generator(depth=9, antialias_upsampling=True).model[19]
    torch.testing.assert_close(upsample(IMAGES), expected)


@pytest.mark.parametrize("end", [20, 500, -4])
def test_load_generator_rejects_truncated_legacy_file(end, tmp_path):
    path = tmp_path / "g.pth"
    save_legacy(create_generator().state_dict(), path)
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(CandidateError, match="is corrupt"):
        load_generator(path, CPU)


class FileCreatingPickle:
    """Creates the file `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def save_pickle(content, path):
    path.write_bytes(pickle.dumps(content))


@pytest.mark.parametrize("save", [torch.save, save_legacy, save_pickle])
def test_load_generator_never_runs_pickled_code(save, tmp_path):
    save({"model.1.weight": FileCreatingPickle(tmp_path / "marker")}, tmp_path / "g.pth")
    with pytest.raises(CandidateError, match="never run"):
        load_generator(tmp_path / "g.pth", CPU)
    assert not (tmp_path / "marker").exists()


def test_load_generator_rejects_unknown_layers(tmp_path):
    state_dict = create_generator().state_dict() | {"attention.weight": torch.ones(2, 2)}
    torch.save(state_dict, tmp_path / "g.pth")
    with pytest.raises(CandidateError, match="not a ResNet or U-Net"):
        load_generator(tmp_path / "g.pth", CPU)

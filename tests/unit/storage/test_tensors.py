import os

import pytest
import torch

from ganbound.errors import InputError
from ganbound.storage.tensors import load_metadata, load_tensors, save_tensors


def test_save_tensors_round_trips_tied_weights_and_metadata(tmp_path):
    weight = torch.arange(6.0).view(2, 3)
    tensors = {"encoder": weight, "decoder": weight.T}
    save_tensors(path := tmp_path / "weights.safetensors", tensors, {"step": 3})
    loaded_tensors, metadata = load_tensors(path)
    torch.testing.assert_close(loaded_tensors, tensors)
    assert metadata == load_metadata(path) == {"step": 3}


def test_load_tensors_names_truncated_file(tmp_path):
    save_tensors(path := tmp_path / "weights.safetensors", {"weight": torch.zeros(100)})
    os.truncate(path, 200)
    with pytest.raises(InputError, match=r"Cannot read .*weights\.safetensors"):
        load_tensors(path)

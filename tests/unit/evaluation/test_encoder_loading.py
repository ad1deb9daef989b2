import shutil
from unittest import mock

import pytest
import torch
from helpers.encoders import ARCHITECTURES, save_vision_model, use_unresponsive_hub

from ganbound.errors import InputError
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.nets.model_hub import WEIGHTS_FILE
from ganbound.progress import Progress

CPU = torch.device("cpu")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_load_encoder_accepts_model_directory(architecture, tmp_path):
    loaded = load_encoder(str(save_vision_model(tmp_path, architecture)), CPU, Progress())
    assert (loaded.name, loaded.encoder.is_pretrained) == (str(tmp_path), True)


def test_load_encoder_falls_back_to_pixels_only_by_default(tmp_path):
    progress = mock.Mock(Progress)
    with use_unresponsive_hub(tmp_path):
        assert load_encoder(None, CPU, progress).name == "pixels"
        with pytest.raises(InputError, match="encoder='dinov2-small'"):
            load_encoder("dinov2-small", CPU, progress)
    progress.say.assert_called_once()


def test_load_encoder_rejects_model_without_feature_grid(tmp_path):
    with pytest.raises(InputError, match="no grid of features"):
        load_encoder(str(save_vision_model(tmp_path, "vit_mae")), CPU, Progress())


@pytest.mark.parametrize("fault", ["truncated", "other weights", "empty"])
def test_load_encoder_rejects_corrupt_weights(fault, tmp_path):
    weights_path = save_vision_model(tmp_path / "model") / WEIGHTS_FILE
    if fault == "other weights":
        shutil.copy(save_vision_model(tmp_path / "other", "resnet") / WEIGHTS_FILE, weights_path)
    else:
        weights_path.write_bytes(weights_path.read_bytes()[: 2000 if fault == "truncated" else 0])
    with pytest.raises(InputError, match="Cannot load"):
        load_encoder(str(weights_path.parent), CPU, Progress())

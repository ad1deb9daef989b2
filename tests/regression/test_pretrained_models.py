"""Model directories for --features and --encoder."""

import json

import pytest
import torch
from helpers.encoders import create_vision_model, save_vision_model
from safetensors.torch import load_file, save_file

from ganbound.errors import InputError
from ganbound.nets.model_hub import CONFIG_FILE, WEIGHTS_FILE
from ganbound.nets.pretrained import Backbone, load_vision_model

CLASSIFIER_OPTIONS = {
    "dinov2": {"hidden_size": 12, "num_hidden_layers": 4, "num_attention_heads": 2},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "convnext": {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2},
}

parametrize_loaders = pytest.mark.parametrize(
    "load_model",
    [lambda directory: Backbone(str(directory)).model, load_vision_model],
    ids=["features", "encoder"],
)


def corrupt_model(directory, fault):
    weights_path, config_path = directory / WEIGHTS_FILE, directory / CONFIG_FILE
    weights, config = load_file(weights_path), json.loads(config_path.read_text())
    if fault == "renamed weights":
        save_file({f"student.{name}": w.clone() for name, w in weights.items()}, weights_path)
    elif fault == "one missing weight":
        del weights[min(name for name in weights if name.endswith(".weight"))]
        save_file({name: weight.clone() for name, weight in weights.items()}, weights_path)
    elif fault == "other shapes":
        config_path.write_text(json.dumps(config | {"hidden_size": 16}))
    elif fault == "invalid config":
        config_path.write_text(json.dumps(config | {"hidden_size": "small"}))
    else:
        path = weights_path if fault == "truncated weights" else config_path
        path.write_bytes(path.read_bytes()[:-100])


@parametrize_loaders
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("renamed weights", "are missing"),
        ("one missing weight", ": 1 weights"),
        ("other shapes", "another shape"),
        ("invalid config", "hidden_size"),
        ("truncated weights", "save the model again"),
        ("truncated config", "save the model again"),
    ],
)
def test_invalid_model_directory_is_rejected(load_model, fault, message, tmp_path):
    corrupt_model(save_vision_model(tmp_path), fault)
    with pytest.raises(InputError, match=f"Cannot load.*{message}"):
        load_model(tmp_path)


@parametrize_loaders
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_model_loads_in_float32(load_model, dtype, tmp_path):
    saved_model = create_vision_model().to(dtype)
    saved_model.save_pretrained(tmp_path)
    model = load_model(tmp_path)
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}
    assert torch.equal(model.layernorm.weight, saved_model.layernorm.weight.float())
    model(torch.rand(1, 3, 28, 28))


@pytest.mark.parametrize("architecture", CLASSIFIER_OPTIONS)
def test_backbone_of_classifier_has_no_random_weights(architecture, tmp_path):
    import transformers

    config = transformers.AutoConfig.for_model(architecture, **CLASSIFIER_OPTIONS[architecture])
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained(tmp_path)
    images = torch.rand(1, 3, 32, 32)
    assert torch.equal(*(Backbone(str(tmp_path))(images) for _ in range(2)))

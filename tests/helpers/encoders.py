"""Tiny vision models with random weights, and a model hub that never responds."""

import socket
from contextlib import contextmanager

import pytest
import torch

from ganbound.nets import model_hub

ARCHITECTURES = "dinov2", "vit", "resnet"


def create_vision_model(architecture="dinov2", seed=0):
    """`architecture` is one of ARCHITECTURES, or "vit_mae", whose tokens form no grid."""
    import transformers

    options = {"hidden_size": 12, "num_hidden_layers": 4, "num_attention_heads": 2}
    if architecture == "resnet":
        options = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    elif architecture != "dinov2":
        options["intermediate_size"] = 8
    config = transformers.AutoConfig.for_model(architecture, **options)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return transformers.AutoModel.from_config(config).eval()


def save_vision_model(directory, architecture="dinov2", seed=0):
    create_vision_model(architecture, seed).save_pretrained(directory)
    return directory


@contextmanager
def use_unresponsive_hub(cache_directory):
    """Replace the hub by a loopback socket that never answers, and empty its cache."""
    import huggingface_hub

    with socket.create_server(("127.0.0.1", 0)) as server, pytest.MonkeyPatch.context() as patch:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/config.json"
        patch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: url)
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache_directory))
        patch.setattr(model_hub, "CONNECT_TIMEOUT_SECONDS", 0.2)
        yield

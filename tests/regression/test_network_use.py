"""Nothing but a pretrained model's download uses the network. No test here opens a connection."""

import hashlib
import json
import socket
import sys
from unittest import mock

import pytest
from helpers.encoders import save_vision_model
from helpers.files import write_images
from helpers.settings import TINY_AUDIT, TINY_SEARCH, TINY_TRAINING

import ganbound
from ganbound.errors import InputError
from ganbound.nets.model_hub import CONFIG_FILE, MODELS, REVISIONS, WEIGHTS_FILE, fetch_model
from ganbound.nets.pretrained import Backbone, load_vision_model
from ganbound.search.ray_executor import open_ray_executor


@pytest.fixture(autouse=True)
def refuse_network(monkeypatch):
    """Refuse connections and name resolution. Fail afterwards, since libraries catch the error."""
    attempts = []

    def refuse_attempt(*arguments, **_):
        attempts.append(arguments)
        raise OSError("The test refuses network access.")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse_attempt)
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
        monkeypatch.setattr(socket, name, refuse_attempt)
    yield
    assert attempts == []


@pytest.fixture
def hub_requests(monkeypatch, tmp_path):
    """Replace the Hub's HTTP transport, for a user who has a token and has not opted out."""
    import httpx2
    from huggingface_hub import constants

    requests = []

    def handle_request(_, request):
        requests.append(request)
        headers = {
            "X-Repo-Commit": REVISIONS[MODELS["dinov2-small"]],
            "ETag": hashlib.sha1(request.url.raw_path).hexdigest(),
            "Content-Length": "2",
        }
        return httpx2.Response(200, headers=headers, stream=httpx2.ByteStream(b"{}"))

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    return requests


def test_commands_use_no_network_with_pixel_encoder(image_directories, true_outputs, tmp_path):
    source, target = image_directories
    truth = write_images(tmp_path / "truth", true_outputs)
    settings = TINY_TRAINING | {"epochs": 1, "checkpoints": 1}
    run = ganbound.train(source, target, out=tmp_path / "train", **settings)
    ganbound.translate(run, source, out=tmp_path / "translate")
    ganbound.score(run, source, out=tmp_path / "score")
    ganbound.validate(run, source, truth, out=tmp_path / "validate")
    ganbound.audit(source, target, truth, inputs=source, out=tmp_path / "audit", **TINY_AUDIT)
    ganbound.compare(target, truth, out=tmp_path / "compare")
    ganbound.tune(source, target, out=tmp_path / "tune", resource=2, eta=2, **TINY_SEARCH)


def test_audit_uses_no_network_with_local_encoder(image_directories, true_outputs, tmp_path):
    source, target = image_directories
    truth = write_images(tmp_path / "truth", true_outputs)
    settings = TINY_AUDIT | {"encoder": str(save_vision_model(tmp_path / "encoder"))}
    ganbound.audit(source, target, truth, inputs=source, out=tmp_path / "audit", **settings)


def test_local_model_loads_no_kernels_from_hub(hub_requests, tmp_path):
    config_path = save_vision_model(tmp_path / "model") / CONFIG_FILE
    config = json.loads(config_path.read_text())
    config_path.write_text(json.dumps(config | {"attn_implementation": "example/attention"}))
    for model in (load_vision_model(config_path.parent), Backbone(str(config_path.parent)).model):
        assert (model.use_kernels, model.config._attn_implementation) == (False, "sdpa")
    assert hub_requests == []


def test_download_requests_only_model_files_without_token_or_telemetry(hub_requests):
    from huggingface_hub import constants
    from huggingface_hub.utils import _headers

    # With telemetry, this function requests a list from the Hub, unless it has a cached one.
    with mock.patch.object(_headers, "detect_agent", return_value=None) as detect_client:
        directory = fetch_model("dinov2-small")
        request_count = len(hub_requests)
        assert fetch_model("dinov2-small") == directory
    detect_client.assert_not_called()
    assert len(hub_requests) == request_count
    repository = MODELS["dinov2-small"]
    prefix = f"{constants.ENDPOINT}/{repository}/resolve/{REVISIONS[repository]}"
    urls = {str(request.url) for request in hub_requests}
    assert urls == {f"{prefix}/{CONFIG_FILE}", f"{prefix}/{WEIGHTS_FILE}"}
    for request in hub_requests:
        assert "Authorization" not in request.headers
        assert "torch" not in request.headers["User-Agent"]
    assert not constants.HF_HUB_DISABLE_TELEMETRY


@pytest.fixture
def mock_ray(monkeypatch):
    """An imported `ray` module without a connection."""
    ray = mock.Mock(**{"is_initialized.return_value": False})
    monkeypatch.setitem(sys.modules, "ray", ray)
    return ray


@pytest.mark.parametrize(("address", "variable"), [("local", ""), ("auto", "local")])
def test_search_refuses_to_start_ray_cluster(
    address, variable, mock_ray, image_directories, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    with pytest.raises(InputError, match=r"would start a Ray cluster.*--workers N"):
        ganbound.tune(*image_directories, out=tmp_path / "run", ray=address)
    mock_ray.init.assert_not_called()
    assert not (tmp_path / "run").exists()


def test_ray_local_reuses_open_connection(mock_ray, domains):
    mock_ray.is_initialized.return_value = True
    mock_ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 2}}]
    with open_ray_executor("local", domains, "cpu", True, None) as executor:
        assert executor.worker_count == 2
    mock_ray.init.assert_not_called()
    mock_ray.shutdown.assert_not_called()

import pytest
import torch

from ganbound.errors import InputError
from ganbound.training.devices import assign_worker_devices, resolve_device


@pytest.mark.parametrize(
    ("gpu_count", "has_mps", "expected"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_resolve_device_auto_prefers_accelerators(gpu_count, has_mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert resolve_device("auto") == torch.device(expected)


def test_resolve_device_rejects_unavailable_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match=r"device='cuda:1' is not available.* cuda:0"):
        resolve_device("cuda:1")


@pytest.mark.parametrize(("name", "expected"), [("cuda", [0, 1, 0]), ("cuda:1", [1, 1, 1])])
def test_assign_worker_devices_is_round_robin_unless_indexed(name, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [device.index for device in assign_worker_devices(3, torch.device(name))] == expected

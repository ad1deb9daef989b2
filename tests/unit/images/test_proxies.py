import pytest
import torch
from helpers.images import create_image_set, get_all_views

from ganbound.images.proxies import DeviceImageSet


@pytest.mark.parametrize("max_bytes", [0, 50_000, 2**20])
def test_device_image_set_returns_same_crops_at_any_memory_limit(source_images, max_bytes):
    with create_image_set(source_images, fit="crop") as image_set:
        proxy = DeviceImageSet(image_set, torch.device("cpu"), max_bytes)
        assert torch.equal(get_all_views(proxy), get_all_views(image_set))

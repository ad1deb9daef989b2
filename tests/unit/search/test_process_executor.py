import pickle

import numpy as np
import pytest
import torch
from helpers.images import create_image_set, get_all_views

from ganbound.images.proxies import MemoryMappedImageSet


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_worker_image_set_gives_same_crops_as_original(source_images, dtype):
    images = [image[: 17 + index].astype(dtype) for index, image in enumerate(source_images)]
    with create_image_set(images, fit="crop") as image_set:
        expected = get_all_views(image_set)
        layout = pickle.loads(pickle.dumps(image_set.layout))
        proxy = MemoryMappedImageSet(layout, image_set.to_memmap())
        assert torch.equal(get_all_views(proxy), expected)
        assert torch.equal(get_all_views(image_set), expected)

import numpy as np
import pytest
from helpers.images import create_image_set

from ganbound.errors import InputError


def test_infer_domain_detects_12_bit_range_in_uint16(source_images):
    with create_image_set(source_images.astype(np.uint16) * 16) as image_set:
        assert image_set.domain.high == 4095


def test_infer_domain_rejects_mixed_bit_depths_and_names_the_images(source_images):
    with pytest.raises(InputError, match="000000 is uint8 and 000016 is uint16"):
        create_image_set([*source_images, source_images[0].astype(np.uint16)])


def test_infer_domain_rejects_identical_images(source_images):
    with pytest.raises(InputError, match="are identical"):
        create_image_set([source_images[0]] * 10)

import pytest

from ganbound.errors import InputError
from ganbound.images.sources import open_source


def test_open_source_rejects_single_color_image(source_images):
    with pytest.raises(InputError, match="may be a single color image"):
        open_source(source_images[0], "source")

import pytest
from helpers.candidates import SOURCE_IMAGES, create_discovery
from helpers.files import write_images

from ganbound.images.sources import open_source


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """SOURCE_IMAGES, as the files 00.png to 15.png."""
    return open_source(write_images(tmp_path_factory.mktemp("inputs"), SOURCE_IMAGES), "input")


@pytest.fixture
def discovery():
    return create_discovery()

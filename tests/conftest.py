import gc
import os
import signal
from dataclasses import replace

import pytest
from helpers.charts import configure_charts
from helpers.files import write_images
from helpers.images import create_image_set
from helpers.settings import TINY_SEARCH, TINY_TRAINING

import ganbound
from ganbound.estimate.encoders import PixelEncoder
from ganbound.images.batches import Domains
from ganbound.images.shapes import draw_pairs
from ganbound.teacher.fitting import fit_teacher_data
from ganbound.training.parallel import use_torch_threads

os.environ.pop("GANBOUND_CACHE", None)
# For the tests that import ONNX Runtime themselves.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A shell starts a background job with SIGINT ignored, and the interruption tests raise it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    # Otherwise the garbage collector keeps traversing the objects of every imported library.
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with configure_charts(item.get_closest_marker("charts") is not None):
        return (yield)


@pytest.fixture
def two_threads():
    """For the code that runs in parallel."""
    with use_torch_threads(2):
        yield


@pytest.fixture(scope="session")
def source_images():
    return draw_pairs(16, seed=1)[0]


@pytest.fixture(scope="session")
def true_outputs():
    return draw_pairs(16, seed=1)[1]


@pytest.fixture(scope="session")
def target_images():
    return draw_pairs(16, seed=2)[1]


@pytest.fixture(scope="session")
def image_directories(tmp_path_factory, source_images, target_images):
    root = tmp_path_factory.mktemp("data")
    return write_images(root / "trainA", source_images), write_images(
        root / "trainB", target_images
    )


@pytest.fixture(scope="session")
def train_result(tmp_path_factory, image_directories):
    out = tmp_path_factory.mktemp("run")
    with configure_charts(True):
        return ganbound.train(*image_directories, out=out, **TINY_TRAINING)


@pytest.fixture(scope="session")
def tune_result(tmp_path_factory, image_directories):
    out = tmp_path_factory.mktemp("tuned")
    with configure_charts(True):
        return ganbound.tune(*image_directories, out=out, resource=3, **TINY_SEARCH)


@pytest.fixture(scope="session")
def domains(source_images, target_images):
    """Colour to grey, at the smallest size that the paper's networks take."""
    with (
        create_image_set(source_images, 64) as source,
        create_image_set(target_images[..., 0], 64) as target,
    ):
        tasks, domains = {"auto", "restoration", "redrawing"}, Domains(source, target)
        teacher_data = fit_teacher_data(domains, PixelEncoder(), tasks, False, ganbound.Progress())
        yield replace(domains, teacher_data=teacher_data)

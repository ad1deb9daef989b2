"""One small run of each command, through the public interface only.

The tests in this directory list the names that the user documentation shows. Users' scripts
depend on them, so add to the tables freely, and remove a name only with a changelog entry.
"""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from helpers.files import write_images
from helpers.settings import TINY_DEMO_CONSTANTS

import ganbound
from ganbound.images.shapes import draw_pairs

# The runs are too short to learn, so the threshold makes every candidate admissible.
COMMON_SETTINGS = {"size": 16, "width": 4, "batch_size": 4, "epochs": 1, "threshold": 50}
TRANSLATOR_SETTINGS = COMMON_SETTINGS | {"encoder": "pixels"}
SETTINGS = {
    "train": TRANSLATOR_SETTINGS | {"checkpoints": 2},
    "select": TRANSLATOR_SETTINGS | {"workers": 0, "space": {"depth": [1, 2]}},
    "tune": TRANSLATOR_SETTINGS
    | {"workers": 0, "resource": 2, "eta": 2, "space": {"lr": {"low": 5e-4, "high": 4e-3}}},
    "demo": TRANSLATOR_SETTINGS | {"checkpoints": 1},
    "noise": COMMON_SETTINGS | {"method": "dcgan", "classes": True, "checkpoints": 2},
    "audit": {"size": 16, "encoder": "pixels"},
}


@pytest.fixture(scope="session")
def settings():
    """The settings of each run, by the name of its fixture."""
    return SETTINGS


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Directories of 20 images, the minimum for a calibration. `grouped` has two subdirectories."""
    root = tmp_path_factory.mktemp("images")
    source, truth = draw_pairs(20, seed=1)
    target = draw_pairs(20, seed=2)[1]
    mask = np.zeros((1, *source.shape[1:3]), np.uint8)
    mask[:, :16] = 255
    write_images(root / "grouped" / "first", target[:10])
    write_images(root / "grouped" / "second", target[10:] // 2)
    return SimpleNamespace(
        source=write_images(root / "source", source),
        target=write_images(root / "target", target),
        truth=write_images(root / "truth", truth),
        dim=write_images(root / "dim", truth - truth // 10),
        dark=write_images(root / "dark", truth // 2),
        grouped=root / "grouped",
        mask=write_images(root / "mask", mask) / "00.png",
    )


@pytest.fixture(scope="session")
def output_root(tmp_path_factory):
    """The fixture `NAME_result` writes to `output_root / NAME`."""
    return tmp_path_factory.mktemp("outputs")


@pytest.fixture(scope="session")
def get_result(request):
    """Return a function from NAME to `NAME_result`, which runs the command on first use."""
    return lambda name: request.getfixturevalue(f"{name}_result")


@pytest.fixture(scope="session")
def train_result(images, output_root):
    out = output_root / "train"
    return ganbound.train(images.source, images.target, out=out, **SETTINGS["train"])


@pytest.fixture(scope="session")
def select_result(images, output_root):
    out = output_root / "select"
    return ganbound.select(images.source, images.target, out=out, **SETTINGS["select"])


@pytest.fixture(scope="session")
def tune_result(images, output_root):
    return ganbound.tune(images.source, images.target, out=output_root / "tune", **SETTINGS["tune"])


@pytest.fixture(scope="session")
def demo_result(output_root):
    with mock.patch.multiple("ganbound.workflows.demo", **TINY_DEMO_CONSTANTS):
        return ganbound.demo(out=output_root / "demo", **SETTINGS["demo"])


@pytest.fixture(scope="session")
def noise_result(images, output_root):
    return ganbound.train(images.grouped, out=output_root / "noise", **SETTINGS["noise"])


@pytest.fixture(scope="session")
def audit_result(images, output_root):
    candidates = {"truth": images.truth, "dim": images.dim, "dark": images.dark}
    out = output_root / "audit"
    return ganbound.audit(
        images.source, images.target, candidates, inputs=images.source, out=out, **SETTINGS["audit"]
    )


@pytest.fixture(scope="session")
def score_result(train_result, images, output_root):
    out = output_root / "score"
    return ganbound.score(train_result, images.grouped, out=out, curves=True, mask=images.mask)


@pytest.fixture(scope="session")
def validate_result(train_result, images, output_root):
    out = output_root / "validate"
    return ganbound.validate(train_result, images.source, images.truth, out=out, mask=images.mask)


@pytest.fixture(scope="session")
def compare_result(images, output_root):
    return ganbound.compare(images.grouped, images.dark, out=output_root / "compare")


@pytest.fixture(scope="session")
def translate_result(train_result, images, output_root):
    """Every estimate exceeds `max_error`."""
    out = output_root / "translate"
    return ganbound.translate(train_result, images.source, out=out, max_error=1e-6)


@pytest.fixture(scope="session")
def generate_result(noise_result, output_root):
    return ganbound.generate(noise_result, out=output_root / "generate", count=2)

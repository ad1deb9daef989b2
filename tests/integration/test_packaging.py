"""The wheel, on an installation without extras."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from helpers.settings import TINY_DEMO_CONSTANTS
from packaging.requirements import Requirement

REPOSITORY_ROOT = Path(__file__).parents[2]
OPTIONAL_MODULES = "nibabel", "pydicom", "onnx", "onnxruntime", "ray", "tensorboard"
DEMO_DIRECTORY = "画像"

# Runs several command lines, since importing PyTorch for each would take most of the time.
# The process has no extras, and exits if it uses the network or forks.
DRIVER_SCRIPT = f"""
import json, os, sys
sys.modules |= dict.fromkeys({OPTIONAL_MODULES})
def exit_on_forbidden_event(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "os.fork"):
        os._exit(9)
sys.addaudithook(exit_on_forbidden_event)
import ganbound.cli.app, ganbound.workflows.demo
vars(ganbound.workflows.demo).update({TINY_DEMO_CONSTANTS})
assert ganbound.__file__.startswith(os.environ["PYTHONPATH"])
for name, arguments in json.loads(sys.argv[1]).items():
    sys.argv[1:] = arguments
    try:
        ganbound.cli.app.main()
    except SystemExit as error:
        print(f"{{name}} exited with {{error.code}}")
"""


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    builder = WheelBuilder(str(REPOSITORY_ROOT))
    [wheel_path] = builder.build(directory=str(directory), versions=["standard"])
    with zipfile.ZipFile(wheel_path) as archive:
        archive.extractall(directory / "site")
    return directory / "site"


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def completed_process(site_directory, working_directory, image_directories):
    options = "--epochs=1 --size=16 --width=4 --batch-size=32 --checkpoints=1 --threshold=50"
    image_paths = [*map(str, image_directories)]
    commands = {
        "demo": ["demo", "--out", DEMO_DIRECTORY, *options.split()],
        "tensorboard": ["train", *image_paths, "--out", "trained", "--tensorboard"],
        "ray": ["tune", *image_paths, "--out", "tuned", "--ray", "auto"],
        "onnx": ["export", DEMO_DIRECTORY, "--out", "model.onnx"],
    }
    # As in a log on Windows, the encoding lacks most characters.
    environment = os.environ | {"PYTHONPATH": str(site_directory), "PYTHONIOENCODING": "cp1252"}
    process = subprocess.run(
        [sys.executable, "-c", DRIVER_SCRIPT, json.dumps(commands)],
        cwd=working_directory,
        env=environment,
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr
    return process


def test_wheel_runs_demo_without_extras_or_network(completed_process, working_directory):
    assert b"demo exited with 0" in completed_process.stdout, completed_process.stderr
    assert b"True error" in completed_process.stdout
    assert (working_directory / DEMO_DIRECTORY / "report.html").exists()


def test_redirected_output_has_no_control_sequences(completed_process):
    assert not re.search(rb"\x1b|\r(?!\n)", completed_process.stdout + completed_process.stderr)


@pytest.mark.parametrize("extra", ["tensorboard", "ray", "onnx"])
def test_missing_extra_error_gives_install_command(extra, completed_process, working_directory):
    assert f"{extra} exited with 2".encode() in completed_process.stdout
    assert f'pip install ".[{extra}]"'.encode() in completed_process.stderr
    assert [path.name for path in working_directory.iterdir()] == [DEMO_DIRECTORY]


def test_wheel_includes_typing_marker(site_directory):
    assert (site_directory / "ganbound" / "py.typed").exists()


def test_wheel_metadata_excludes_torch_before_2_11(site_directory):
    [metadata_directory] = site_directory.glob("*.dist-info")
    requirements = map(Requirement, PathDistribution(metadata_directory).requires)
    [torch] = [requirement for requirement in requirements if requirement.name == "torch"]
    assert torch.marker is None
    assert list(torch.specifier.filter(["2.9.1", "2.10.0", "2.11.0"])) == ["2.11.0"]


def test_dependency_floors_equal_the_versions_that_ci_installs():
    metadata = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    lines = (REPOSITORY_ROOT / "constraints.txt").read_text().splitlines()
    assert not any("://" in line for line in lines)
    pins = dict(line.split()[0].split("==") for line in lines if not line.startswith("#"))
    for group in (
        metadata["build-system"]["requires"],
        metadata["project"]["dependencies"],
        *metadata["project"]["optional-dependencies"].values(),
    ):
        for requirement in map(Requirement, group):
            pin = pins[requirement.name]
            assert pin in requirement.specifier, requirement
            floors = [bound.version for bound in requirement.specifier if bound.operator == ">="]
            # `make floors` runs the floor of torch.
            assert floors == [pin] or requirement.name == "torch", requirement

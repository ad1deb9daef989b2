"""The documented settings and their values, as Python keywords and as TOML keys."""

import json
import tomllib
from pathlib import Path

import pytest

import ganbound

IMAGE_DIRECTORY = Path(__file__).parents[1] / "data" / "format-1" / "images"
MISSING_PATH = "does-not-exist"
# Command -> number of missing path arguments.
PATH_COUNTS = {
    "train": 2,
    "select": 2,
    "tune": 2,
    "audit": 1,
    "score": 2,
    "validate": 3,
    "compare": 2,
    "generate": 1,
}

# Setting -> documented values, or one example of a number.
DEVICES = ["auto", "cpu"]
RUN_VALUES = {
    "size": [32],
    "fit": ["scale", "crop"],
    "mri": ["auto", "source", "target", "both", "neither"],
    "minutes": [2.5],
    "epochs": [2],
    "seed": [1],
    "device": DEVICES,
    "tensorboard": [False],
    "witnesses": ["pool", "paper"],
    "pool_size": [3],
    "threshold": [0.5],
    "loss": ["l1", "l2"],
    "preset": ["default", "paper"],
    "depth": [3],
    "halvings": [3],
    "width": [8],
    "batch_size": [4],
    "lr": [0.002],
    "tones": ["unknown", "same", "inverted"],
}
SEARCH_VALUES = RUN_VALUES | {
    "workers": [0, 2],
    "space": [{"method": ["backgan", "discogan"]}, {"seed": [0, 1]}],
}
CANDIDATE_VALUES = {
    "direction": ["auto", "AtoB", "BtoA"],
    "candidate_size": [64],
    "value_range": ["auto", "unit", "signed"],
}
VALUES = {
    "train": RUN_VALUES
    | {"push": [1.0], "witness_epochs": [2], "boost": [1], "checkpoints": [3], "patience": [0]},
    "select": SEARCH_VALUES | {"configurations": [[{"depth": 1}, {"width": 8}]]},
    "tune": SEARCH_VALUES | {"resource": [27], "eta": [2]},
    "audit": RUN_VALUES
    | CANDIDATE_VALUES
    | {
        "push": [1.0],
        "sample": [16],
        "encoder": ["dinov2-small", "pixels"],
        "witnesses": ["auto", "none", "pool", "paper"],
    },
    "score": CANDIDATE_VALUES | {"epochs": [1], "minutes": [1], "push": [1.0], "device": DEVICES},
    "validate": {"coverage": [0.8], "groups": [True, False], "sample": [16], "device": DEVICES},
    "compare": {
        "features": ["pixels", "dinov2-small", "resnet-50"],
        "size": [32],
        "mri": ["auto", "both", "neither"],
        "groups": [True, False],
        "sample": [16],
    },
    "generate": {"count": [3], "seed": [1], "only": ["cat"], "device": DEVICES},
}
# Settings that are valid only together.
COMBINATIONS = [
    *(("train", {"method": "distancegan", "distance": v}) for v in ("centred", "pair", "self")),
    *(("train", {"method": "dtn", "features": v}) for v in ("edges", "resnet-50", "dinov2-small")),
    *(("train", {"method": "dcgan", "gan_loss": v}) for v in ("non-saturating", "minimax")),
    ("train", {"method": "adagan", "components": 2, "classes": True}),
    ("select", {"witnesses": "paper", "push": 1.0}),
    ("tune", {"space": {"lr": {"low": 1e-4, "high": 3e-3, "log": False}}}),
]
METHOD_PRESETS = {
    "backgan": ["default"],
    "discogan": ["default", "paper"],
    "distancegan": ["default", "paper"],
    "cyclegan": ["default", "paper"],
    "cut": ["default", "paper"],
    "fastcut": ["default", "paper"],
    "unit": ["default", "paper"],
    "dtn": ["default", "paper"],
    "dcgan": ["default", "paper"],
    "adagan": ["default", "paper"],
}
ENVIRONMENT_VARIABLES = ["GANBOUND_CACHE", "GANBOUND_GPU"]


def format_toml(value):
    match value:
        case dict():
            return "{" + ", ".join(f"{k} = {format_toml(v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(format_toml, value)) + "]"
    return json.dumps(value)


def get_error_message(command, directory, **keywords):
    """Call `command` on missing paths. It validates its settings first, and so never runs."""
    path_count = 1 if keywords.get("method") in ("dcgan", "adagan") else PATH_COUNTS[command]
    paths = [directory / MISSING_PATH] * path_count
    if command == "audit":
        # It opens both sets before it validates the settings, and the candidates afterwards.
        paths = [IMAGE_DIRECTORY / "source", IMAGE_DIRECTORY / "target", *paths]
    with pytest.raises(ganbound.InputError) as error:
        getattr(ganbound, command)(*paths, out=directory / "out", **keywords)
    return str(error.value)


def assert_settings_accepted(command, directory, settings):
    assert MISSING_PATH in get_error_message(command, directory, **settings), settings
    config = directory / "config.toml"
    config.write_text("\n".join(f"{k} = {format_toml(v)}" for k, v in settings.items()))
    method = {"method": settings["method"]} if "method" in settings else {}
    assert MISSING_PATH in get_error_message(command, directory, config=config, **method), settings


@pytest.mark.parametrize("command", VALUES)
def test_command_validates_settings_before_paths(command, tmp_path):
    """Otherwise `assert_settings_accepted` would pass for any setting."""
    message = get_error_message(command, tmp_path, unknown_setting=1)
    assert "unknown_setting" in message
    assert MISSING_PATH not in message


@pytest.mark.parametrize("command", VALUES)
def test_command_accepts_documented_values(command, tmp_path):
    for name, values in VALUES[command].items():
        for value in values:
            assert_settings_accepted(command, tmp_path, {name: value})


@pytest.mark.parametrize(("command", "settings"), COMBINATIONS)
def test_command_accepts_documented_combination(command, settings, tmp_path):
    assert_settings_accepted(command, tmp_path, settings)


def test_tune_has_ray_setting(tmp_path):
    """The conflict with `workers=0` ensures that no cluster is started or contacted."""
    message = get_error_message("tune", tmp_path, ray="local", workers=0)
    assert "ray" in message
    assert "workers" in message
    assert "Unknown setting" not in message


@pytest.mark.parametrize("method", METHOD_PRESETS)
def test_train_accepts_method_with_its_presets(method, tmp_path):
    for preset in METHOD_PRESETS[method]:
        assert_settings_accepted("train", tmp_path, {"method": method, "preset": preset})


@pytest.mark.parametrize("command", ["train", "select", "tune", "audit", "compare"])
def test_result_lists_documented_settings(command, get_result):
    assert VALUES[command].keys() <= get_result(command).settings.keys()


def test_best_toml_is_a_config_for_train(select_result, output_root, tmp_path):
    config = output_root / "select" / "best.toml"
    assert tomllib.loads(config.read_text(encoding="utf-8")) == select_result.best_settings
    assert MISSING_PATH in get_error_message("train", tmp_path, config=config)


@pytest.mark.parametrize("name", ENVIRONMENT_VARIABLES)
def test_package_names_environment_variable(name):
    """Their effects need CUDA or a slow disk, so the unit tests cover those."""
    paths = Path(ganbound.__file__).parent.rglob("*.py")
    assert any(f'"{name}"' in path.read_text(encoding="utf-8") for path in paths)

"""Every translation method through the commands, and users' own methods and feature maps."""

import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.files import read_csv, snapshot_directory, write_images
from helpers.methods import GAN_METHODS
from helpers.settings import TINY_SEARCH
from helpers.small_runs import SOURCE_IMAGES, TARGET_IMAGES, train_small_run
from torch import nn

import ganbound
from ganbound import InputError
from ganbound.methods import catalog
from ganbound.schemas.search_settings import SelectSettings

REPOSITORY_ROOT = Path(__file__).parents[2]
EXAMPLE_DIRECTORY = REPOSITORY_ROOT / "examples" / "gcgan"


def run_small_search(command, out, **settings):
    settings = TINY_SEARCH | settings
    return command(SOURCE_IMAGES, TARGET_IMAGES, out=out, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in GAN_METHODS if name != "backgan"])
def test_train_uses_method_as_candidate_and_witness(method, tmp_path):
    result = train_small_run(tmp_path, method=method, push=0.1)
    assert result.bound > result.estimate > 0
    assert any(witness.push for witness in result.witnesses)
    images = ganbound.score(result, SOURCE_IMAGES[:2]).images
    assert [image.estimate > 0 for image in images] == [True, True]


@pytest.mark.parametrize(
    ("witnesses", "methods"), [("pool", ["cyclegan", "fastcut", "dtn"]), ("paper", ["cut", "unit"])]
)
def test_select_estimates_each_method_of_space(witnesses, methods, tmp_path):
    result = run_small_search(
        ganbound.select, tmp_path, space={"method": methods}, witnesses=witnesses
    )
    assert [trial.settings["method"] for trial in result.trials if trial.estimate] == methods


def test_select_settings_apply_explicit_value_to_every_method():
    values = {"preset": "paper", "depth": 4, "space": {"method": ["discogan", "cyclegan"]}}
    settings = SelectSettings.from_config(None, values)
    assert [(m.depth, m.batch_size) for m in settings.list_methods()[1:]] == [(4, 64), (4, 1)]
    assert SelectSettings(**settings.model_dump()) == settings


def test_tune_searches_paper_space_for_unit(tmp_path):
    result = run_small_search(ganbound.tune, tmp_path, method="unit", resource=2, eta=2)
    assert list(result.trial(result.best).settings) == ["depth", "halvings", "lr"]
    assert result.best_settings["method"] == "unit"
    assert "features" not in result.best_settings


@pytest.mark.parametrize(
    ("command", "settings"),
    [("train", {"method": "cut"}), ("select", {"space": {"method": ["unit", "cut"]}})],
)
def test_command_rejects_unsupported_channels_before_training(command, settings, tmp_path):
    four_channels = np.concatenate([SOURCE_IMAGES, SOURCE_IMAGES[..., :1]], 3)
    run_command = getattr(ganbound, command)
    with pytest.raises(InputError, match="4 channels in the source and 3"):
        run_command(four_channels, SOURCE_IMAGES, out=tmp_path / "run", epochs=1, **settings)
    assert not (tmp_path / "run").exists()


def test_dtn_uses_feature_module_without_modifying_or_storing_it(tmp_path):
    torch.manual_seed(0)
    module, other_module = (nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)) for _ in range(2))
    initial_state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    result = train_small_run(tmp_path, method="dtn", features=module)
    assert result.candidates[0].losses["constancy"] > 0
    torch.testing.assert_close(module.state_dict(), initial_state)
    assert module.training
    assert module[0].weight.requires_grad
    assert len(ganbound.score(tmp_path, SOURCE_IMAGES[:2]).images) == 2
    assert train_small_run(tmp_path, method="dtn", features=module).best == result.best
    with pytest.raises(InputError, match="features was python:Sequential"):
        train_small_run(tmp_path, method="dtn", features=other_module)
    with pytest.raises(InputError, match="not stored"):
        ganbound.score(
            tmp_path, SOURCE_IMAGES[:1], exact=True, source=SOURCE_IMAGES, target=TARGET_IMAGES
        )


def test_dtn_does_not_diverge_on_blank_images(tmp_path):
    images = np.concatenate([SOURCE_IMAGES[:6], np.zeros_like(SOURCE_IMAGES[:2])])
    result = train_small_run(tmp_path, (images, TARGET_IMAGES), method="dtn", batch_size=1)
    assert result.divergence is None
    assert result.candidates[0].losses["constancy"] < 100


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda images: images.detach(), "pass gradients back"),
        (nn.Conv2d(5, 1, 1), r"shape \(2, 3, 16, 16\)"),
        (lambda images: images[:, 7], "out of bounds"),
        ("vgg", "edges, dinov2-small"),
    ],
    ids=["not-differentiable", "wrong-channels", "raises", "unknown-name"],
)
def test_dtn_rejects_unusable_features_before_training(features, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train_small_run(tmp_path / "run", method="dtn", features=features)
    assert not (tmp_path / "run").exists()


def test_dtn_paper_preset_finds_feature_model_from_any_working_directory(tmp_path, monkeypatch):
    import transformers  # Here, since it would slow the collection of every test.

    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    transformers.ResNetModel(config).save_pretrained(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    settings = {"method": "dtn", "preset": "paper", "features": "model", "size": 32}
    grayscale = write_images(tmp_path / "grayscale", SOURCE_IMAGES[..., 0])
    result = train_small_run(tmp_path / "run", (grayscale, TARGET_IMAGES), **settings)
    monkeypatch.chdir(tmp_path / "run")
    outputs = ganbound.translate(result, grayscale, checkpoint=result.scored).outputs
    assert outputs["00.png"].shape == (32, 32, 3)


@pytest.fixture
def plugin_site_directory(tmp_path, monkeypatch):
    """Install the example plug-in as pip would, with an additional entry point that is invalid."""
    project = tomllib.loads((EXAMPLE_DIRECTORY / "pyproject.toml").read_text())["project"]
    [(group, entry_points)] = project["entry-points"].items()
    site_directory = tmp_path / "site"
    metadata_directory = site_directory / "gcgan-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: gcgan\nVersion: 1.0\n")
    lines = [f"[{group}]", "invalid = json:loads", *map(" = ".join, entry_points.items())]
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))
    (site_directory / "gcgan.py").write_bytes((EXAMPLE_DIRECTORY / "gcgan.py").read_bytes())
    monkeypatch.syspath_prepend(site_directory)
    catalog._discover_plugins.cache_clear()
    yield site_directory
    catalog._discover_plugins.cache_clear()


def test_plugin_run_is_usable_only_while_plugin_is_installed(plugin_site_directory, tmp_path):
    result = train_small_run(tmp_path / "run", method="gcgan")
    assert result.bound > 0
    assert result.candidates[0].losses["geometry"] > 0
    assert len(ganbound.score(result, SOURCE_IMAGES[:2]).images) == 2

    expected = snapshot_directory(result.run)
    sys.path.remove(str(plugin_site_directory))
    catalog._discover_plugins.cache_clear()
    with pytest.raises(InputError, match="install the package"):
        ganbound.translate(result, SOURCE_IMAGES)
    assert snapshot_directory(result.run) == expected


@pytest.mark.slow
@pytest.mark.usefixtures("plugin_site_directory")
def test_select_trains_plugin_method_in_worker_process(tmp_path):
    space = {"method": ["backgan", "gcgan"]}
    result = run_small_search(ganbound.select, tmp_path / "run", space=space, workers=1)
    rows = read_csv(result.run / "trials.csv")
    assert [row["method"] for row in rows if float(row["estimate"]) > 0] == ["backgan", "gcgan"]


@pytest.mark.usefixtures("plugin_site_directory")
def test_train_rejects_entry_point_that_is_not_method(tmp_path):
    with pytest.raises(InputError, match="json:loads is not a method class"):
        train_small_run(tmp_path / "run", method="invalid")

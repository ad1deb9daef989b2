"""Generators from noise: training, ranking, classes and `generate`."""

import json
import shutil

import numpy as np
import pytest
from helpers.files import read_csv, write_images
from helpers.interruption import CallAfterSteps, raise_interrupt, send_sigint
from helpers.settings import TINY_SEARCH, TINY_TRAINING
from PIL import Image
from typer.testing import CliRunner

import ganbound
from ganbound import InputError
from ganbound.cli.app import app
from ganbound.images.shapes import draw_pairs

# A run from noise takes no `encoder`.
TINY_GAN_TRAINING, TINY_GAN_SEARCH = (
    {name: value for name, value in settings.items() if name != "encoder"} | {"method": "dcgan"}
    for settings in (TINY_TRAINING, TINY_SEARCH)
)
# It must be escaped in the report.
DARK_CLASS = "<b>dark"


@pytest.fixture(scope="module")
def class_directory(tmp_path_factory):
    root, images = tmp_path_factory.mktemp("classes"), draw_pairs(48, seed=4)[1]
    write_images(root / DARK_CLASS, images[:24] // 4)
    write_images(root / "light" / "nested", images[24:])
    return root


@pytest.fixture(scope="module")
def unconditional_run(tmp_path_factory, image_directories):
    out = tmp_path_factory.mktemp("unconditional")
    return ganbound.train(image_directories[0], out=out, **TINY_GAN_TRAINING)


@pytest.fixture(scope="module")
def conditional_run(tmp_path_factory, class_directory):
    settings = TINY_GAN_TRAINING | {"classes": True, "epochs": 25, "width": 8, "checkpoints": 2}
    return ganbound.train(class_directory, out=tmp_path_factory.mktemp("conditional"), **settings)


def read_images(directory):
    return [np.array(Image.open(path)) for path in sorted(directory.glob("*.png"))]


def read_checkpoints(result):
    return {path.name: path.read_bytes() for path in (result.run / "checkpoints").iterdir()}


def test_train_ranks_generators_by_frechet_distance_without_bound(unconditional_run):
    result = unconditional_run
    assert (result.estimate, result.bound, result.witnesses) == (None, None, [])
    rows = read_csv(result.run / "candidates.csv")
    usable = [row for row in rows if not row["flaw"]]
    assert result.best == min(usable, key=lambda row: float(row["frechet_distance"]))["name"]
    assert {(row["estimate"], row["bound"]) for row in rows} == {("nan", "nan")}
    assert "no estimate and no bound" in (result.run / "report.html").read_text(encoding="utf-8")


def test_generate_is_deterministic_for_seed(unconditional_run, tmp_path):
    arguments = ["generate", str(unconditional_run.run), "--out", str(tmp_path), "--count", "70"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    stored = json.loads((tmp_path / "result.json").read_bytes())
    assert stored["checkpoint"] == unconditional_run.best
    images = read_images(tmp_path)
    assert len({pixels.tobytes() for pixels in images}) == 70 and images[0].shape == (16, 16, 3)
    same_seed, other_seed = (
        ganbound.generate(unconditional_run, count=2, seed=seed).outputs for seed in (0, 1)
    )
    assert np.array_equal([*same_seed.values()], images[:2])
    assert not np.array_equal(other_seed["000000"], images[0])


def test_generate_rejects_unsafe_output_directory(unconditional_run, image_directories, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="is not empty"):
        ganbound.generate(unconditional_run, out=tmp_path)
    with pytest.raises(InputError, match=r"inside the input directory .*trainA"):
        ganbound.generate(unconditional_run, out=image_directories[0] / "samples")


def test_generate_leaves_no_files_after_interrupt(unconditional_run, tmp_path):
    progress = CallAfterSteps(2, raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        ganbound.generate(unconditional_run, out=tmp_path, count=70, progress=progress)
    assert [*tmp_path.iterdir()] == []


def test_commands_reject_run_of_other_model_type(unconditional_run, train_result, source_images):
    for command in (ganbound.translate, ganbound.score):
        with pytest.raises(InputError, match="Use `generate`"):
            command(unconditional_run, source_images)
    with pytest.raises(InputError, match="Use `translate`"):
        ganbound.generate(train_result)


def test_commands_reject_noise_method_with_two_sets(image_directories, tmp_path):
    with pytest.raises(InputError, match="Omit TARGET"):
        ganbound.train(*image_directories, out=tmp_path, **TINY_GAN_TRAINING)
    with pytest.raises(InputError, match="witness must translate"):
        ganbound.audit(*image_directories, image_directories[1], out=tmp_path, method="dcgan")
    with pytest.raises(InputError, match="trial cannot have method=dcgan"):
        ganbound.select(*image_directories, out=tmp_path, space={"method": ["backgan", "dcgan"]})


@pytest.mark.slow
def test_train_bounds_mean_image_of_each_class(conditional_run):
    result = conditional_run
    assert [(row.name, row.images) for row in result.classes] == [(DARK_CLASS, 24), ("light", 24)]
    assert result.bound > result.estimate > 0
    assert result.estimate == pytest.approx(np.mean([row.estimate for row in result.classes]))
    page = (result.run / "report.html").read_text(encoding="utf-8")
    assert "mean image" in page and DARK_CLASS not in page and "&lt;b&gt;dark" in page


def test_generate_writes_each_class_to_its_directory(conditional_run, tmp_path):
    result = ganbound.generate(conditional_run, out=tmp_path, count=20)
    assert result.outputs["light/000001"] == tmp_path / "light" / "000001.png"
    dark, light = (np.mean(read_images(tmp_path / name)) for name in (DARK_CLASS, "light"))
    assert light > dark + 60


def test_generate_draws_only_requested_class(conditional_run):
    assert [*ganbound.generate(conditional_run, count=1, only="light").outputs] == ["light/000000"]
    with pytest.raises(InputError, match="It has: <b>dark, light"):
        ganbound.generate(conditional_run, only="grey")


def test_generate_rejects_class_name_with_parent_directory(conditional_run, tmp_path):
    manifest = shutil.copytree(conditional_run.run, tmp_path / "run") / "run.json"
    manifest.write_text(manifest.read_text().replace('"light"', '"../light"'))
    with pytest.raises(InputError, match="is corrupt"):
        ganbound.generate(tmp_path / "run", out=tmp_path / "out")


@pytest.mark.parametrize(
    ("class_sizes", "message"),
    [
        ({"a": 8, "b": 8, "": 1}, "00.png is not in a subdirectory"),
        ({"a": 16}, "number of subdirectories is 1"),
        ({"a": 8, "b": 3}, "has only 3"),
    ],
)
def test_train_rejects_invalid_classes_before_writing(
    class_sizes, message, source_images, tmp_path
):
    for name, image_count in class_sizes.items():
        write_images(tmp_path / "data" / name, source_images[:image_count])
    with pytest.raises(InputError, match=message):
        ganbound.train(tmp_path / "data", out=tmp_path / "run", classes=True, **TINY_GAN_TRAINING)
    assert not (tmp_path / "run").exists()


def test_train_resumes_interrupted_mixture_exactly(class_directory, tmp_path):
    settings = TINY_GAN_TRAINING | {"method": "adagan", "classes": True, "epochs": 3}
    expected = ganbound.train(class_directory, out=tmp_path / "a", **settings)
    progress = CallAfterSteps(20, send_sigint)
    with pytest.raises(KeyboardInterrupt):
        ganbound.train(class_directory, out=tmp_path / "b", progress=progress, **settings)
    resumed = ganbound.train(class_directory, out=tmp_path / "b", **settings)
    assert read_checkpoints(resumed) == read_checkpoints(expected)
    assert resumed.candidates == expected.candidates
    assert len(ganbound.generate(resumed, count=3, checkpoint=resumed.scored).outputs) == 3


def test_select_ranks_generators_by_frechet_distance(image_directories, tmp_path):
    space = {"gan_loss": ["minimax", "non-saturating"], "method": ["dcgan", "adagan"]}
    images, settings = image_directories[0], TINY_GAN_SEARCH | {"batch_size": 4, "epochs": 3}
    result = ganbound.select(images, out=tmp_path / "search", space=space, **settings)
    usable = [trial for trial in result.trials if trial.usable]
    assert result.best == min(usable, key=lambda trial: trial.frechet_distance).name
    assert len(ganbound.generate(result, count=2).outputs) == 2
    config = result.run / "best.toml"
    retrained = ganbound.train(images, out=tmp_path / "run", config=config, epochs=1)
    assert retrained.settings["gan_loss"] == result.trial(result.best).settings["gan_loss"]


@pytest.mark.slow
def test_tune_evaluates_generators_without_witnesses(image_directories, tmp_path):
    settings = TINY_GAN_SEARCH | {"batch_size": 4, "epochs": 3, "workers": 1}
    result = ganbound.tune(image_directories[0], out=tmp_path, resource=3, **settings)
    assert result.witnesses == [] and any(trial.rungs for trial in result.trials)

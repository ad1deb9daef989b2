"""What a run stores, and what remains of it after a fault, a change or a move."""

import json
import os
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from helpers.encoders import save_vision_model
from helpers.files import snapshot_directory, write_images
from helpers.interruption import CallAfterSteps, raise_interrupt
from helpers.models import (
    INPUTS,
    MODEL_OUTPUTS,
    audit_models,
    create_brightening_model,
    to_uint8,
    write_brightening_model,
    write_task,
)
from helpers.settings import TINY_SEARCH
from helpers.small_runs import SOURCE_IMAGES, TARGET_IMAGES, train_small_run
from pydantic import BaseModel

import ganbound
from ganbound import InputError
from ganbound.formats import codec
from ganbound.formats.pixels import UnreadableImageError
from ganbound.runs.output_directory import OutputDirectory
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.run_settings import TrainSettings
from ganbound.storage.files import check_output_directory, write_atomic
from ganbound.storage.relative_paths import PathRelativizer, from_stored_path, to_stored_path
from ganbound.storage.run_directory import FORMAT, RunDirectory
from ganbound.training.trainer import Trainer


class NumberedResult(BaseModel):
    format: int = FORMAT
    number: int


def run_audit(root, *names, **settings):
    """Audit the candidates `names` of the directory `root`, which the `root` fixture describes."""
    paths = [root / name for name in ("run", "source", "target", "inputs")]
    candidates = [root / name if isinstance(name, str) else name for name in names]
    return audit_models(candidates, *paths, **settings)


def get_flaws(result):
    return {candidate.name: candidate.flaw for candidate in result.candidates}


def interrupt_move(monkeypatch, directory, move_index):
    """Raise KeyboardInterrupt in place of one move out of the staging directory."""
    replace, indices = Path.replace, iter(range(1000))

    def move_file(path, destination):
        is_commit = path.is_relative_to(directory) and ".staging" not in destination.parts
        if is_commit and next(indices) == move_index:
            raise KeyboardInterrupt
        return replace(path, destination)

    monkeypatch.setattr(Path, "replace", move_file)


@pytest.fixture(scope="module")
def original_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("original")
    write_task(root)
    for name in "good", "dim", "dark":
        write_images(root / name, to_uint8(MODEL_OUTPUTS[name]))
    (root / "empty").mkdir()
    assert run_audit(root, "dim", "dark", "empty").best == "dim"
    return root


@pytest.fixture
def root(original_root, tmp_path):
    """A task, outputs, and a finished audit of "dim", "dark" and "empty", moved together."""
    return shutil.copytree(original_root, tmp_path / "moved")


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    return train_small_run(tmp_path_factory.mktemp("trained"))


def test_failed_extension_preserves_finished_audit(root):
    files = snapshot_directory(root / "run")
    del files[root / "run" / ".files"]
    with (
        mock.patch("ganbound.workflows.audit.write_report", side_effect=OSError),
        pytest.raises(OSError),
    ):
        run_audit(root, "good")
    assert files.items() <= snapshot_directory(root / "run").items()
    assert ganbound.validate(root / "run", root / "inputs", root / "truth").scored == "dim"


@pytest.mark.parametrize("move_index", range(6))
def test_interrupted_commit_of_run_is_readable_and_completed(move_index, tmp_path, monkeypatch):
    def commit_files(number):
        with (output := OutputDirectory(tmp_path, [], is_run=True)).acquire_lock():
            content = NumberedResult(number=number)
            for name in "run.json", "state/scores.json", "heatmaps/0.png", f"heatmaps/{number}.png":
                write_atomic(output.staging_path / name, content.model_dump_json(indent=2))
            output.commit_result(content)

    commit_files(1)
    interrupt_move(monkeypatch, tmp_path, move_index)
    with pytest.raises(KeyboardInterrupt):
        commit_files(2)
    directory = RunDirectory(tmp_path)
    assert directory.read_manifest_json()["number"] == directory.read_result_json()["number"] == 2
    OutputDirectory(tmp_path, [], is_run=True).complete_pending_commit()
    files = [v for k, v in snapshot_directory(tmp_path).items() if not k.name.startswith(".")]
    assert [json.loads(content)["number"] for content in files] == [2] * 5


@pytest.mark.parametrize("move_index", range(4))
def test_interrupted_translate_is_finished_by_same_command(
    move_index, small_run, tmp_path, monkeypatch
):
    translate = partial(ganbound.translate, small_run, SOURCE_IMAGES[:2], out=tmp_path)
    interrupt_move(monkeypatch, tmp_path, move_index)
    with pytest.raises(KeyboardInterrupt):
        translate()
    translate()
    assert {path.name for path in tmp_path.iterdir()} == {"000000.png", "000001.png", "result.json"}
    with pytest.raises(InputError, match="not empty"):
        translate()


@pytest.mark.parametrize("command", ["score", "validate"])
def test_second_command_on_same_output_directory_is_refused(command, small_run, tmp_path):
    image_sets = [SOURCE_IMAGES, TARGET_IMAGES][: 1 + (command == "validate")]
    with OutputDirectory(tmp_path, []).acquire_lock(), pytest.raises(InputError, match="Another"):
        getattr(ganbound, command)(small_run, *image_sets, out=tmp_path)


@pytest.mark.parametrize("command", ["train", "select"])
def test_run_without_result_is_not_trained_again(command, tmp_path):
    run_command = partial(train_small_run, tmp_path)
    if command == "select":
        settings = TINY_SEARCH | {"epochs": 1, "space": {"depth": [1, 2]}, "out": tmp_path}
        arguments = ganbound.select, SOURCE_IMAGES, TARGET_IMAGES
        run_command = partial(*arguments, **settings)
    expected, files = run_command(), snapshot_directory(tmp_path)
    (tmp_path / "result.json").unlink()
    with mock.patch.object(Trainer, "run_step", side_effect=AssertionError):
        assert run_command().model_dump() == expected.model_dump()
    assert snapshot_directory(tmp_path) == files


def test_format_1_run_without_result_keeps_its_checkpoints(tmp_path):
    data = Path(__file__).parents[1] / "data" / "format-1"
    run = shutil.copytree(data / "noise", tmp_path / "run")
    (run / "result.json").unlink()
    files, settings = (
        snapshot_directory(run),
        json.loads((run / "run.json").read_text())["settings"],
    )
    with pytest.raises(InputError, match="has finished training"):
        ganbound.train(data / "images" / "target", out=run, **settings)
    assert snapshot_directory(run) == files


def test_audit_without_result_ranks_its_candidates_again(root):
    expected = StoredRun.from_path(root / "run", "cpu").result
    (root / "run" / "result.json").unlink()
    assert run_audit(root, "dark").candidates[:2] == expected.candidates[:2]


@pytest.mark.parametrize("failed_names", [None, {"03.png"}])
def test_repeated_audit_reads_unreadable_outputs_again(failed_names, root):
    decode_image = codec.decode_image

    def decode_or_raise(path, *arguments):
        if path.parent.name == "good" and path.name in (failed_names or {path.name}):
            raise UnreadableImageError("Input/output error")
        return decode_image(path, *arguments)

    with mock.patch.object(codec, "decode_image", decode_or_raise):
        assert "Input/output error" in run_audit(root, "good").candidate("good").note
    if failed_names is None:
        with (
            mock.patch("ganbound.workflows.audit.write_report", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            run_audit(root, "good")
    result = run_audit(root, "good")
    assert (result.best, result.compared_on, result.files["inputs"].used) == ("good", 16, 16)


def test_repeated_audit_runs_model_again_after_memory_error(root):
    model = write_brightening_model(root / "model.onnx")
    with mock.patch("onnxruntime.InferenceSession.run", side_effect=MemoryError):
        assert get_flaws(run_audit(root, model))["model.onnx"] == "broken"
    assert run_audit(root, model).best == "model.onnx"
    # The run alone is moved, and finds its model by its content.
    (root / "archive").mkdir()
    moved_run = (root / "run").rename(root / "archive" / "run")
    assert len(ganbound.translate(moved_run, INPUTS[:2]).outputs) == 2


def test_audit_measures_changed_candidate_and_drops_removed_one(root):
    shutil.move(root / "dim", root / "elsewhere")
    write_images(root / "empty", to_uint8(MODEL_OUTPUTS["good"]))
    result = run_audit(root, "dark")
    assert (result.best, get_flaws(result)["dim"]) == ("empty", "broken")
    assert any(note.startswith("dim was removed") for note in result.notes)
    shutil.move(root / "elsewhere", root / "dim")
    write_images(root / "empty", 0 * to_uint8(INPUTS))
    result = run_audit(root, "dark")
    assert (result.best, get_flaws(result)["empty"]) == ("dim", "constant")


def test_audit_copied_with_new_modification_times_validates_and_repeats(root):
    for path in root.rglob("*.png"):
        os.utime(path, (1, 1))
    result = ganbound.validate(root / "run", root / "inputs", root / "truth")
    assert result.candidate("dim").true_error < result.candidate("dark").true_error
    assert [*get_flaws(run_audit(root, "dim", "dark"))] == ["dim", "dark", "empty"]


def test_moved_audit_is_finished_already(root):
    files = snapshot_directory(root / "run")
    assert run_audit(root, "dim", "dark", "empty").best == "dim"
    assert snapshot_directory(root / "run") == files


def test_audit_stores_no_absolute_path_and_no_training_file_names(original_root):
    for path, content in snapshot_directory(original_root / "run").items():
        assert os.fsencode(original_root.parent) not in content, path
    assert ".png" not in (original_root / "run" / "inventory.json").read_text()


def test_run_with_encoder_directory_is_moved_alone(tmp_path):
    progress, encoder = mock.Mock(ganbound.Progress), save_vision_model(tmp_path / "encoder")
    train_small_run(tmp_path / "run", encoder=encoder, progress=progress)
    assert "contains copies of some of your images" in progress.say.mock_calls[-1].args[0]
    run = shutil.move(tmp_path / "run", tmp_path / "archive" / "old" / "run")
    assert len(ganbound.score(run, SOURCE_IMAGES[:2]).images) == 2
    ganbound.translate(run, SOURCE_IMAGES[:2], out=tmp_path / "archive" / "translated")
    for path, content in snapshot_directory(tmp_path / "archive").items():
        assert os.fsencode(tmp_path) not in content, path


@pytest.mark.parametrize("varies_features", [False, True])
def test_search_stores_relative_features_directory(varies_features, tmp_path):
    root = tmp_path / "user_name"
    directories = [str(save_vision_model(root / name, "resnet")) for name in ("first", "second")]
    settings = TINY_SEARCH | {"method": "dtn", "features": directories[0]}
    space = {"features": directories} if varies_features else {"depth": [1, 2]}
    arguments = SOURCE_IMAGES, TARGET_IMAGES
    result = ganbound.select(*arguments, out=root / "run", space=space, **settings)
    assert result.best_settings["features"] in directories
    for path, content in snapshot_directory(root / "run").items():
        assert b"user_name" not in content + os.fsencode(path.relative_to(root)), path

    moved = root.rename(tmp_path / "moved")
    expected = str(moved / Path(result.best_settings["features"]).name)
    assert TrainSettings.from_config(moved / "run" / "best.toml", {}).features == expected
    assert StoredRun.from_path(moved / "run", "cpu").result.best_settings["features"] == expected
    assert len(ganbound.translate(moved / "run", SOURCE_IMAGES[:1]).outputs) == 1


@pytest.mark.parametrize("set_name", ["source", "target"])
def test_run_moved_alone_refuses_output_directory_in_its_sets(set_name, original_root, tmp_path):
    run = shutil.copytree(original_root / "run", tmp_path / "archive" / "run")
    inputs, outputs = original_root / "inputs", original_root / "good"
    with pytest.raises(InputError, match=f"inside the input directory .*{set_name}"):
        ganbound.score(run, inputs, outputs=outputs, out=original_root / set_name / "new" / "out")


def test_exact_score_without_output_directory_writes_no_file(small_run):
    sets = {"source": SOURCE_IMAGES, "target": TARGET_IMAGES}
    with (
        mock.patch("ganbound.training.stage.save_tensors") as save_tensors,
        mock.patch("os.mkdir") as create_directory,
    ):
        result = ganbound.score(small_run, SOURCE_IMAGES[:1], exact=True, epochs=1, **sets)
    assert result.estimate > 0
    save_tensors.assert_not_called()
    create_directory.assert_not_called()


@pytest.mark.parametrize(
    ("path", "run", "expected"),
    [
        ("home/alice/data", "home/alice/runs/a", "../../data"),
        ("home/alice/data", "scratch/run", "~/data"),
        ("scratch/alice/my data", "home/alice/run", "../../../scratch/$USER/my data"),
        ("run/candidates/a", "run", "./candidates/a"),
    ],
)
def test_stored_path_omits_user_name(path, run, expected, tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home" / "alice"))
    path, run = tmp_path / path, tmp_path / run
    assert to_stored_path(str(path), run) == expected
    assert from_stored_path(expected, run) == str(path)
    convert_text = PathRelativizer(run, [path]).convert_value
    assert convert_text(f"Restore {path}. See a/b.") == f"Restore {expected}. See a/b."


@pytest.mark.parametrize("linked_name", ["linked", "linked/run"])
def test_output_directory_under_linked_input_subdirectory_is_refused(linked_name, tmp_path):
    for name in "source/group", "linked":
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "source" / "group" / "link").symlink_to(tmp_path / linked_name)
    (tmp_path / "source" / "loop").symlink_to(tmp_path / "source")
    check_output_directory(tmp_path / "run", [tmp_path / "source"])
    with pytest.raises(InputError, match="inside the input directory"):
        check_output_directory(tmp_path / "linked" / "run", [tmp_path / "source"])


def test_read_only_output_directory_is_refused_unless_nothing_is_written(root, monkeypatch):
    # Permissions do not restrict the superuser, who may run the tests.
    monkeypatch.setattr(os, "access", lambda path, mode, **_: not mode & os.W_OK)
    with pytest.raises(InputError, match="not a writable directory"):
        OutputDirectory(root / "new" / "out", [])
    with pytest.raises(InputError, match="not a writable directory"):
        run_audit(root, "good")
    assert run_audit(root, "dim").best == "dim"


def test_write_atomic_accepts_name_of_maximum_length(tmp_path):
    write_atomic(path := tmp_path / ("a" * 251 + ".png"), "content")
    assert [*tmp_path.iterdir()] == [path]


def test_user_checkpoint_is_not_listed(small_run, tmp_path):
    run = shutil.copytree(small_run.run, tmp_path / "run")
    write_atomic(run / "checkpoints" / "backup.safetensors", "")
    assert RunDirectory(run).list_checkpoint_names() == [small_run.scored]
    (run / "result.json").unlink()
    assert RunDirectory(run).list_checkpoint_names() == [small_run.scored]


def test_added_candidate_preserves_event_files_and_user_files(root):
    names = "tensorboard/events.out.tfevents.1", "candidates/a.safetensors", "checkpoints/a.txt"
    for name in names:
        write_atomic(root / "run" / name, "content")
    with (root / "run" / ".files").open("a") as file:
        file.write(f"\n{json.dumps(names[0])}")
    assert run_audit(root, "good").best == "good"
    assert all((root / "run" / name).exists() for name in names)


def test_interrupted_audit_replaces_its_in_memory_candidate(root):
    audit = partial(audit_models, create_brightening_model(), root / "new", root / "source")
    audit = partial(audit, root / "target", inputs=None)
    with (
        mock.patch("ganbound.runs.active_run.InputSample") as sample_class,
        pytest.raises(KeyboardInterrupt),
    ):
        audit(progress=CallAfterSteps(1, raise_interrupt))
    # The source images are sampled once, for both the estimator and the comparison.
    sample_class.from_images.assert_not_called()
    assert get_flaws(audit()) == {"lambda": None}

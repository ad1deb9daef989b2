import json
from functools import partial
from pathlib import Path

import pytest
from helpers.files import snapshot_directory, write_images
from helpers.interruption import CallAfterSteps
from helpers.settings import TINY_WITNESS_AUDIT
from helpers.small_runs import (
    SOURCE_IMAGES,
    TARGET_IMAGES,
    TRUE_OUTPUTS,
    train_small_run,
)
from pydantic import BaseModel

import ganbound
from ganbound.errors import InputError
from ganbound.runs.output_directory import OutputDirectory
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import FORMAT

RUN_SUBDIRECTORIES = "heatmaps", "state", "checkpoints", "witnesses", "outputs", "consistency"


class EmptyResult(BaseModel):
    format: int = FORMAT


def open_run(path):
    """Return the `OutputDirectory` of the run in `path`, which is started if necessary."""
    write_atomic(path / "run.json", json.dumps({"format": FORMAT}))
    return OutputDirectory(path, [], is_run=True)


def list_visible_files(directory):
    names = (path.relative_to(directory).as_posix() for path in snapshot_directory(directory))
    return {name for name in names if name not in (".lock", ".files")}


def write_user_files(run_path):
    """Add files with the suffixes of the run's own. Return their contents by path."""
    contents = {
        run_path / subdirectory / name: f"{subdirectory}/{name}".encode()
        for subdirectory in (".", *RUN_SUBDIRECTORIES)
        for name in ("notes.txt", "user.png", "user.safetensors", "backup/00.png")
    }
    for path, content in contents.items():
        write_atomic(path, content, durable=False)
    return contents


@pytest.mark.parametrize("is_run", [False, True])
def test_output_directory_rejects_nonempty_directory(is_run, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=r"contains notes\.txt"):
        OutputDirectory(tmp_path, [], is_run)


def test_output_directory_rejects_run_unless_is_run(tmp_path):
    open_run(tmp_path)
    with pytest.raises(InputError, match="not empty"):
        OutputDirectory(tmp_path, [])


def test_output_directory_rejects_path_inside_input(tmp_path):
    with pytest.raises(InputError, match="inside the input directory"):
        OutputDirectory(tmp_path / "out", [None, tmp_path])


@pytest.mark.parametrize("is_run", [False, True])
def test_acquire_lock_rejects_second_command_and_preserves_first(is_run, tmp_path):
    first, second = (OutputDirectory(tmp_path / "out", [], is_run) for _ in range(2))
    with first.acquire_lock():
        write_atomic(first.staging_path / "report.html", "first")
        # Twice, since a rejected command must not release the lock.
        for _ in range(2):
            with pytest.raises(InputError, match="Another command"), second.acquire_lock():
                pass
        first.commit_result(EmptyResult())
    assert (first.path / "report.html").read_text() == "first"


def test_acquire_lock_rejects_directory_that_was_filled_after_construction(tmp_path):
    first, second = (OutputDirectory(tmp_path, []) for _ in range(2))
    with first.acquire_lock():
        first.commit_result(EmptyResult())
    with pytest.raises(InputError, match="not empty"), second.acquire_lock():
        pass
    assert list_visible_files(tmp_path) == {"result.json"}


def test_acquire_lock_discards_staged_files_of_killed_command(tmp_path):
    output = OutputDirectory(tmp_path, [])
    write_atomic(output.staging_path / "stale.png", "")
    with OutputDirectory(tmp_path, []).acquire_lock():
        output.commit_result(EmptyResult())
    assert list_visible_files(tmp_path) == {"result.json"}


@pytest.mark.parametrize("is_run", [False, True])
@pytest.mark.parametrize("is_existing", [False, True])
def test_failed_command_leaves_nothing(is_run, is_existing, tmp_path):
    output = OutputDirectory(tmp_path if is_existing else tmp_path / "out", [], is_run)
    with pytest.raises(KeyboardInterrupt), output.acquire_lock():
        write_atomic(output.staging_path / "heatmaps" / "00.png", "")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_failed_command_preserves_previous_results_of_run(tmp_path):
    output = open_run(tmp_path)
    with output.acquire_lock():
        write_atomic(output.staging_path / "report.html", "first")
        output.commit_result(EmptyResult())
    expected = snapshot_directory(tmp_path)
    with pytest.raises(KeyboardInterrupt), output.acquire_lock():
        write_atomic(output.staging_path / "report.html", "second")
        raise KeyboardInterrupt
    assert snapshot_directory(tmp_path) == expected


def test_scratch_files_survive_interruption_until_commit(tmp_path):
    output = OutputDirectory(tmp_path / "out", [])
    with pytest.raises(KeyboardInterrupt), output.acquire_lock():
        write_atomic(output.scratch_path / "state", "step 3")
        raise KeyboardInterrupt
    output = OutputDirectory(tmp_path / "out", [])
    with output.acquire_lock():
        assert (output.scratch_path / "state").read_text() == "step 3"
        output.commit_result(EmptyResult())
    assert [path.name for path in output.path.iterdir()] == ["result.json"]


def test_commit_result_writes_result_after_staged_files_and_before_deletions(tmp_path, monkeypatch):
    output, replace, files_before_result = open_run(tmp_path), Path.replace, set()

    def record_replace(path, destination):
        if destination.name == "result.json":
            files_before_result.update(list_visible_files(tmp_path))
        return replace(path, destination)

    monkeypatch.setattr(Path, "replace", record_replace)
    with output.acquire_lock():
        write_atomic(output.run.get_state_path("training"), "")
        for name in "report.html", "heatmaps/00.png":
            write_atomic(output.staging_path / name, "")
            assert not (tmp_path / name).exists()
        output.commit_result(EmptyResult())
    assert files_before_result >= {"report.html", "heatmaps/00.png", "state/training.safetensors"}
    assert not (tmp_path / "state").exists()


def test_commit_result_deletes_only_own_files_that_are_not_retained(tmp_path):
    first = open_run(tmp_path)
    with first.acquire_lock():
        write_atomic(first.run.get_witness_path("old"), "")
        write_atomic(first.staging_path / "heatmaps" / "old.png", "")
        first.commit_result(EmptyResult(), [first.run.get_witness_path("old")])
    user_files = write_user_files(tmp_path)
    second = open_run(tmp_path)
    with second.acquire_lock():
        write_atomic(second.run.get_checkpoint_path("retained"), "")
        write_atomic(second.staging_path / "heatmaps" / "new.png", "")
        # Resolving the path of an existing file must not make it the run's own.
        assert second.run.get_checkpoint_path("user") in user_files
        second.commit_result(EmptyResult(), [second.run.get_checkpoint_path("retained")])
    user_names = {path.relative_to(tmp_path).as_posix() for path in user_files}
    own_names = {"run.json", "result.json", "checkpoints/retained.safetensors", "heatmaps/new.png"}
    assert list_visible_files(tmp_path) == own_names | user_names


def test_commit_result_deletes_working_files_of_killed_commands(tmp_path):
    for name in "first", "second":
        output = open_run(tmp_path)
        with output.acquire_lock():
            path = output.run.get_state_path(name)
            write_atomic(path.with_name(f"{path.name}.partial"), "")
        with (tmp_path / ".files").open("a") as file:
            file.write('\n"state/truncated')
    output = open_run(tmp_path)
    with output.acquire_lock():
        output.commit_result(EmptyResult())
    assert list_visible_files(tmp_path) == {"run.json", "result.json"}


def test_commit_result_ignores_listed_paths_outside_directory(tmp_path):
    output, sibling = open_run(tmp_path / "run"), tmp_path / "run-backup"
    for path in sibling / "notes.txt", sibling / "notes.txt.partial", output.path / "listed.txt":
        write_atomic(path, "content")
    (sibling / "empty").mkdir()
    names = ["../run-backup/notes.txt", "../run-backup/empty/missing", str(sibling / "notes.txt")]
    names += ["state/../../run-backup/notes.txt", "..", "", "listed.txt"]
    write_atomic(output.path / ".files", "\n".join(map(json.dumps, names)))
    with output.acquire_lock():
        output.commit_result(EmptyResult())
    assert {path.name for path in sibling.iterdir()} == {"notes.txt", "notes.txt.partial", "empty"}
    assert not (output.path / "listed.txt").exists()


def test_commit_result_deletes_nothing_through_symbolic_link(tmp_path):
    output, sibling = open_run(tmp_path / "run"), tmp_path / "sibling"
    write_atomic(sibling / "notes.txt", "content")
    try:
        (output.path / "state").symlink_to(sibling, target_is_directory=True)
    except OSError:
        pytest.skip("requires permission to create symbolic links")
    write_atomic(output.path / ".files", json.dumps("state/notes.txt"))
    with output.acquire_lock():
        output.commit_result(EmptyResult())
    assert (sibling / "notes.txt").exists()


# Which files a run registers depends on the command, so these two tests run real ones.


def test_user_files_survive_finishing_train(tmp_path):
    user_files = {}
    progress = CallAfterSteps(1, lambda: user_files.update(write_user_files(tmp_path)))
    train_small_run(tmp_path, progress=progress)
    assert user_files
    assert user_files.items() <= snapshot_directory(tmp_path).items()
    assert not (tmp_path / "state" / "training.safetensors").exists()


def test_user_files_survive_adding_candidate_to_audit(tmp_path):
    run_path, settings = tmp_path / "run", TINY_WITNESS_AUDIT | {"pool_size": 2}
    source = write_images(tmp_path / "source", SOURCE_IMAGES)
    audit = partial(ganbound.audit, source, TARGET_IMAGES, out=run_path, **settings)
    audit(write_images(tmp_path / "dark", TRUE_OUTPUTS // 2))
    assert (run_path / "heatmaps" / "07.png").exists()
    user_files = write_user_files(run_path)
    assert audit(write_images(tmp_path / "exact", TRUE_OUTPUTS[:7])).scored == "exact"
    assert user_files.items() <= snapshot_directory(run_path).items()
    # The new best candidate has no output for this input, so the old heat map is deleted.
    assert not (run_path / "heatmaps" / "07.png").exists()

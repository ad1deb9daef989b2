"""The `--out` directory of any command: it locks, stages and commits."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from ganbound.errors import InputError
from ganbound.options import PathLike, to_path
from ganbound.runs.file_list import delete_listed_files, format_file_list
from ganbound.storage.files import (
    PARTIAL_SUFFIX,
    check_directory_empty,
    check_directory_writable,
    check_output_directory,
    write_atomic,
)
from ganbound.storage.relative_paths import PathRelativizer
from ganbound.storage.run_directory import (
    FILE_LIST,
    MANIFEST_FILE,
    RESULT_FILE,
    STAGING_DIRECTORY,
    RunDirectory,
    read_file_list,
)

_LOCK_FILE = ".lock"
# In a directory that is not a run: the files of a commit, until that is complete.
_UNCOMMITTED_LIST = ".uncommitted"
_SCRATCH_DIRECTORY = ".scratch"


class OutputDirectory:
    """A command writes its results to `staging_path` under `acquire_lock`, then commits them.

    `result.json` is moved last, so its presence means that the results are complete. The next
    `acquire_lock` completes an interrupted commit of a run, and undoes that of any other command.

    A run also writes working files in place, through `run`. Those are listed in the directory,
    and no file that is not listed is ever deleted.
    """

    def __init__(
        self, path: PathLike, input_directories: Iterable[Path | None], is_run: bool = False
    ) -> None:
        """Refuse a `path` within an input directory, or with content other than an `is_run` run."""
        self.path, self._is_run = to_path(path), is_run
        self.staging_path = self.path / STAGING_DIRECTORY
        # For state that outlives an interruption, and is deleted by the commit.
        self.scratch_path = self.path / _SCRATCH_DIRECTORY
        self._own_files: set[str] = set()
        self._known_paths = [directory for directory in input_directories if directory is not None]
        check_output_directory(self.path, self._known_paths)
        self._check_content()
        if not RunDirectory(self.path).is_finished:  # A finished run may be only read.
            check_directory_writable(self.path)

    @property
    def run(self) -> RunDirectory:
        """Requires the lock. Each path that it resolves, and that is new, is the run's own."""
        return RunDirectory(self.path, self._register_new_file)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        own_directories = {Path(name).parent for name in read_file_list(self.path / FILE_LIST)}
        for directory in sorted({Path(), *own_directories}):
            check_directory_writable(self.path / directory)
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK_FILE).acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another command is writing to {self.path}. Wait for it, or use another --out."
            ) from None
        try:
            with lock:
                self._recover_commit()
                self._check_content()
                self._own_files = read_file_list(self.path / FILE_LIST)
                shutil.rmtree(self.staging_path, ignore_errors=True)
                try:
                    yield
                finally:
                    if not self._has_pending_commit:
                        shutil.rmtree(self.staging_path, ignore_errors=True)
        finally:
            if not (self._is_run and RunDirectory(self.path).is_started):
                (self.path / _LOCK_FILE).unlink(missing_ok=True)
            if is_new:
                with suppress(OSError):
                    self.path.rmdir()

    def complete_pending_commit(self) -> None:
        """Call it without the lock, before deciding whether a run is finished."""
        if self._has_pending_commit:
            with self.acquire_lock():
                pass

    def register_files(self, paths: Iterable[Path]) -> None:
        """Record that the run wrote `paths`, or is about to."""
        if names := self._get_relative_names(paths) - self._own_files:
            with (self.path / FILE_LIST).open("a", encoding="ascii") as file:
                file.write(format_file_list(names))
            self._own_files |= names

    def add_known_paths(self, paths: Iterable[Path]) -> None:
        """Add to the input directories, which `relativize_paths` recognizes."""
        self._known_paths += paths

    def relativize_paths(self, *models: BaseModel) -> None:
        """Make the paths in the notes and settings of `models` relative, before they are stored."""
        relativizer = PathRelativizer(self.path, self._known_paths)
        for model in models:
            relativizer.convert_model(model)

    def get_committed_path(self, staged_path: Path) -> Path:
        return self.path / staged_path.relative_to(self.staging_path)

    def commit_result(self, result: BaseModel, retained_paths: Collection[Path] = ()) -> None:
        """Move the staged files into place. Then delete the run's files that are not retained."""
        self.relativize_paths(result)
        write_atomic(self.staging_path / RESULT_FILE, result.model_dump_json(indent=2))
        staged = (path for path in self.staging_path.rglob("*") if path.is_file())
        names = self._get_relative_names(map(self.get_committed_path, staged))
        if self._is_run:
            retained = self._get_relative_names(path for path in retained_paths if path.exists())
            self._own_files = (names - {MANIFEST_FILE, RESULT_FILE}) | (self._own_files & retained)
            # From this write on, the new result counts, and no step requires disk space.
            write_atomic(self.staging_path / FILE_LIST, format_file_list(self._own_files))
            self._apply_run_commit()
        else:
            write_atomic(self.path / _UNCOMMITTED_LIST, format_file_list(names))
            self._move_staged_files()
            (self.path / _UNCOMMITTED_LIST).unlink()

    @property
    def _has_pending_commit(self) -> bool:
        return self._is_run and RunDirectory(self.path).has_pending_commit

    def _recover_commit(self) -> None:
        if self._has_pending_commit:
            self._apply_run_commit()
        elif not self._is_run and (path := self.path / _UNCOMMITTED_LIST).exists():
            delete_listed_files(self.path, read_file_list(path))
            path.unlink()

    def _apply_run_commit(self) -> None:
        """Each step may be repeated."""
        self._move_staged_files()
        old_list, new_list = self.path / FILE_LIST, self.staging_path / FILE_LIST
        delete_listed_files(self.path, read_file_list(old_list) - read_file_list(new_list))
        new_list.replace(old_list)

    def _move_staged_files(self) -> None:
        _merge_directory(self.staging_path, self.path, {RESULT_FILE, FILE_LIST})
        if (result_path := self.staging_path / RESULT_FILE).exists():
            result_path.replace(self.path / RESULT_FILE)
        shutil.rmtree(self.scratch_path, ignore_errors=True)

    def _check_content(self) -> None:
        if self._is_run and (run := RunDirectory(self.path)).is_started:
            run.read_manifest_json()
            return
        leftovers = [_LOCK_FILE, STAGING_DIRECTORY, _SCRATCH_DIRECTORY]
        if self._is_run:
            leftovers += [FILE_LIST, MANIFEST_FILE + PARTIAL_SUFFIX]
        else:
            leftovers += [_UNCOMMITTED_LIST, _UNCOMMITTED_LIST + PARTIAL_SUFFIX]
            uncommitted_names = read_file_list(self.path / _UNCOMMITTED_LIST)
            leftovers += {name.partition("/")[0] for name in uncommitted_names}
        check_directory_empty(self.path, leftovers)

    def _register_new_file(self, path: Path) -> None:
        if not path.exists():
            self.register_files([path])

    def _get_relative_names(self, paths: Iterable[Path]) -> set[str]:
        return {path.relative_to(self.path).as_posix() for path in paths}


@contextmanager
def acquire_optional_lock(output: OutputDirectory | None) -> Iterator[None]:
    """For the commands whose `out` is optional."""
    if output is None:
        yield
    else:
        with output.acquire_lock():
            yield


def _merge_directory(source: Path, destination: Path, excluded_names: Collection[str] = ()) -> None:
    for entry in [entry for entry in source.iterdir() if entry.name not in excluded_names]:
        if entry.is_dir() and (destination / entry.name).is_dir():
            _merge_directory(entry, destination / entry.name)
        else:
            entry.replace(destination / entry.name)

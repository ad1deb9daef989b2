"""`audit --watch`: audits paths again whenever another program has finished writing to them."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import sleep
from typing import Any

from ganbound.errors import InputError
from ganbound.evaluation.cached_outputs import OutputsCache
from ganbound.progress import Progress
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import get_candidate_key
from ganbound.schemas.results import AuditResult

# Files that have not changed for this long count as written.
POLL_SECONDS = 2.0
# A directory that is always being written to is audited after this many polls nonetheless.
_MAX_UNSETTLED_POLLS = 30
# Logs grow at every step, and are no reason for an audit.
_LOG_MARKERS = ".txt", ".log", ".csv", ".json", ".html", ".tfevents."

# By file path, its size and modification time.
type _Snapshot = dict[Path, tuple[int, int]]


def watch_paths(
    paths: Mapping[Any, Path], audit_paths: Callable[..., AuditResult], progress: Progress
) -> AuditResult | None:
    """Run until a KeyboardInterrupt, and return the latest result, if any.

    Args:
        paths: By candidate argument, its path, which need not exist yet.
        audit_paths: Takes the arguments whose paths have files, and a `progress`.
        progress: Receives each message of the audits once.
    """
    result, audit_progress = None, _DeduplicatingProgress(progress)
    audited: list[_Snapshot] = [{} for _ in paths]
    previous, unsettled_count = audited, 0
    with suppress(KeyboardInterrupt):
        progress.say(f"Watching {', '.join(map(str, paths))}. Press Ctrl-C to end.")
        while True:
            current = [*map(_take_snapshot, paths.values())]
            unsettled_count = 0 if current == previous else unsettled_count + 1
            if current != audited and unsettled_count % _MAX_UNSETTLED_POLLS == 0:
                audited = current
                arguments = [x for x, snapshot in zip(paths, current, strict=True) if snapshot]
                try:
                    result = audit_paths(arguments, progress=audit_progress)
                    progress.say(_describe_result(result))
                except (InputError, OSError) as error:
                    progress.say(f"Waiting for the next change. {error}")
            previous = current
            sleep(POLL_SECONDS)
    return result


def drop_unreadable_candidates(
    specs: list[CandidateSpec], cache: OutputsCache, progress: Progress
) -> None:
    """Remove the measured `specs` that are half-written or deleted. A later audit tries again."""
    for spec in specs.copy():
        metadata = cache.load_outputs(get_candidate_key(spec)).metadata
        if metadata.flaw in ("broken", "incomplete"):
            progress.say(f"Skipped {spec.name} until it changes. {metadata.note}".strip())
            specs.remove(spec)
    if not specs:
        raise InputError("No candidate is readable.")


def _take_snapshot(path: Path) -> _Snapshot:
    snapshot = {}
    files = [Path(root, name) for root, _, names in os.walk(path) for name in names]
    for file in files if path.is_dir() else [path]:
        if not any(marker in file.name for marker in _LOG_MARKERS):
            with suppress(OSError):  # It was deleted since it was listed.
                status = file.stat()
                snapshot[file] = status.st_size, status.st_mtime_ns
    return snapshot


def _describe_result(result: AuditResult) -> str:
    best = f"the best is {result.best}" if result.best else "none can be selected"
    return f"{result.status}: {best}, of {len(result.candidates)}. The report is up to date."


class _DeduplicatingProgress(Progress):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._messages: set[str] = set()

    def say(self, message: str) -> None:
        if message not in self._messages:
            self._messages.add(message)
            self._progress.say(message)

    def update(self, task: str, fraction: float, seconds_left: float | None = None) -> None:
        self._progress.update(task, fraction, seconds_left)

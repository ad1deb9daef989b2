"""The console, and progress reports on standard error."""

import time
from typing import Self, override

import rich.progress
from rich.console import Console

from ganbound.progress import Progress

_FIRST_LOG_DELAY_SECONDS, _LOG_INTERVAL_SECONDS = 1, 15


def create_console(stderr: bool = False) -> Console:
    # File names must not be parsed as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class TerminalProgress(Progress):
    """Shows a progress bar on a terminal, and otherwise logs a plain line at intervals."""

    def __init__(self) -> None:
        self._console = create_console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[time_left]}"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._task_id = self._bar.add_task("Starting", total=1, time_left="")
        self._next_log_time = time.monotonic() + _FIRST_LOG_DELAY_SECONDS

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    @override
    def say(self, message: str) -> None:
        self._console.print(message)

    @override
    def update(self, task: str, fraction: float, seconds_left: float | None = None) -> None:
        time_left = ""
        if seconds_left is not None:
            time_left = "{}:{:02d} left".format(*divmod(round(seconds_left), 60))
        if self._console.is_terminal:
            self._bar.update(
                self._task_id, description=task, completed=fraction, time_left=time_left
            )
        elif time.monotonic() > self._next_log_time:
            self._next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
            self.say(f"{task} {fraction:.0%} {time_left}".strip())

"""Interrupts a command from within its progress reports."""

import signal

import ganbound

_PREPARATION_TASKS = ("Reading", "Fitting", "Measuring", "Scoring")


class CallAfterSteps(ganbound.Progress):
    """Calls `callback` once, after `step_count` reports of training or ranking."""

    def __init__(self, step_count, callback):
        self.step_count, self.callback = step_count, callback

    def update(self, task, fraction, seconds_left=None):
        if not task.startswith(_PREPARATION_TASKS):
            self.step_count -= 1
            if self.step_count == 0:
                self.callback()


def send_sigint():
    signal.raise_signal(signal.SIGINT)


def raise_interrupt():
    """Unlike a signal, it leaves the command no time to save its state."""
    raise KeyboardInterrupt

"""Deferred handling of SIGINT and SIGTERM, so that training can save its state before exiting."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupts(interrupt_event: threading.Event) -> Iterator[None]:
    """Set `interrupt_event` on the first SIGINT or SIGTERM; raise KeyboardInterrupt on the next.

    Has no effect outside the main thread, because only that thread can install signal handlers.
    """

    def handle_signal(*_: object) -> None:
        if interrupt_event.is_set():
            raise KeyboardInterrupt
        interrupt_event.set()

    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {number: signal.signal(number, handle_signal) for number in signal_numbers}
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)

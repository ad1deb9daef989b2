import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ganbound.training.interrupts import defer_interrupts


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_defer_interrupts_defers_only_first_signal(signal_number):
    interrupt_event, previous_handler = threading.Event(), signal.getsignal(signal_number)
    with defer_interrupts(interrupt_event):
        signal.raise_signal(signal_number)
        assert interrupt_event.is_set()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal_number)
    assert signal.getsignal(signal_number) is previous_handler


def test_defer_interrupts_installs_no_handler_outside_main_thread():
    def get_active_handler():
        with defer_interrupts(threading.Event()):
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(get_active_handler).result() is signal.getsignal(signal.SIGINT)

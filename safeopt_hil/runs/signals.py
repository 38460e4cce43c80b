"""Signals only set a flag, because a half-written command is itself a hazard."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


@contextmanager
def stop_on_signals(abort: threading.Event) -> Iterator[list[int]]:
    """Within this, a signal that would end the process sets `abort`. Yields the numbers of those caught.

    Only the main thread can catch signals, so in any other this does nothing. `nohup` is respected.
    """
    caught: list[int] = []

    def flag(number: int, _frame: object) -> None:
        caught.append(number)
        if not abort.is_set() and len(caught) == 1:  # Event.set holds a lock that a second signal must not wait for
            abort.set()

    before = {}
    if threading.current_thread() is threading.main_thread():
        for name in _NAMES:
            number = getattr(signal, name, None)
            if number is not None and (name != "SIGHUP" or signal.getsignal(number) is not signal.SIG_IGN):
                before[number] = signal.signal(number, flag)
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

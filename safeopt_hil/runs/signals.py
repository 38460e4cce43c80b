"""Signals only set a flag, because a half-written command is itself a hazard."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from safeopt_hil.runs.console_close import holding_off_close

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_BACKGROUND = ("SIGTTIN", "SIGTTOU")
"""These suspend a background job that uses its terminal."""
_SUSPENDING = ("SIGTSTP", *_BACKGROUND)
"""A suspended process cannot stop its train, and would fire again when it is continued."""
_MAY_STAY_IGNORED = ("SIGHUP", *_BACKGROUND)


@contextmanager
def stop_on_signals(abort: threading.Event, *, may_suspend: bool = False) -> Iterator[list[int]]:
    """Within this, a signal that would end or suspend the process sets `abort`. Yields the numbers of those caught.

    Only the main thread can catch signals, so in any other this does nothing. `nohup` is respected.
    On Windows, closing the console sets `abort` too, in any thread.
    `may_suspend` leaves Ctrl-Z alone, for a command that holds no stimulator.
    """
    caught: list[int] = []

    def flag(number: int, _frame: object) -> None:
        caught.append(number)
        if signal.Signals(number).name in _BACKGROUND:
            signal.signal(number, signal.SIG_IGN)  # or the read or write that caused it would be retried for ever
        if not abort.is_set() and len(caught) == 1:  # Event.set holds a lock that a second signal must not wait for
            abort.set()

    before = {}
    if threading.current_thread() is threading.main_thread():
        for name in _ENDING if may_suspend else _ENDING + _SUSPENDING:
            number = getattr(signal, name, None)
            if number is not None and (name not in _MAY_STAY_IGNORED or signal.getsignal(number) is not signal.SIG_IGN):
                before[number] = signal.signal(number, flag)
    try:
        with holding_off_close(abort.set):
            yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

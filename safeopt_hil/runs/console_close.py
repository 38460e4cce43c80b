"""Windows ends a process as soon as its handler of a closing console returns, and Python's own returns at once."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event

CLOSING = (2, 5, 6)
"""The console's events for a closed window, a log-off and a shutdown."""
GRACE_S = 5.0
"""Windows waits no longer than this for a handler."""


@contextmanager
def holding_off_close(stop: Callable[[], None]) -> Iterator[None]:
    """If the console closes within this, call `stop` and keep the process alive until the block has been left."""
    if sys.platform != "win32":
        yield
        return
    import ctypes
    from ctypes import wintypes

    left = Event()

    @ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)
    def handler(event: int) -> bool:
        if event in CLOSING:
            stop()
            left.wait(GRACE_S)
        return False  # the next handler has its turn too

    ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    try:
        yield
    finally:
        left.set()
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)

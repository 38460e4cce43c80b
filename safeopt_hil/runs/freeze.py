"""Some ways of freezing a process cannot be caught: SIGSTOP, a debugger, a laptop's lid.

Nobody could stop the output meanwhile, and nobody may be watching the subject when the process wakes. So waking is a
stop. This notices it by the signal that continues a stopped process, and by a gap in a steady heartbeat.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from safeopt_devices.clock import SystemClock

BEAT_S = 0.05
LONGEST_GAP_S = 3.0
"""A busy computer delays a heartbeat by far less than this."""


class FreezeWatch:
    """Sets `abort` once the process has been frozen. `now_s` must go on counting while the computer sleeps."""

    def __init__(self, abort: threading.Event, now_s: Callable[[], float] | None = None) -> None:
        self.was_frozen = False
        self._abort, self._now_s = abort, now_s or SystemClock().now
        self._beat_s: float | None = None

    def check(self) -> None:
        """Call this just before a train, since the thread that fires may wake before the heartbeat's does."""
        now_s = self._now_s()  # taken first, so that a late caller cannot see a gap that was never there
        if (beat_s := self._beat_s) is not None and now_s - beat_s > LONGEST_GAP_S:
            self.was_frozen = True
        if self.was_frozen:
            self._abort.set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        over = threading.Event()
        self._beat_s = self._now_s()
        heart = threading.Thread(target=self._beat, args=(over,), daemon=True)
        with ExitStack() as stack:
            if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
                # A terminal that closes sends SIGCONT too, and that must not end a run under nohup.
                is_detached = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
                if not is_detached:
                    before = signal.signal(signal.SIGCONT, self._continued)
                    stack.callback(signal.signal, signal.SIGCONT, signal.SIG_DFL if before is None else before)
            heart.start()
            stack.callback(heart.join)
            stack.callback(over.set)
            yield

    def _continued(self, _number: int, _frame: object) -> None:
        self.was_frozen = True  # `check` sets the stop flag, whose lock a signal handler must not wait for

    def _beat(self, over: threading.Event) -> None:
        while not over.wait(BEAT_S):
            now_s = self._now_s()  # taken before the check, so that a freeze at any point leaves a gap
            self.check()
            self._beat_s = now_s

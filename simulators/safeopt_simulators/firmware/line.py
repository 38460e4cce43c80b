"""A board that speaks the `line` protocol: a sensor, a relay router, or both at once."""

import re
from collections.abc import Callable, Mapping

from safeopt_simulators.firmware.base import Emulator

MAX_LINE_BYTES = 1024
BOOT_US = 300_000
_COMMAND = re.compile(r"(ARM|READ|SELECT) ([0-9]{1,18})(?: (.+))?")


class LineEmulator(Emulator):
    """`arm` forgets what was recorded so far, and `measure` gives a trial's readings since then.

    `connect` closes one electrode's relay and says whether it has one; given None, it opens them all.

    Attributes:
        trial_lag: For the `stale` fault: a reply to READ carries the number of the trial this many earlier.
    """

    def __init__(
        self,
        arm: Callable[[], None],
        measure: Callable[[int], Mapping[str, float]],
        connect: Callable[[str | None], bool] | None = None,
    ) -> None:
        super().__init__()
        self.trial_lag = 0
        self._arm, self._measure, self._connect = arm, measure, connect
        self._pending = b""
        self._armed: int | None = None
        self._boot_ends_us: int | None = None

    def receive(self, data: bytes) -> None:
        if self._boot_ends_us is None:
            *lines, pending = (self._pending + data).split(b"\n")
            self._pending = pending[:MAX_LINE_BYTES]
            for line in lines:
                if text := line.decode("utf-8", errors="replace").strip():
                    self.outbox += f"{self._answer(text)}\r\n".encode()

    def advance(self, until_us: int) -> None:
        self.now_us = until_us
        if self._boot_ends_us is not None and self._boot_ends_us <= until_us:
            self._boot_ends_us = None
            self.outbox += b"line board started\r\n"

    def next_event_us(self) -> int | None:
        return self._boot_ends_us

    def reboot(self) -> None:
        self._pending, self._armed, self._boot_ends_us = b"", None, self.now_us + BOOT_US
        if self._connect:
            self._connect(None)

    @property
    def output_on(self) -> bool:
        return False

    def _answer(self, text: str) -> str:
        match = _COMMAND.fullmatch(text)
        if match is None:
            return "error: unknown command"
        command, trial, electrode = match[1], int(match[2]), match[3]
        if command == "SELECT" and electrode and self._connect:
            return f"{trial} {electrode if self._connect(electrode) else 'error: no such electrode'}"
        if command == "SELECT" or electrode:
            return f"{trial} error: unknown command"
        if command == "ARM":
            self._armed = trial
            self._arm()
            return f"{trial} ready"
        if trial != self._armed:
            return f"{trial} error: not armed"
        readings = " ".join(f"{name}={value!r}" for name, value in self._measure(trial).items())
        return f"{trial - self.trial_lag} {readings}"

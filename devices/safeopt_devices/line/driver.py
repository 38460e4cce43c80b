"""The drivers of the `line` sensor and router."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

from safeopt_devices.advice import advice_on
from safeopt_devices.config import Baud, Section, Timeout
from safeopt_devices.errors import DeviceError, ProtocolError
from safeopt_devices.host import Host
from safeopt_devices.line import codec
from safeopt_devices.link import ANSWERED_BEFORE, QUIET_S, SHOWN_BYTES, Link, connect, take_line
from safeopt_devices.protocols import CLIPPED, FIRST, SECOND, Identity, Train

REPEAT_S = 1.0
Parsed = TypeVar("Parsed")


class BoardSettings(Section):
    """`timeout` is for each reply. `startup` is for the first, since opening a port restarts many boards."""

    port: str | None = None
    baud: Baud = 115200
    timeout: Timeout = 2.0
    startup: Timeout = 5.0


class Board:
    """One line out, one line back. Only the first request is ever repeated, while the board may be starting."""

    def __init__(self, host: Host, device: str, settings: BoardSettings) -> None:
        self.host, self.port = host, settings.port
        self._device, self._settings = device, settings
        self._link: Link | None = None
        self._has_answered = False
        self._users = 0

    def open(self) -> None:
        """A sensor and a router on one board each open it, and each close it."""
        self._users += 1
        if self._link is None:
            self._link = connect(self.host, self._device, self.port, self._settings.baud)
            self._has_answered = False
            self._link.drain(QUIET_S, self._settings.startup, self.host.idle)

    def confirm(self, request: bytes, trial: int, answer: str) -> None:
        """Send a request that does no harm if repeated, and require this answer."""
        if self._has_answered:
            self.ask(request, lambda line: codec.check_answer(line, trial, answer))
            return
        link = self._opened()

        def take(buffer: bytearray) -> bool | None:
            while (line := take_line(buffer)) is not None:
                if codec.is_reply(line):
                    _parse(link, line, lambda line: codec.check_answer(line, trial, answer))
                    return True
            return None

        link.discard()
        timeout_s, startup_s = self._settings.timeout, max(self._settings.startup, self._settings.timeout)
        sent = link.hail(request, take, min(timeout_s, REPEAT_S), startup_s, _reply_to(request), self.host.idle)
        for _ in range(sent - 1):  # a board that was only slow answers every copy
            if not link.attempt(take, timeout_s, self.host.idle):
                break
        link.expect_silence()
        self._has_answered, link.why_silent = True, ANSWERED_BEFORE

    def ask(self, request: bytes, parse: Callable[[str], Parsed]) -> Parsed:
        link = self._opened()
        link.expect_silence()
        link.send(request)
        line = link.receive(take_line, self._settings.timeout, _reply_to(request), self.host.idle)
        parsed = _parse(link, line, parse)
        link.expect_silence()
        return parsed

    def close(self) -> None:
        self._users = max(self._users - 1, 0)
        if self._link is not None and not self._users:
            self._link.close()
            self._link = None

    def _opened(self) -> Link:
        if self._link is None:
            raise DeviceError(f"The {self._device} is not open. Open it first.")
        if self._link.fault is not None:
            raise self._link.fault
        return self._link


def _reply_to(request: bytes) -> str:
    return f"reply to {request.decode().strip()}"


def _parse(link: Link, line: str, parse: Callable[[str], Parsed]) -> Parsed:
    try:
        return parse(line)
    except ProtocolError as error:
        link.reject(f"Bad reply {line[:SHOWN_BYTES]!a} from {link.name}: {error}. {advice_on(line)}")


class LineSensor:
    def __init__(self, board: Board, signals: tuple[str, ...] | None) -> None:
        self._board = board
        self._signals = signals
        board.host.shared.setdefault("line", {})[board.port] = board

    def open(self) -> Identity:
        self._board.open()
        return Identity("line sensor")

    def arm(self, trial: int, train: Train | None) -> None:
        self._board.confirm(codec.arm(trial), trial, "ready")

    def read(self, trial: int) -> Mapping[str, float]:
        found = self._board.ask(codec.read(trial), lambda line: codec.readings(line, trial))
        if self._signals is None:
            return found
        details = (name + ending for name in self._signals for ending in (CLIPPED, FIRST, SECOND))
        return {name: found.get(name, math.nan) for name in (*self._signals, *filter(found.__contains__, details))}

    def close(self) -> None:
        self._board.close()


class LineRouter:
    """With a line sensor's port, or with none, it shares that sensor's board."""

    def __init__(self, board: Board) -> None:
        self._board = board

    def open(self) -> Identity:
        own = self._board
        sensors: dict[str | None, Board] = own.host.shared.get("line", {})
        self._board = next((board for port, board in sensors.items() if own.port in (port, None)), own)
        self._board.open()
        return Identity("line router")

    def select(self, trial: int, electrode: str) -> None:
        try:
            request = codec.select(trial, electrode)
        except ValueError as error:
            raise DeviceError(f"{error} Nothing was sent.") from error
        self._board.confirm(request, trial, electrode)

    def close(self) -> None:
        self._board.close()

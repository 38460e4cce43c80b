"""Exchanges with one device: one deadline for a whole reply, a bounded buffer, and only stops after a fault."""

from collections.abc import Callable
from typing import NoReturn, TypeVar

from safeopt_devices.advice import advice_on, is_legible
from safeopt_devices.clock import Clock
from safeopt_devices.connection import Connection
from safeopt_devices.errors import DeviceError, LinkError, ProtocolError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.port import Parity, Port, PortSettings

MAX_REPLY_BYTES = 16384
SHOWN_BYTES = 160
"""How much of what a device sent is quoted in a message."""
QUIET_S = 0.1
"""After this much silence, no reply to an earlier run is still on its way."""
ANSWERED_BEFORE = "It answered before, so it has hung, restarted or lost its power or its connection."
Reply = TypeVar("Reply")


class Link(Connection):
    """A driver sets `why_silent` to what it knows can silence its device, once that has answered as it should."""

    def __init__(self, port: Port, clock: Clock, name: str) -> None:
        super().__init__(name)
        self.why_silent = "Check that it is on, and that the port and the driver in the study are its own."
        self._port = port
        self._clock = clock
        self._buffer = bytearray()
        self._last_bytes = b""

    def send(self, data: bytes) -> None:
        """Write one whole message, unless the link has faulted."""
        if self.fault is not None:
            raise self.fault
        self._last_bytes = b""
        self.send_stop(data)

    def send_stop(self, data: bytes) -> None:
        """Write even on a faulted link. Only for messages that turn the output off."""
        try:
            self._port.write(data)
        except DeviceError as error:
            self.fail(error)

    def receive(
        self,
        take: Callable[[bytearray], Reply | None],
        timeout_s: float,
        what: str,
        idle: Callable[[], None] = lambda: None,
    ) -> Reply:
        """Wait for one reply. `take` removes a whole one from the buffer's front, or gives None until there is one.

        `idle` runs every POLL_S, and may raise Interrupted.
        """
        reply = self.attempt(take, timeout_s, idle)
        if reply is None:
            self._give_up(what, timeout_s)
        return reply

    def attempt(
        self, take: Callable[[bytearray], Reply | None], timeout_s: float, idle: Callable[[], None] = lambda: None
    ) -> Reply | None:
        """As `receive`, but silence gives None and is no fault."""
        deadline = self._clock.now() + timeout_s
        reply = self._take(take)
        late = False
        while reply is None and not late:
            left = deadline - self._clock.now()
            late = left <= 0  # one last read follows, so a pause of this program is not blamed on the device
            self._fill(0.0 if late else min(max(left, 1e-6), POLL_S))
            if (reply := self._take(take)) is None:
                idle()
        return reply

    def hail(
        self,
        message: bytes,
        take: Callable[[bytearray], object | None],
        every_s: float,
        timeout_s: float,
        what: str,
        idle: Callable[[], None] = lambda: None,
    ) -> int:
        """Repeat a harmless message until it is answered, for a board that may still be starting. Gives the count."""
        deadline = self._clock.now() + timeout_s
        sent = 0
        while True:
            if (left := deadline - self._clock.now()) <= 0:
                self._give_up(what, timeout_s)
            self.send(message)
            sent += 1
            if self.attempt(take, min(every_s, left), idle) is not None:
                return sent

    def poll(self, take: Callable[[bytearray], Reply | None]) -> Reply | None:
        """A reply that has already arrived, if any."""
        self._fill(0.0)
        return self._take(take)

    def expect_silence(self) -> None:
        """Fault if anything has arrived that was not asked for."""
        self.poll(self.take_nothing)

    def take_nothing(self, buffer: bytearray) -> None:
        """A `take` for a time in which the device must say nothing."""
        if buffer:
            said = bytes(buffer[:SHOWN_BYTES])
            raise ProtocolError(f"Unrequested bytes {said!r} came from {self.name}. {advice_on(said)}")

    def drain(self, quiet_s: float, timeout_s: float, idle: Callable[[], None] = lambda: None) -> None:
        """Discard input until the device has been quiet for `quiet_s`."""
        start = last_input = self._clock.now()
        self._buffer.clear()
        while self._clock.now() - last_input < quiet_s:
            if self._fill(min(quiet_s, POLL_S)):
                last_input = self._clock.now()
                self._buffer.clear()
                if last_input - start > timeout_s:
                    said = self._last_bytes
                    self.reject(f"Bytes keep coming from {self.name}, lately {said!r}. {advice_on(said)}")
            idle()

    def discard(self) -> None:
        """Drop what has arrived so far, without waiting."""
        self._buffer.clear()
        self._fill(0.0)
        self._buffer.clear()

    def close(self) -> None:
        self._port.close()

    def _give_up(self, what: str, timeout_s: float) -> NoReturn:
        heard = f" (the last bytes were {self._last_bytes!r})" if self._last_bytes else ""
        spoke = is_legible(self._last_bytes) and self._last_bytes.endswith((b"\r", b"\n"))
        advice = advice_on(self._last_bytes) if spoke else self.why_silent
        self.fail(LinkError(f"No {what} from {self.name} within {timeout_s:.3g} s{heard}. {advice}"))

    def _take(self, take: Callable[[bytearray], Reply | None]) -> Reply | None:
        try:
            reply = take(self._buffer)
        except DeviceError as error:
            self.fail(error)
        if reply is not None:
            self._last_bytes = b""  # they were understood, so they do not explain a later silence
        return reply

    def _fill(self, timeout_s: float) -> bool:
        try:
            chunk = self._port.read(timeout_s)
        except DeviceError as error:
            self.fail(error)
        self._buffer += chunk
        self._last_bytes = (self._last_bytes + chunk)[-SHOWN_BYTES:]
        if len(self._buffer) > MAX_REPLY_BYTES:
            self._buffer.clear()
            self.reject(f"A reply from {self.name} exceeds {MAX_REPLY_BYTES} bytes. Check the baud rate.")
        return bool(chunk)


def connect(host: Host, device: str, url: str | None, baud: int, parity: Parity = "N") -> Link:
    """Open a link to `device`, a name such as "StimJim"."""
    if url is None:
        raise LinkError(f"The {device} has no port. Add `port:` to its section; `safeopt-hil ports` lists the ports.")
    return Link(host.open_port(PortSettings(url, baud, parity)), host.clock, f"the {device} on {url}")


def take_line(buffer: bytearray, ending: bytes = b"\n") -> str | None:
    """Remove one line that ends in LF or CR LF, or in another byte. An unfinished line is never handed over."""
    end = buffer.find(ending)
    if end < 0:
        return None
    line = buffer[:end].removesuffix(b"\r").decode("utf-8", errors="replace")
    del buffer[: end + 1]
    return line

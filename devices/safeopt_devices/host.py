"""What the program lends to a driver: time, ports, makers' libraries, the operator and the stop flag."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import Any, Protocol

from safeopt_devices.clock import Clock, SystemClock
from safeopt_devices.errors import Interrupted
from safeopt_devices.library import load_library
from safeopt_devices.port import Port, PortSettings
from safeopt_devices.serial_port import open_serial

POLL_S = 0.01
"""The longest that any wait goes without looking at the stop flag."""


class Operator(Protocol):
    """The person at the bench."""

    def say(self, text: str) -> None:
        """Show a line of plain text."""

    def ask(self, question: str, idle: Callable[[], None]) -> str:
        """Wait for a line typed after the question, calling `idle` every POLL_S. DeviceError if nobody can answer."""


@dataclass
class Host:
    """`keepalive` is set by whoever holds the stimulator, so that other devices' waits feed its watchdog."""

    clock: Clock = field(default_factory=SystemClock)
    open_port: Callable[[PortSettings], Port] = open_serial
    operator: Operator | None = None
    abort: Event = field(default_factory=Event)
    keepalive: Callable[[], None] = lambda: None
    shared: dict[str, Any] = field(default_factory=dict)
    """Where drivers of one kind find each other, under the driver's name, to share a connection."""
    load_library: Callable[[str], Any] = load_library
    """A maker's DLL or Python package, by name. On the virtual bench it is an emulator's stand-in."""

    def idle(self) -> None:
        """Check the stop flag and feed the watchdog. Every wait outside the stimulator's driver calls this."""
        if self.abort.is_set():
            raise Interrupted
        self.keepalive()

    def wait(self, seconds: float) -> None:
        """Let at least this much time pass, staying ready to stop."""
        self.sleep_until(self.clock.now() + seconds, self.idle)

    def sleep_until(self, end: float, idle: Callable[[], None] = lambda: None) -> None:
        """Wait for this time on the clock, calling `idle` first and then every POLL_S."""
        idle()
        while (left := end - self.clock.now()) > 0:
            self.clock.sleep(min(max(left, 1e-6), POLL_S))
            idle()

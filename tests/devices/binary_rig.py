"""A driver of a binary protocol and its emulator, on a virtual clock, with a wire that a test can tamper with."""

import math

from safeopt_devices.clock import VirtualClock
from safeopt_devices.emulated import MemoryPort
from safeopt_devices.host import Host


class BinaryRig(MemoryPort):
    """`outgoing` and `incoming` may change each write and read. `sent` keeps (time, bytes) as the driver wrote them."""

    def __init__(self, config, emulator):
        self.clock = VirtualClock()
        super().__init__(emulator, self.clock)
        self.outgoing = self.incoming = lambda data: data
        self.sent = []
        self.settings = None
        self._event = (math.inf, None)
        self.host = Host(clock=self.clock, open_port=self._open)
        self.driver = config.build(self.host)

    def _open(self, settings):
        self.settings = settings
        return self

    def after(self, seconds, act):
        """Call `act` once, from inside whatever wait is then under way."""
        self._event = (self.clock.now() + seconds, act)

    def read(self, timeout_s):
        time, act = self._event
        data = super().read(min(timeout_s, max(time - self.clock.now(), 0)))
        if self.clock.now() >= time - 1e-9:
            self._event = (math.inf, None)
            act()
        return self.incoming(data) if data else data

    def write(self, data):
        self.sent.append((self.clock.now(), data))
        super().write(self.outgoing(data))

    def deliver(self, train):
        self.driver.program(train)
        return self.driver.fire(self.host.abort)

    def rest(self, seconds):
        """Let time pass with no word from the host."""
        self.clock.sleep(seconds)
        self.emulator.advance(round(self.clock.now() * 1e6))


def damage(position, change):
    """A tamperer that replaces the byte at this position of the whole stream with `change(byte)`."""
    seen = 0

    def tamper(data):
        nonlocal seen
        at, seen = position - seen, seen + len(data)
        return data[:at] + change(data[at]) + data[at + 1 :] if 0 <= at < len(data) else data

    return tamper


def once(start, change):
    """A tamperer that passes the first message for which `start` holds through `change`."""
    changes = [change]
    return lambda data: changes.pop()(data) if changes and start(data) else data


DAMAGES = {
    "lost": lambda byte: b"",
    "doubled": lambda byte: bytes([byte, byte]),
    "low bit": lambda byte: bytes([byte ^ 0x01]),
    "high bit": lambda byte: bytes([byte ^ 0x80]),
}

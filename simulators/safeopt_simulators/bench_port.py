"""A port that leads to one of the bench's wires, in memory and on a virtual clock."""

from collections.abc import Callable

from safeopt_devices.clock import VirtualClock
from safeopt_devices.emulated import MemoryPort
from safeopt_devices.port import WRITE_TIMEOUT_S, lost, not_reading
from safeopt_simulators.wire import Wire

UNREAD_BYTES = 64
"""In memory, a write to a device that has stopped reading times out once this much is waiting: one USB packet."""


class BenchPort(MemoryPort):
    """`sync` brings the whole bench up to the clock."""

    def __init__(self, wire: Wire, clock: VirtualClock, url: str, sync: Callable[[], object]) -> None:
        super().__init__(wire, clock)
        self._wire, self._url, self._sync = wire, url, sync
        self._unread = 0

    def write(self, data: bytes) -> None:
        super().write(data)
        self._unread = self._unread + len(data) if "deaf" in self._wire.broken else 0
        if self._unread > UNREAD_BYTES:
            self._clock.sleep(WRITE_TIMEOUT_S)
            raise not_reading(self._url)

    def close(self) -> None:
        self._sync()

    def catch_up(self) -> None:
        self._sync()
        if "unplug" in self._wire.broken:
            raise lost(self._url, OSError("unplugged"))

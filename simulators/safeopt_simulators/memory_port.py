"""A port that leads straight to an emulator, on a virtual clock."""

from safeopt_devices.clock import VirtualClock
from safeopt_simulators.firmware.base import Emulator


class MemoryPort:
    """`written` keeps every write, for tests that look at the wire."""

    def __init__(self, emulator: Emulator, clock: VirtualClock) -> None:
        self.emulator = emulator
        self.written: list[bytes] = []
        self._clock = clock

    def read(self, timeout_s: float) -> bytes:
        deadline = self._clock.now() + timeout_s
        self._catch_up()
        while not self.emulator.outbox and (left := deadline - self._clock.now()) > 0:
            event_us = self.emulator.next_event_us()
            until_event = left if event_us is None else (event_us - self.emulator.now_us) / 1e6
            self._clock.sleep(max(min(left, until_event), 1e-6))
            self._catch_up()
        return self.emulator.transmit()

    def write(self, data: bytes) -> None:
        self._catch_up()
        self.written.append(data)
        self.emulator.receive(data)

    def close(self) -> None:
        self._catch_up()

    def _catch_up(self) -> None:
        self.emulator.advance(round(self._clock.now() * 1e6))

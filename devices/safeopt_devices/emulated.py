"""What a stand-in for a device must offer, and a port that leads straight to one on a virtual clock."""

from collections.abc import Sequence
from typing import Protocol

from safeopt_devices.clock import Clock


class EmittedPulse(Protocol):
    @property
    def channel(self) -> int: ...

    @property
    def start_us(self) -> int: ...

    @property
    def phases(self) -> Sequence[tuple[float, int]]:
        """(signed µA, µs) in order, the gap included."""


class Firmware(Protocol):
    """`safeopt_simulators.firmware.base.Emulator` is one, and describes each member."""

    now_us: int
    load_ohm: float

    @property
    def pulses(self) -> Sequence[EmittedPulse]: ...

    @property
    def output_on(self) -> bool: ...

    def receive(self, data: bytes) -> None: ...

    def transmit(self) -> bytes: ...

    def advance(self, until_us: int) -> None: ...

    def next_event_us(self) -> int | None: ...


class MemoryPort:
    """`written` keeps every write, for tests that look at the wire."""

    def __init__(self, emulator: Firmware, clock: Clock) -> None:
        self.emulator = emulator
        self.written: list[bytes] = []
        self._clock = clock

    def read(self, timeout_s: float) -> bytes:
        deadline = self._clock.now() + timeout_s
        self.catch_up()
        while not (data := self.emulator.transmit()) and (left := deadline - self._clock.now()) > 0:
            event_us = self.emulator.next_event_us()
            until_event = left if event_us is None else (event_us - self.emulator.now_us) / 1e6
            self._clock.sleep(max(min(left, until_event), 1e-6))
            self.catch_up()
        return data

    def write(self, data: bytes) -> None:
        self.catch_up()
        self.written.append(data)
        self.emulator.receive(data)

    def close(self) -> None:
        self.catch_up()

    def catch_up(self) -> None:
        """Run the emulator on to the clock's time."""
        self.emulator.advance(round(self._clock.now() * 1e6))

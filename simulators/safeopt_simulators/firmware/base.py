"""What every emulator has: bytes in, bytes out, its own time, and a record of what it put through the electrodes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class Pulse:
    """One pulse as it left the output, whole or not.

    `phases` holds (signed µA, µs) in order, the gap included. `burst` numbers the trains that the device itself
    timed, and is None for a pulse that the host timed.
    """

    channel: int
    start_us: int
    phases: tuple[tuple[float, int], ...]
    burst: int | None


class Emulator(ABC):
    """Does no I/O and reads no clock: the bench feeds it bytes and time.

    A stimulator's emulator is constructed with that stimulator's config, in its power-up state with any banner
    already gone. `load_ohm` is the load on every output; infinity is a detached lead.
    """

    def __init__(self) -> None:
        self.now_us = 0
        self.load_ohm = 1000.0
        self.pulses: list[Pulse] = []
        self.outbox = bytearray()

    @abstractmethod
    def receive(self, data: bytes) -> None:
        """Take bytes from the host at `now_us`, in pieces of any size."""

    @abstractmethod
    def advance(self, until_us: int) -> None:
        """Run on to this time, and set `now_us` to it."""

    @abstractmethod
    def next_event_us(self) -> int | None:
        """When it will next act unprompted, if ever."""

    @abstractmethod
    def reboot(self) -> None:
        """Lose power and start again, saying whatever the device says at power-up."""

    @property
    @abstractmethod
    def output_on(self) -> bool:
        """Whether current flows, or would flow without another byte from the host (an armed trigger counts)."""

    def transmit(self) -> bytes:
        """Hand over what the device has sent since the last call."""
        data = bytes(self.outbox)
        self.outbox.clear()
        return data

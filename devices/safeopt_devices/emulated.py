"""The base of every device's emulator, and a port that leads straight to one on a virtual clock."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from safeopt_devices.clock import Clock

LIBRARY_TIMEOUT_S = 0.5
"""How long a library waits for a device that does not answer. No maker states it."""
Value = TypeVar("Value")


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
    already gone.

    Attributes:
        load_ohm: The load on every output; infinity is a detached lead.
        parts: By name, the further links of a device that has several: a second port, or a second library.
        tcp_port: For one that is reached over TCP alone, the number of its port.
    """

    tcp_port: int | None = None

    def __init__(self) -> None:
        self.parts: dict[str, Emulator] = {}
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

    @property
    def in_train(self) -> bool:
        """Whether a train has more pulses to come. Override it if a trigger stays armed after a train."""
        return self.output_on

    def transmit(self) -> bytes:
        """Hand over what the device has sent since the last call."""
        data = bytes(self.outbox)
        self.outbox.clear()
        return data


class CallFailed(Exception):
    """A call did not get to the device and back. The stand-in reports that as the maker's library would."""

    def __init__(self, why: Literal["timeout", "damaged", "gone"]) -> None:
        super().__init__(why)
        self.why = why


class Cable(Protocol):
    """What lies between a library's stand-in and its emulator. Time passes and faults strike here."""

    def call(self, request: object, act: Callable[[], Value]) -> Value:
        """Bring the emulator up to now, and give `act()`. `request` says what was asked. May raise CallFailed."""

    def sleep(self, seconds: float) -> None:
        """Let time pass, for a call that blocks. Never from within `act`."""


class LibraryEmulator(Emulator):
    """A device that is reached through its maker's library, and not through a port.

    Attributes:
        library: The name by which its driver asks `Host.load_library`.
        address: What a study gives as its `port`, such as a serial number.
        in_use: Whether a program holds something that it must release, such as a session or a task.
    """

    library: str
    address: str
    in_use = False

    @abstractmethod
    def stand_in(self, cable: Cable) -> object:
        """What loading the library gives, afresh each time. It touches this emulator only within `cable.call`."""

    def receive(self, data: bytes) -> None:
        raise TypeError(f"This device takes no bytes: it is reached through {self.library}.")


class MemoryPort:
    """`written` keeps every write, for tests that look at the wire."""

    def __init__(self, emulator: Emulator, clock: Clock) -> None:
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

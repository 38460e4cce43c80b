"""The cable to an emulator, which can lose, delay and damage bytes. To the host it looks like the emulator."""

import heapq
import itertools
import random
from collections.abc import Callable, Iterator
from functools import partial

from safeopt_simulators.faults import BYTE_FAULTS, Direction, Fault
from safeopt_simulators.firmware.base import Emulator

FAILURE_LOG10_US = (1, 5)  # a device fails 10 µs to 0.1 s after the command
LATE_LOG10_US = (4.3, 6.8)  # 20 ms to 6 s
SPLIT_GAP_US = (200, 5000)


class Wire(Emulator):
    """Passes bytes through at once and in order, until a fault is armed. `on_fault` is called when one takes effect.

    Attributes:
        broken: Which of "silent", "deaf" and "unplug" are in force.
    """

    def __init__(self, device: Emulator, rng: random.Random, on_fault: Callable[[Fault, str], None]) -> None:
        super().__init__()
        self.device = device
        self.broken: set[str] = set()
        self._rng = rng
        self._on_fault = on_fault
        self._armed: list[tuple[int, Direction, Fault]] = []
        self._messages: dict[Direction, int] = {"command": 0, "reply": 0}
        self._busy_until_us: dict[Direction, int] = {"command": -1, "reply": -1}
        self._queue: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def arm(self, fault: Fault) -> None:
        if fault.kind not in BYTE_FAULTS and not fault.message:
            self._fail(fault)
            return
        direction = fault.direction if fault.kind in BYTE_FAULTS else "command"
        self._armed.append((self._messages[direction] + max(fault.message, 1), direction, fault))

    def repair(self) -> None:
        self.broken.clear()
        self._armed.clear()
        self._queue.clear()
        self._busy_until_us = {"command": -1, "reply": -1}

    def receive(self, data: bytes) -> None:
        self._transfer("command", data)

    def strike_call(self, direction: Direction, detail: str) -> list[str]:
        """Count one way of a library's call as a message, and give the kinds of byte fault that strike it."""
        faults = list(self._due(direction))
        for fault in faults:
            self._on_fault(fault, detail)
        return [fault.kind for fault in faults]

    def advance(self, until_us: int) -> None:
        self.now_us = until_us
        self.device.advance(until_us)
        self._collect()
        while self._queue and self._queue[0][0] <= until_us:
            heapq.heappop(self._queue)[2]()

    def next_event_us(self) -> int | None:
        own = self.device.next_event_us()
        if not self._queue:
            return own
        return self._queue[0][0] if own is None else min(own, self._queue[0][0])

    def reboot(self) -> None:
        self.device.reboot()
        self._collect()

    @property
    def output_on(self) -> bool:
        return self.device.output_on

    def _collect(self) -> None:
        if self.device.outbox:
            self._transfer("reply", self.device.transmit())

    def _due(self, direction: Direction) -> Iterator[Fault]:
        """Count a message, and give the byte faults that are armed for it. A device's fault follows shortly."""
        self._messages[direction] += 1
        for entry in [entry for entry in self._armed if entry[:2] == (self._messages[direction], direction)]:
            self._armed.remove(entry)
            if (fault := entry[2]).kind in BYTE_FAULTS:
                yield fault
            else:
                self._at(self.now_us + round(10 ** self._rng.uniform(*FAILURE_LOG10_US)), partial(self._fail, fault))

    def _transfer(self, direction: Direction, data: bytes) -> None:
        pieces = [(0, data)]
        for fault in self._due(direction):
            if whole := b"".join(piece for _, piece in pieces):
                pieces = _damage(fault.kind, whole, self._rng)
                self._on_fault(fault, f"{whole!r:.80} became {[piece for _, piece in pieces]!r:.120}")
        for delay_us, piece in pieces:
            if delay_us or (self._queue and self._busy_until_us[direction] >= self.now_us):
                self._busy_until_us[direction] = max(self._busy_until_us[direction], self.now_us) + delay_us
                self._at(self._busy_until_us[direction], partial(self._arrive, direction, piece))
            else:
                self._arrive(direction, piece)

    def _arrive(self, direction: Direction, data: bytes) -> None:
        if direction == "reply":
            if not self.broken & {"silent", "unplug"}:
                self.outbox += data
        elif data and not self.broken & {"deaf", "unplug"}:
            self.device.receive(data)
            self._collect()

    def _fail(self, fault: Fault) -> None:
        self._on_fault(fault, "")
        if fault.kind == "reboot":
            self.reboot()
        else:
            self.broken.add(fault.kind)

    def _at(self, time_us: int, act: Callable[[], None]) -> None:
        heapq.heappush(self._queue, (time_us, next(self._order), act))


def _damage(kind: str, data: bytes, rng: random.Random) -> list[tuple[int, bytes]]:
    """The pieces that arrive instead, each with its delay in µs after the one before."""
    at = rng.randrange(len(data))
    start, end = (0, len(data)) if rng.random() < 0.5 else (at, rng.choice((at + 1, len(data))))
    if kind == "lost":
        return [(0, data[:start] + data[end:])]
    if kind == "doubled":
        return [(0, data[:end] + data[start:])]
    if kind == "corrupt":
        return [(0, data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :])]
    if kind == "late":
        return [(0, data[:start]), (round(10 ** rng.uniform(*LATE_LOG10_US)), data[start:])]
    cuts = [0, *sorted(rng.sample(range(1, len(data)), min(3, len(data) - 1))), len(data)]
    return [(rng.randint(*SPLIT_GAP_US), data[a:b]) for a, b in itertools.pairwise(cuts)]

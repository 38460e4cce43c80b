"""Plays pulses that a device times by itself. Each is recorded once it is over, whole or cut short."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from safeopt_simulators.firmware.base import Pulse


class Playback:
    def __init__(self, record: Callable[[Pulse], None]) -> None:
        self._record = record
        self._later: Iterator[Pulse] = iter(())
        self._next: Pulse | None = None

    @property
    def next_event_us(self) -> int | None:
        """When the pulse ends that is under way or due next. None if all have been played."""
        return None if self._next is None else self._next.start_us + sum(length for _, length in self._next.phases)

    def play(self, pulses: Iterable[Pulse]) -> None:
        self._later = iter(pulses)
        self._next = next(self._later, None)

    def advance(self, until_us: int) -> None:
        while self._next and (end_us := self.next_event_us) is not None and end_us <= until_us:
            self._record(self._next)
            self._next = next(self._later, None)

    def cut(self, now_us: int) -> None:
        """End the output at once, even inside a pulse."""
        if self._next and self._next.start_us < now_us:
            self._record(cut_short(self._next, now_us - self._next.start_us))
        self.play(())


def cut_short(pulse: Pulse, lasts_us: int) -> Pulse:
    phases = []
    for current_ua, length_us in pulse.phases:
        if lasts_us > 0:
            phases.append((current_ua, min(length_us, lasts_us)))
        lasts_us -= length_us
    return replace(pulse, phases=tuple(phases))


def held_to(pulse: Pulse, most_ua: float) -> Pulse:
    """The pulse as it flows when the output's voltage allows no more than this current."""
    return replace(pulse, phases=tuple((math.copysign(min(abs(ua), most_ua), ua), us) for ua, us in pulse.phases))

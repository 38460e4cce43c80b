"""The hardware of an Intan RHS controller: a sequencer for each channel, which moves only while the board runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from safeopt_simulators.firmware.base import Pulse

NEVER = 65535
"""The last value of a sequencer's counter. A single pulse has this period."""
COMPLIANCE_V = 7.0


@dataclass(frozen=True)
class Registers:
    """What an upload leaves in the hardware. Times are in samples, and `phases` holds (signed steps, samples)."""

    enabled: bool = False
    source: str = "DigitalIn01"
    pulses: int = 1
    delay: int = 0
    period: int = NEVER
    refractory: int = 0
    phases: tuple[tuple[int, int], ...] = ()

    @property
    def length(self) -> int:
        return sum(samples for _, samples in self.phases)


class Sequencer:
    """Samples count from the start of the present run. Disabling it blocks triggers, and not a train that has begun.

    Attributes:
        left: The pulses of its train that have not ended.
        start: The first sample of the pulse that comes next, or is under way.
    """

    def __init__(self) -> None:
        self.registers = Registers()
        self.left = self.start = self.burst = 0
        self._deaf_until = 0
        self._frozen_counter = 0

    @property
    def end(self) -> int:
        return self.start + self.registers.length

    def trigger(self, source: str, sample: int, burst: int) -> None:
        registers = self.registers
        if registers.enabled and registers.source == source and not self.left and sample >= self._deaf_until:
            self.left, self.start, self.burst = registers.pulses, sample + registers.delay, burst

    def next_pulse(self, extra_samples: int) -> None:
        self._deaf_until = self.end + self.registers.refractory
        self.left -= 1
        self.start += max(self.registers.period + extra_samples, self.registers.length)

    def freeze(self, sample: int) -> None:
        self._frozen_counter = max(sample - self.start + self.registers.period, 0)
        self._deaf_until = 0

    def resume(self) -> None:
        """The counter goes on from where it was. If a new period lies behind it, it has to wrap round first."""
        self.start = (self.registers.period - self._frozen_counter) % (NEVER + 1)


@dataclass(frozen=True)
class Played:
    """A pulse as the stream will show it."""

    channel: int
    start: int
    phases: tuple[tuple[int, int], ...]
    limited: bool


class Board:
    """The sequencers, on one sample clock.

    Attributes:
        began_us: When the present run started. None while the board is stopped.
        stimulates: An upload in mid-run turns this off, until the next run.
        extra_samples: What the hardware adds to each period.
        played: The pulses of this run, until the stream has taken them.
    """

    def __init__(self, rate_hz: int, step_ua: float) -> None:
        self.rate_hz, self.step_ua = rate_hz, step_ua
        self.sequencers: dict[int, Sequencer] = {}
        self.began_us: int | None = None
        self.stimulates = False
        self.extra_samples = 0
        self.played: list[Played] = []

    @property
    def playing(self) -> dict[int, Sequencer]:
        """The channels that are in mid-train."""
        return {channel: each for channel, each in self.sequencers.items() if each.left} if self.stimulates else {}

    def sample_at(self, time_us: float) -> int:
        """How many samples of this run are over by then."""
        return math.floor((time_us - (self.began_us or 0)) * self.rate_hz / 1e6)

    def time_of(self, sample: int) -> int:
        return (self.began_us or 0) - (-sample * 10**6 // self.rate_hz)

    def run(self, now_us: int) -> None:
        self.began_us, self.stimulates, self.played = now_us, True, []
        for sequencer in self.playing.values():
            sequencer.resume()

    def play(self, until_us: int, load_ohm: float) -> Iterator[Pulse]:
        """The pulses that have ended by then, in order."""
        sample = self.sample_at(until_us)
        while due := [(each.end, channel) for channel, each in self.playing.items() if each.end <= sample]:
            yield from self._emit(min(due)[1], sample, load_ohm)

    def freeze(self, now_us: int, load_ohm: float) -> Iterator[Pulse]:
        """Stop stimulating at once. Gives what has left the outputs of any pulse that was under way."""
        sample = self.sample_at(now_us)
        for channel, sequencer in self.playing.items():
            if sequencer.start < sample:
                yield from self._emit(channel, sample, load_ohm)
        for sequencer in self.sequencers.values() if self.stimulates else ():
            sequencer.freeze(sample)
        self.stimulates = False

    def _emit(self, channel: int, until: int, load_ohm: float) -> Iterator[Pulse]:
        sequencer, phases = self.sequencers[channel], []
        at = sequencer.start
        for steps, samples in sequencer.registers.phases:
            if at < until:
                phases.append((steps, min(samples, until - at)))
            at += samples
        most_ua = COMPLIANCE_V * 1e6 / load_ohm
        asked_ua = max((abs(steps) * self.step_ua for steps, _ in phases), default=0)
        self.played.append(Played(channel, sequencer.start, tuple(phases), asked_ua > most_ua))
        if asked_ua:
            flowed = tuple(
                (max(-most_ua, min(steps * self.step_ua, most_ua)), round(samples * 1e6 / self.rate_hz))
                for steps, samples in phases
            )
            yield Pulse(channel, self.time_of(sequencer.start), flowed, sequencer.burst)
        sequencer.next_pulse(self.extra_samples)

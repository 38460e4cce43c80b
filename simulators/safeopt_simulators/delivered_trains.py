"""The trains that an emulated stimulator delivered, put together from the pulses that left its output."""

import itertools
from dataclasses import dataclass, field

from safeopt_devices.protocols import Polarity, Train
from safeopt_simulators.firmware.base import Pulse

LONE_PULSE_PERIOD_US = 1_000_000
BALANCE_TOLERANCE = 0.01
"""The net charge that a balanced pulse may leave, as a share of the charge of one phase."""


@dataclass
class SeenTrain:
    """Its amplitude, width and gap are the largest among its pulses. Times count from the bench's power-up.

    Attributes:
        electrode: Where the current went; None if to no electrode, as with a detached lead or an open relay.
        emitted: Its pulses, in order.
        readings: The subject's response, before any fault of the sensor.
    """

    electrode: str | None
    emitted: list[Pulse]
    readings: dict[str, float] = field(default_factory=dict)

    @property
    def start_s(self) -> float:
        return self.emitted[0].start_us / 1e6

    @property
    def end_s(self) -> float:
        last = self.emitted[-1]
        return (last.start_us + sum(length for _, length in last.phases)) / 1e6

    @property
    def channel(self) -> int:
        return self.emitted[0].channel

    @property
    def pulses(self) -> int:
        return len(self.emitted)

    @property
    def amplitude_ua(self) -> float:
        return max(abs(current) for pulse in self.emitted for current, _ in pulse.phases)

    @property
    def width_us(self) -> int:
        return max(pulse.phases[0][1] for pulse in self.emitted)

    @property
    def gap_us(self) -> int:
        return max(sum(length for _, length in pulse.phases[1:-1]) for pulse in self.emitted)

    @property
    def period_us(self) -> int | None:
        """The shortest time from one pulse's start to the next; None for a lone pulse."""
        return min((b.start_us - a.start_us for a, b in itertools.pairwise(self.emitted)), default=None)

    @property
    def polarity(self) -> Polarity:
        return "anodic" if self.emitted[0].phases[0][0] > 0 else "cathodic"

    @property
    def balanced(self) -> bool:
        """Whether every pulse takes back the charge that it gave."""
        charges = [[current * length for current, length in pulse.phases] for pulse in self.emitted]
        return all(abs(sum(each)) <= BALANCE_TOLERANCE * sum(map(abs, each)) / 2 for each in charges)

    def as_train(self) -> Train:
        """The nearest regular train."""
        width_us = max(self.width_us, 1)
        period_us = max(self.period_us or LONE_PULSE_PERIOD_US, 2 * width_us + self.gap_us + 1)
        return Train(
            self.channel, round(self.amplitude_ua), width_us, self.gap_us, period_us, self.pulses, self.polarity
        )

    def as_dict(self) -> dict[str, object]:
        names = ("start_s", "end_s", "electrode", "channel", "amplitude_ua", "width_us", "gap_us", "period_us")
        return {name: getattr(self, name) for name in (*names, "pulses", "polarity", "balanced")}

    def __str__(self) -> str:
        where = "no electrode" if self.electrode is None else self.electrode or "the electrode"
        rate = f" at {1e6 / self.period_us:.4g} Hz" if self.period_us else ""
        return (
            f"{self.start_s:.3f} s, {where} on channel {self.channel}: {self.pulses} x {self.amplitude_ua:.0f} uA, "
            f"{self.width_us} us{rate}, {'balanced' if self.balanced else 'UNBALANCED'}"
        )

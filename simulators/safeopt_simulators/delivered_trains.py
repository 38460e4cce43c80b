"""The trains that an emulated stimulator delivered, put together from the pulses that left its output."""

import itertools
from dataclasses import dataclass, field

from safeopt_devices.protocols import ContactShare, Polarity, Train
from safeopt_simulators.firmware.base import Pulse

LONE_PULSE_PERIOD_US = 1_000_000
BALANCE_TOLERANCE = 0.01
"""The net charge that a balanced pulse may leave, as a share of the charge of one phase."""


@dataclass
class SeenTrain:
    """Its amplitude, width and gap are the largest among its pulses. Times count from the bench's power-up.

    Attributes:
        electrode: Where the current went; None if to no electrode, as with a detached lead or an open relay.
        emitted: Its pulses in order, on all of its channels. Each cycle of a carrier is a pulse.
        readings: The subject's response, before any fault of the sensor.
        contacts: If the current was shared between channels. The first one's pulses then stand for the train.
        carrier_us: Pulses that start no further apart than this are one burst.
    """

    electrode: str | None
    emitted: list[Pulse]
    readings: dict[str, float] = field(default_factory=dict)
    contacts: tuple[ContactShare, ...] = ()
    carrier_us: int = 0

    @property
    def start_s(self) -> float:
        return self.emitted[0].start_us / 1e6

    @property
    def end_s(self) -> float:
        last = self.emitted[-1]
        return (last.start_us + sum(length for _, length in last.phases)) / 1e6

    @property
    def channel(self) -> int:
        return self.contacts[0].channel if self.contacts else self.emitted[0].channel

    @property
    def pulses(self) -> int:
        """How many pulses there were or, on a carrier, how many bursts."""
        return len(self._bursts)

    @property
    def amplitude_ua(self) -> float:
        """Of all its cathodes together."""
        return _peak_ua(self._own) * (100 / abs(self.contacts[0].percent) if self.contacts else 1)

    @property
    def width_us(self) -> int:
        return max(pulse.phases[0][1] for pulse in self.emitted)

    @property
    def gap_us(self) -> int:
        return max(sum(length for _, length in pulse.phases[1:-1]) for pulse in self.emitted)

    @property
    def period_us(self) -> int | None:
        """The shortest time from one pulse's start, or burst's, to the next; None for a lone one."""
        firsts = [burst[0] for burst in self._bursts]
        return min((b.start_us - a.start_us for a, b in itertools.pairwise(firsts)), default=None)

    @property
    def polarity(self) -> Polarity:
        sign = self.contacts[0].percent if self.contacts else 1
        return "anodic" if self._own[0].phases[0][0] * sign > 0 else "cathodic"

    @property
    def balanced(self) -> bool:
        """Whether every pulse takes back the charge that it gave."""
        charges = [[current * length for current, length in pulse.phases] for pulse in self.emitted]
        return all(abs(sum(each)) <= BALANCE_TOLERANCE * sum(map(abs, each)) / 2 for each in charges)

    def as_train(self) -> Train:
        """The nearest regular train."""
        bursts, width_us = self._bursts, max(self.width_us, 1)
        second_us = max((pulse.phases[-1][1] for pulse in self._own if len(pulse.phases) > 1), default=0)
        asymmetry, gap_us = max(round(second_us / width_us), 1), self.gap_us * bool(second_us)
        cycle_us = width_us + (gap_us + asymmetry * width_us) * bool(second_us)
        burst, peak_ua = max(map(len, bursts)), _peak_ua(self._own)
        carrier_us = max(self.carrier_us, cycle_us) if burst > 1 else 0
        return Train(
            channel=self.channel,
            amplitude_ua=round(self.amplitude_ua),
            width_us=width_us,
            gap_us=gap_us,
            period_us=max(self.period_us or LONE_PULSE_PERIOD_US, (burst - 1) * carrier_us + cycle_us + 1),
            pulses=len(bursts),
            polarity=self.polarity,
            monophasic=not second_us,
            asymmetry=asymmetry,
            burst=burst,
            carrier_us=carrier_us,
            ramp=next(at for at, each in enumerate(bursts) if _peak_ua(each) == peak_ua),
            contacts=self.contacts,
        )

    def as_dict(self) -> dict[str, object]:
        names = ("start_s", "end_s", "electrode", "channel", "amplitude_ua", "width_us", "gap_us", "period_us")
        return {name: getattr(self, name) for name in (*names, "pulses", "polarity", "balanced")}

    def __str__(self) -> str:
        where = "no electrode" if self.electrode is None else self.electrode or "the electrode"
        rate = f" at {1e6 / self.period_us:.4g} Hz" if self.period_us else ""
        channels = " and ".join(str(each.channel) for each in self.contacts) or self.channel
        return (
            f"{self.start_s:.3f} s, {where} on channel {channels}: {self.pulses} x {self.amplitude_ua:.0f} uA, "
            f"{self.width_us} us{rate}, {'balanced' if self.balanced else 'UNBALANCED'}"
        )

    @property
    def _own(self) -> list[Pulse]:
        return [pulse for pulse in self.emitted if pulse.channel == self.channel]

    @property
    def _bursts(self) -> list[list[Pulse]]:
        bursts: list[list[Pulse]] = []
        for pulse in self._own:
            if not (self.carrier_us and bursts and pulse.start_us - bursts[-1][-1].start_us <= self.carrier_us):
                bursts.append([])
            bursts[-1].append(pulse)
        return bursts


def _peak_ua(pulses: list[Pulse]) -> float:
    return max(abs(current) for pulse in pulses for current, _ in pulse.phases)

"""The values that a stimulator can produce."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Polarity, Train


@dataclass(frozen=True)
class Steps:
    """The multiples of `step`, each rounded to a whole number, from `low` to `high`. Both ends are such values.

    With `only`, no other values than those work.
    """

    low: int
    high: int
    step: Fraction | int = 1
    only: tuple[int, ...] = ()

    def around(self, value: float) -> tuple[int, ...]:
        """The one or two nearest values that work, in rising order. Just `value`, if it works."""
        if value <= self.low or value >= self.high:
            return (self.low if value <= self.low else self.high,)
        if not self.only and isinstance(value, int) and value * self.step.denominator % self.step.numerator == 0:
            return (value,)
        count = math.floor(Fraction(value) / self.step)
        near = self.only or [round(k * self.step) for k in range(count - 1, count + 3)]
        return tuple(sorted({max(n for n in near if n <= value), min(n for n in near if n >= value)}))

    def __contains__(self, value: float) -> bool:
        return self.around(value) == (value,)


@dataclass(frozen=True)
class Capabilities:
    """Each range is that of the `Train` field of its name. Left out, a waveform is one that the device cannot make.

    Attributes:
        default_gap_us: Serves a study that names no gap.
        contacts: The most channels between which one train's current can be shared.
        phase_step_ua: If a weak second phase, or a contact's share, must also be a multiple of some current.
    """

    channels: Steps
    amplitude_ua: Steps
    width_us: Steps
    gap_us: Steps
    period_us: Steps
    pulses: Steps
    measures_current: bool
    default_gap_us: int = 0
    polarities: tuple[Polarity, ...] = ("cathodic", "anodic")
    monophasic: bool = False
    asymmetry: Steps | None = None
    burst: Steps | None = None
    carrier_us: Steps | None = None
    ramp: Steps | None = None
    contacts: int = 0
    phase_step_ua: Fraction | int | None = None

    def amplitudes(self, asymmetry: int = 1, percents: Iterable[int] = ()) -> Steps:
        """The amplitudes at which every phase, on a contact with any of these shares, can be made exactly."""
        parts = math.lcm(*(Fraction(percent, 100 * asymmetry).denominator for percent in (100, *percents)))
        if self.phase_step_ua is None or parts == 1:
            return self.amplitude_ua
        step, whole = max(self.phase_step_ua * parts, 1), self.amplitude_ua
        return Steps(round(math.ceil(whole.low / step) * step), round(whole.high // step * step), step)

    def require(self, train: Train, device: str) -> None:
        """Raise TrainError, with the nearest values that would work, unless every field can be produced exactly."""
        self.require_waveform(train, device)
        amplitudes = self.amplitudes(train.asymmetry, (each.percent for each in train.contacts))
        fields = [
            ("channel", train.channel, "", self.channels),
            *(("channel", each.channel, "", self.channels) for each in train.contacts),
            ("amplitude", train.amplitude_ua, " uA", amplitudes),
            ("pulse width", train.width_us, " us", self.width_us),
            ("gap", train.gap_us, " us", None if train.monophasic else self.gap_us),
            ("period", train.period_us, " us", self.period_us),
            ("pulse count", train.pulses, "", self.pulses),
            ("asymmetry", train.asymmetry, "", self.asymmetry if train.asymmetry > 1 else None),
            ("a burst of", train.burst, " pulses", self.burst if train.burst > 1 else None),
            ("carrier period", train.carrier_us, " us", self.carrier_us if train.burst > 1 else None),
            ("a ramp of", train.ramp, " pulses", self.ramp if train.ramp else None),
        ]
        for what, value, unit, steps in fields:
            if steps is not None and value not in steps:
                nearest = " or ".join(f"{near}{unit}" for near in steps.around(value))
                raise TrainError(f"The {device} cannot do {what} {value}{unit}. Nothing was sent. Use {nearest}.")
        if train.polarity not in self.polarities:
            raise TrainError(f"The {device} has no {train.polarity} polarity. Use {self.polarities[0]}.")

    def require_waveform(self, train: Train, device: str) -> None:
        """Raise TrainError if the train is of a kind that has not been declared."""
        for what, is_asked, is_declared in (
            ("monophasic pulses", train.monophasic, self.monophasic),
            ("asymmetric pulses", train.asymmetry > 1, self.asymmetry),
            ("bursts on a carrier", train.burst > 1, self.burst and self.carrier_us),
            ("ramps", train.ramp, self.ramp),
            (f"a train over {len(train.contacts)} contacts", train.contacts, len(train.contacts) <= self.contacts),
        ):
            if is_asked and not is_declared:
                raise TrainError(
                    f"The {device} cannot make {what}. Nothing was sent. Use another waveform or stimulator."
                )

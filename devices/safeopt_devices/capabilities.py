"""The values that a stimulator can produce."""

import math
from dataclasses import dataclass
from fractions import Fraction

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Polarity, Train


@dataclass(frozen=True)
class Steps:
    """The multiples of `step`, each rounded to a whole number, from `low` to `high`. Both ends are such values."""

    low: int
    high: int
    step: Fraction | int = 1

    def around(self, value: float) -> tuple[int, ...]:
        """The one or two nearest values that work, in rising order. Just `value`, if it works."""
        if value <= self.low or value >= self.high:
            return (self.low if value <= self.low else self.high,)
        if isinstance(value, int) and value * self.step.denominator % self.step.numerator == 0:
            return (value,)
        count = math.floor(Fraction(value) / self.step)
        near = [round(k * self.step) for k in range(count - 1, count + 3)]
        return tuple(sorted({max(n for n in near if n <= value), min(n for n in near if n >= value)}))

    def __contains__(self, value: float) -> bool:
        return self.around(value) == (value,)


@dataclass(frozen=True)
class Capabilities:
    """`default_gap_us` serves a study that names no gap."""

    channels: Steps
    amplitude_ua: Steps
    width_us: Steps
    gap_us: Steps
    period_us: Steps
    pulses: Steps
    measures_current: bool
    default_gap_us: int = 0
    polarities: tuple[Polarity, ...] = ("cathodic", "anodic")

    def require(self, train: Train, device: str) -> None:
        """Raise TrainError, with the nearest values that would work, unless every field can be produced exactly."""
        for what, value, unit, steps in (
            ("channel", train.channel, "", self.channels),
            ("amplitude", train.amplitude_ua, " uA", self.amplitude_ua),
            ("pulse width", train.width_us, " us", self.width_us),
            ("gap", train.gap_us, " us", self.gap_us),
            ("period", train.period_us, " us", self.period_us),
            ("pulse count", train.pulses, "", self.pulses),
        ):
            if value not in steps:
                nearest = " or ".join(f"{near}{unit}" for near in steps.around(value))
                raise TrainError(f"The {device} cannot do {what} {value}{unit}. Nothing was sent. Use {nearest}.")
        if train.polarity not in self.polarities:
            raise TrainError(f"The {device} has no {train.polarity} polarity. Use {self.polarities[0]}.")

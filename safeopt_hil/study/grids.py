"""The numbers on an ordered axis: as typed or generated, and then as the device can make them."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from safeopt_devices.capabilities import Steps
from safeopt_hil.domain.space import Floats
from safeopt_hil.study import size

FREQUENCY_TOLERANCE = 0.01
"""A typed frequency stands for the nearest whole period, if that changes it by no more than this share."""


def require_length(count: float) -> None:
    size.require_at_most(count, size.AXIS_LENGTH, "values on one axis", "Use fewer, or a larger step.")


def spaced(start: float, end: float, count: int) -> Floats:
    require_length(count)
    if count < 1 + (start != end):
        raise ValueError(f"{count} values cannot span from and to. Use at least 2, or give one value by itself")
    return np.linspace(start, end, count)


def stepped(start: float, end: float, step: float) -> Floats:
    """Rounded to the decimals that were typed, so that three steps of 0.1 make 0.3."""
    require_length(count := (end - start) / step + 1 + 1e-9)
    values = start + step * np.arange(int(count))
    decimals = max(-int(Decimal(repr(each)).as_tuple().exponent) for each in (start, step))
    return np.minimum(values.round(decimals) if 0 < decimals < 13 else values, end)


def geometric(start: float, end: float, share: float) -> Floats:
    if start <= 0:
        raise ValueError("a step in % cannot start from zero or below. Raise from, or give the step as an amount")
    require_length(count := math.log(end / start) / math.log1p(share) + 1 + 1e-9)
    return np.minimum(start * (1 + share) ** np.arange(int(count)), end)


@dataclass(frozen=True)
class Resolution:
    """What a device can make of one axis. For frequency (`unit` is Hz), `steps` are those of the period in µs."""

    steps: Steps
    unit: str
    device: str

    def _native(self, value: float) -> float:
        """From the axis's unit to the device's, or back."""
        return value if self.unit != "Hz" else 1e6 / value if value > 1e-9 else 1e15

    def _around(self, value: float) -> list[float]:
        native = self._native(value)
        whole = round(native)
        near = self.steps.around(whole if math.isclose(native, whole, rel_tol=1e-12) else native)
        return sorted(self._native(each) for each in near)

    def _refusal(self, value: float) -> ValueError:
        nearest = " or ".join(f"{near:.7g} {self.unit}".rstrip() for near in self._around(value))
        return ValueError(f"{self.device} cannot make {f'{value:.10g} {self.unit}'.rstrip()}. Use {nearest}")

    def _close_enough(self, typed: float, made: float) -> bool:
        return abs(made - typed) <= (FREQUENCY_TOLERANCE * typed if self.unit == "Hz" else 0)

    def exact(self, value: float) -> float:
        """What the device makes of a typed value. Raises ValueError with the nearest that work."""
        made = min(self._around(value), key=lambda near: abs(near - value))
        if not self._close_enough(value, made):
            raise self._refusal(value)
        return made

    def snap(self, values: Floats, start: float, end: float, seeded: bool) -> tuple[Floats, dict[float, float]]:
        """Move each value to the nearest that the device makes from `start` to `end`; and give the axis's aliases.

        If a seed names `start` and the device cannot make it, round down: a higher value was not declared safe.
        """
        low, high = sorted(self._native(each) for each in (self.steps.low, self.steps.high))
        # Accept an end within one step of the device's range, such as 50 mA where the last step is 49.98 mA.
        spare = 0 if self.unit == "Hz" else self.steps.step
        for typed in (start, end):
            if not (low <= typed <= high or high < typed < high + spare):
                self.exact(typed)
        first, last = self._around(start)[-1], self._around(end)[0]
        if first > last:
            first = last = self.exact(start)
        top, bottom = self.steps.step.as_integer_ratio()
        natives = 1e6 / values if self.unit == "Hz" else values
        natives = np.maximum(np.rint(np.rint(natives * bottom / top) * top / bottom), self.steps.low)
        made = np.clip(1e6 / natives if self.unit == "Hz" else natives, first, last)
        pairs = zip(values.tolist(), made.tolist(), strict=True)
        aliases = {typed: near for typed, near in pairs if typed != near and self._close_enough(typed, near)}
        if seeded and made[0] != start:
            made[0] = aliases[start] = self._around(start)[0]
        return made, aliases

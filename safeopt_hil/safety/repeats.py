"""Readings that repeat exactly. A repeat never certifies, so a dead sensor cannot let the amplitude climb.

That leaves the question of when to call it a fault. A sensor that prints two decimals, or clamps at zero, often repeats
by chance and gets patience. One that prints many digits gets none: its single repeat is how a lag begins.
"""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.study import Study

STUCK_ALL = 5
STUCK_ONE = 8
"""This many equal readings in a row, of several signals or of one, are a fault in a sensor that is known to be fine."""
COARSE = 1.75
PER_PAST_REPEAT = 3
"""Any other sensor needs COARSE times as many, and this many more for each repeat in its longest run that has ended."""
NEIGHBOURS = 3
"""A sensor is known to be fine near a value if this many earlier readings on each side all differ."""
NO_CHANCE = 5e-5
"""A single repeat of several signals that is less likely than this is a fault."""


class Repeat(NamedTuple):
    """`stuck` holds all the equal trials if they are too many for chance, and is otherwise empty."""

    stuck: tuple[int, ...]


@dataclass
class Watch:
    """Counts the equal readings of these signals together. With no noise at a value, it may repeat."""

    signals: tuple[str, ...]
    noise: Noise | None = None
    _values: tuple[float, ...] = ()
    _trials: list[int] = field(default_factory=list)
    _longest: int = 0
    _earlier: dict[str, list[float]] = field(default_factory=dict)

    def see(self, number: int, readings: Mapping[str, float]) -> Repeat | None:
        """None if this trial does not repeat the one before."""
        values = tuple(readings.get(signal, math.nan) for signal in self.signals)
        known = [
            (now, before) for now, before in zip(values, self._values, strict=False) if not math.isnan(now + before)
        ]
        if sum(not math.isnan(value) for value in values) < min(len(values), 2):
            return None  # a trial with no readings does not end a run of equal ones
        noiseless = self.noise is not None and self.noise.sd(values[0]) == 0
        if len(known) < min(len(values), 2) or any(now != before for now, before in known) or noiseless:
            self._end_run()
            self._values, self._trials = values, [number]
            return None
        self._trials.append(number)
        if len(self._trials) < self._patience():
            return Repeat(())
        stuck, self._trials = tuple(self._trials), []  # the values stay, so that a resume does not trust them anew
        return Repeat(stuck)

    def _end_run(self) -> None:
        """Keep its values, twice if they were repeated, as evidence of how fine the sensor is near them."""
        self._longest = max(self._longest, len(self._trials) - 1)
        for signal, value in self._known():
            for _ in self._trials[:2]:
                bisect.insort(self._earlier.setdefault(signal, []), value)

    def _patience(self) -> float:
        """How many equal trials are a fault. A signal is fine here if the readings nearest in value all differed."""
        known = [(value, _nearest(self._earlier.get(signal, []), value)) for signal, value in self._known()]
        least = STUCK_ALL if len(known) > 1 else STUCK_ONE
        fine = [(value, near) for value, near in known if len({value, *near}) > len(near)]
        if len(fine) > 1 and math.prod(_chance(value, near) for value, near in fine) < NO_CHANCE:
            return 2
        if sum(len(near) > NEIGHBOURS for _, near in fine) >= min(len(known), 2):
            return least
        return COARSE * least + PER_PAST_REPEAT * self._longest

    def _known(self) -> list[tuple[str, float]]:
        return [pair for pair in zip(self.signals, self._values, strict=False) if not math.isnan(pair[1])]


def _nearest(earlier: list[float], value: float) -> list[float]:
    at = bisect.bisect_left(earlier, value)
    start = max(min(at - NEIGHBOURS, len(earlier) - 2 * NEIGHBOURS), 0)
    return earlier[start : start + 2 * NEIGHBOURS]


def _chance(value: float, near: list[float]) -> float:
    """Roughly, that a live sensor gives this value again, down to its last digit."""
    last_digit = 10.0 ** int(Decimal(repr(value)).normalize().as_tuple().exponent)
    scatter = max(abs(value) / 10, max([value, *near]) - min([value, *near]))
    return last_digit / scatter if last_digit < scatter else 1.0


def watches(study: Study) -> list[Watch]:
    """For each constraint, alone and with its `alive` signal; each sensor; and all. A person may repeat a rating."""
    rated = study.rated
    measured = tuple(signal for signal in study.needed(in_reference=True) if signal not in rated)
    named = [tuple(each for each in measured if each in (sensor.signal_names() or ())) for sensor in study.sensors]
    groups: dict[tuple[str, ...], Noise | None] = {group: None for group in named if len(group) > 1}
    for each in study.constraints:
        if each.alive and (pair := tuple(name for name in (each.signal, each.alive.signal) if name not in rated)):
            groups[pair] = None
    if any(signal not in rated for signal in study.signals):
        groups[measured] = None
    groups |= {(each.signal,): each.noise for each in study.constraints if each.signal not in rated}
    return [Watch(signals, noise) for signals, noise in groups.items()]

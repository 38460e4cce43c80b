"""The run's own clock, on which rests, ages and the duration are measured."""

from safeopt_devices.clock import Clock
from safeopt_hil.domain.records import Record, Stamp
from safeopt_hil.domain.study import Limits

CLOSEST_S, FARTHEST_S = 0.01, 0.25
"""How far apart the readings at rest may be."""


class RunClock:
    """It starts at 0. A run that goes on after its `last` record adds the gap, which only the wall clock can time."""

    def __init__(self, clock: Clock, last: Record | None) -> None:
        self._clock = clock
        self._start_s = 0.0 if last is None else last.t + max(clock.wall() - last.wall, 0.0)
        self._origin_s = clock.now()

    def now_s(self) -> float:
        return self._start_s + (self._clock.now() - self._origin_s)

    def stamp(self) -> Stamp:
        return {"t": self.now_s(), "wall": self._clock.wall()}


def rest_spacing_s(limits: Limits, readings: int) -> float:
    """Readings at rest are spread over the rest that comes before the first train in any case."""
    return min(max(limits.rest_s / readings, CLOSEST_S), FARTHEST_S)

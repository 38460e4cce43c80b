"""What the latest readings say of one chain's ramp, and which of its levels to try next."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.safety.slopes import AxisCost
from safeopt_hil.search.view import View

LATEST = 8
"""The readings at a level by which its mean is judged."""
FIRST_READINGS = 5
"""The run's first trials, which show where each constraint rests."""
FRESH_S = 60.0
"""Under drift, a chain that has been left for longer than this is taken up again from below."""
EXTRA_DRIFT = 1.5
"""That start allows for this much more drift than the certificate has already allowed for."""
RISING, CLEAR_SDS = 0.15, 4.5
"""A constraint is rising once it uses this share of its room, and lies this many standard errors from rest."""
HOLD, BACK_OFF = 0.6, 0.9
"""The shares of a constraint's room, used at a level, at which the ramp goes no higher, and at which it comes down."""


class Gauge:
    """Reads the constraints as shares of their room: 0 at rest and 1 at the limit."""

    def __init__(self, view: View, axis: int) -> None:
        self.constraints = view.study.constraints
        self.costs = [AxisCost(view.space.axes[axis], each) for each in self.constraints]
        self.values = view.space.axes[axis].numbers
        self._first: list[list[float]] = [[] for _ in self.constraints]
        self.rests = [0.0 for _ in self.constraints]

    def see(self, trial: Observation) -> None:
        for k, (first, constraint) in enumerate(zip(self._first, self.constraints, strict=True)):
            if len(first) < FIRST_READINGS and constraint.signal in trial.readings:
                first.append(trial.readings[constraint.signal])
                self.rests[k] = fmean(first)

    def used(self, means: Sequence[float]) -> float:
        """The largest share, over the constraints."""
        rooms = zip(self.constraints, means, self.rests, strict=True)
        return max(1 - float(each.excess(mean) / min(each.excess(rest), -1e-100)) for each, mean, rest in rooms)


class RampState:
    """`means` has each constraint's mean over `trials`, which are the latest at the level that was tried last."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self.level = self.highest = -1
        self.trials: list[Observation] = []
        self.means = list(gauge.rests)
        self.used = 0.0

    def see(self, trial: Observation, level: int) -> None:
        goes_on = level == self.level and trial.time_s - self.trials[-1].time_s <= FRESH_S
        self.trials = [*self.trials[1 - LATEST :], trial] if goes_on else [trial]
        self.level, self.highest = level, max(self.highest, level)
        for k, constraint in enumerate(self._gauge.constraints):
            if readings := [
                each.readings[constraint.signal] for each in self.trials if constraint.signal in each.readings
            ]:
                self.means[k] = fmean(readings)
        self.used = self._gauge.used(self.means)

    @property
    def is_rising(self) -> bool:
        gauge, root_n = self._gauge, math.sqrt(len(self.trials))
        return any(
            each.sign * (mean - rest) * root_n
            >= max(-RISING * each.excess(rest) * root_n, CLEAR_SDS * each.noise.floor)
            for each, mean, rest in zip(gauge.constraints, self.means, gauge.rests, strict=True)
        )

    def next_level(self, view: View, chain: int, top: int) -> int:
        """The top, as far as the latest readings bear it out. The subject may have outrun its certificate."""
        if not view.drift_rate:
            return top
        if not self.trials or view.room.now_s - self.trials[-1].time_s > FRESH_S:
            age_s = max(view.room.now_s - view.proved_until_s(chain), 0.0) + FRESH_S
            start = self._gauge.values[top] * math.exp(-EXTRA_DRIFT * view.drift_rate * age_s)
            lowest = int(view.available[view.chains.members(view.chains.index(chain, 0))].argmax())
            return max(int(self._gauge.values.searchsorted(start, "right")) - 1, lowest)
        if self.used >= HOLD:
            lower = (
                self.used >= BACK_OFF and self.level > 0 and view.available[view.chains.index(chain, self.level - 1)]
            )
            return min(top, self.level - bool(lower))
        if top <= self.level + 1:
            return top
        above, within = np.arange(self.level + 1, top + 1), top - self.level
        for constraint, cost, mean in zip(self._gauge.constraints, self._gauge.costs, self.means, strict=True):
            within = min(within, int(np.count_nonzero(cost.cost(self.level, above) <= -constraint.excess(mean))))
        level = self.level + max(within, 1)
        return level if view.available[view.chains.index(chain, level)] else top

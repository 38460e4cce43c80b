"""One constraint's trusted readings, gathered by setting: docs/guarantee.md, "The forecast"."""

from typing import Any

import numpy as np

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.domain.study import Constraint
from safeopt_hil.safety.slopes import Slopes

FARTHEST_SDS = 20
"""Neither an axis nor age sets two readings further apart than this many noise SDs, so each keeps some weight."""
FIRST_GUESS_SDS = 4
"""How far inside its limit a signal that is not a response is expected to start."""


class ReadingsBySetting:
    """Each array has a column for every setting that has been tried.

    Attributes:
        positions: (axes, settings).
        sums: (3, settings): the number of readings, their mean, and their mean time.
    """

    def __init__(self, constraint: Constraint, slopes: Slopes) -> None:
        self._constraint, self._slopes = constraint, slopes
        self._columns: dict[int, int] = {}
        self.positions: Indices = np.zeros((len(slopes.axes), 0), dtype=np.intp)
        self.sums: Floats = np.zeros((3, 0))

    def __len__(self) -> int:
        return len(self._columns)

    def add(self, observation: Observation) -> None:
        index, reading = observation.index, observation.readings[self._constraint.signal]
        if index not in self._columns:
            self._columns[index] = len(self)
            positions = [[position] for position in self._slopes.space.positions(index)]
            self.positions = np.concatenate((self.positions, positions), axis=1)
            self.sums = np.concatenate((self.sums, np.zeros((3, 1))), axis=1)
        column = self._columns[index]
        count, mean, time_s = self.sums[:, column].tolist()
        count += 1
        self.sums[:, column] = count, mean + (reading - mean) / count, time_s + (observation.time_s - time_s) / count

    def forecast(self, index: int, noise: Noise, aged: Any) -> float:
        """The next reading there: a mean of those so far, in which the nearest and the latest count the most.

        `aged` is the cost of the drift since each setting's readings.
        """
        constraint = self._constraint
        sd = noise.sd(constraint.limit)
        if not self:
            is_response = constraint.sign > 0 and constraint.limit > 0
            return noise.rest if is_response else constraint.limit - FIRST_GUESS_SDS * constraint.sign * sd
        here = self._slopes.space.positions(index)
        apart = np.minimum(aged, FARTHEST_SDS * sd)
        for k, axis in self._slopes.varied:
            apart = apart + np.minimum(axis.distance(here[k], self.positions[k]), FARTHEST_SDS * sd)
        weights = self.sums[0] * np.exp(apart / -(sd or 1.0))
        forecast = float(weights @ self.sums[1] / weights.sum())
        return max(forecast, noise.rest) if noise.relative else forecast

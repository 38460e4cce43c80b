"""One constraint's readings, gathered by setting, and what they forecast: docs/guarantee.md, "The forecast"."""

import numpy as np

from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.domain.study import Constraint, Noise
from safeopt_hil.safety.slopes import Slopes

FARTHEST_SDS = 20
"""No axis sets two settings further apart than this many noise SDs, so that every reading has some weight."""
FIRST_GUESS_SDS = 4
"""How far inside its limit a signal that is not a response is expected to start."""


class ReadingsBySetting:
    """Each array has a column for every setting that has been tried.

    Attributes:
        positions: (axes, settings).
        sums: (3, settings): the number of readings, their mean, and their squares about that mean.
    """

    def __init__(self, constraint: Constraint, slopes: Slopes) -> None:
        self._constraint, self._slopes = constraint, slopes
        self._columns: dict[int, int] = {}
        self.positions: Indices = np.zeros((len(slopes.axes), 0), dtype=np.intp)
        self.sums: Floats = np.zeros((3, 0))

    def __len__(self) -> int:
        return len(self._columns)

    def add(self, index: int, reading: float) -> None:
        if index not in self._columns:
            self._columns[index] = len(self)
            positions = [[position] for position in self._slopes.space.positions(index)]
            self.positions = np.concatenate((self.positions, positions), axis=1)
            self.sums = np.concatenate((self.sums, np.zeros((3, 1))), axis=1)
        column = self._columns[index]
        count, mean, squares = self.sums[:, column].tolist()
        step = reading - mean  # Welford's update
        self.sums[:, column] = count + 1, mean + step / (count + 1), squares + step * step * count / (count + 1)

    def count_at(self, index: int) -> int:
        return int(self.sums.item(0, self._columns[index])) if index in self._columns else 0

    def forecast(self, index: int, noise: Noise) -> float:
        """The next reading there: a mean of those so far, in which the nearest count the most."""
        constraint = self._constraint
        sd = noise.sd(constraint.limit)
        if not self:
            is_response = constraint.sign > 0 and constraint.limit > 0
            return 0.0 if is_response else constraint.limit - FIRST_GUESS_SDS * constraint.sign * sd
        here = self._slopes.space.positions(index)
        apart = np.zeros(len(self))
        for k, axis in self._slopes.varied:
            apart += np.minimum(axis.distance(here[k], self.positions[k]), FARTHEST_SDS * sd)
        weights = self.sums[0] * np.exp(-apart / (sd or 1.0))
        forecast = float(weights @ self.sums[1] / weights.sum())
        return max(forecast, 0.0) if noise.relative else forecast

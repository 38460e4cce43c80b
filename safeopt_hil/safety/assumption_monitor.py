"""One constraint's readings, by setting: what they forecast, and whether they contradict the study."""

import math
from dataclasses import replace

import numpy as np

from safeopt_hil.domain.space import Floats, Indices, Space
from safeopt_hil.domain.study import Constraint, Noise
from safeopt_hil.safety.e_values import SCALAR, log_evidence, score
from safeopt_hil.safety.slopes import Slopes

BEYOND = math.log(1000)
"""The evidence, from many readings, that a delivered setting is past its limit, at which the run halts."""
SURPRISE = 6.0
"""The noise SDs by which a reading must pass what the slopes or the GP allow, to halt the run."""
REFUTED = 4.0
"""The z at which a low reading refutes lognormal noise."""


class Record:
    """`noise` starts as declared, and gives way to a weaker assumption if the readings refute it."""

    def __init__(self, space: Space, constraint: Constraint, slopes: Slopes) -> None:
        self.constraint = constraint
        self.noise = constraint.noise
        self._space = space
        self._slopes = slopes
        self.clear()

    def clear(self) -> None:
        self._rows: dict[int, int] = {}
        self._positions: Indices = np.zeros((len(self._space.axes), 64), dtype=np.intp)
        self._sums: Floats = np.zeros((3, 64))  # for each setting tried: the count, the mean, the squares about it
        self._beyond: dict[int | None, float] = {}

    def add(self, index: int, reading: float) -> None:
        row = self._rows.get(index)
        if row is None:
            row = self._rows[index] = len(self._rows)
            if row == self._sums.shape[1]:
                self._positions = np.pad(self._positions, ((0, 0), (0, row)))
                self._sums = np.pad(self._sums, ((0, 0), (0, row)))
            self._positions[:, row] = self._space.positions(index)
        count, mean, squares = self._sums[:, row].tolist()
        step = reading - mean
        self._sums[:, row] = count + 1, mean + step / (count + 1), squares + step * step * count / (count + 1)

    def count_at(self, index: int) -> int:
        return int(self._sums.item(0, self._rows[index])) if index in self._rows else 0

    def forecast(self, index: int) -> float:
        """The next reading there: a mean of those so far, in which the nearest count the most."""
        constraint = self.constraint
        sd = self.noise.sd(constraint.limit)
        if not self._rows:
            silent = constraint.sign > 0 and constraint.limit > 0
            return 0.0 if silent else constraint.limit - 4 * constraint.sign * sd
        used, positions = len(self._rows), self._space.positions(index)
        apart = np.zeros(used)
        for k, axis in self._slopes.varied:
            apart += np.minimum(axis.distances(positions[k], self._positions[k, :used]), 20 * sd)
        weights = self._sums[0, :used] * np.exp((apart.min() - apart) / (sd or 1.0))
        forecast = float(weights @ self._sums[1, :used] / weights.sum())
        return max(forecast, 0.0) if self.noise.relative else forecast

    def past_limit(self, reading: float) -> str | None:
        """Why this reading alone means that the run must not go on."""
        constraint, noise = self.constraint, self.noise
        if constraint.sign * (reading - constraint.stop_at) > 0:
            return f"{constraint.signal} read {reading:.3g}, past stop_at ({constraint.stop_at:.3g}; {constraint})"
        if noise.relative and reading < -SURPRISE * noise.floor - abs(constraint.limit) / 2:
            return f"{constraint.signal} read {reading:.3g}, but a signal with relative noise cannot be negative"
        return None

    def creeping(self, index: int, reading: float) -> str | None:
        """Why the latest readings together show a mean past the limit, at this setting or over all of them.

        Each sum starts again whenever it falls to zero, so a long safe past cannot hide a drift.
        """
        constraint = self.constraint
        feared = constraint.limit + constraint.sign * self.noise.sd(constraint.limit)
        gained = log_evidence(SCALAR, self.noise, -constraint.sign, reading, constraint.limit, feared)
        for key in (index, None):
            self._beyond[key] = max(self._beyond.get(key, 0.0) + gained, 0.0)
        if max(self._beyond[index], self._beyond[None]) < BEYOND:
            return None
        return f"the latest readings of {constraint.signal} together show its mean to be past the limit ({constraint})"

    def contradiction(self, index: int, reading: float) -> str | None:
        """Why this reading cannot be squared with the slopes and the noise. It may also widen `noise`."""
        if not self._rows:
            return None
        constraint, noise, sign = self.constraint, self.noise, self.constraint.sign
        count, mean, _ = self._sums[:, : len(self._rows)]
        error = np.sqrt(noise.variance(mean) / count)
        inward = self._costs(index, inward=True)
        if noise.shape == "lognormal" and noise.relative and sign > 0:
            self._test_shape(index, reading, inward)
        self._test_spread()
        allowed = sign * float((sign * mean + 4 * error + inward).min())
        if math.isfinite(allowed):
            sd = noise.sd(max(abs(allowed), abs(constraint.limit) / 2))
            if sign * (reading - allowed) > SURPRISE * sd:
                return (
                    f"{constraint.signal} read {reading:.3g}, but earlier readings and the slopes allow a mean "
                    f"of {allowed:.3g} at the worst. The slopes or the noise are larger than the study says"
                )
        return None

    def _test_spread(self) -> None:
        """Repeats that scatter far more than the noise allows replace it with what they show."""
        noise = self.noise
        count, mean, squares = self._sums[:, : len(self._rows)]
        variance = noise.variance(mean)
        active = (count > 1) & (variance > 2 * noise.floor**2 if noise.relative else True)  # silence shows no spread
        repeats = float((count[active] - 1).sum())
        if repeats >= 10:
            ratio = float((squares[active] / variance[active]).sum()) / repeats
            if ratio > 2 + 30 / repeats:
                wider = min(ratio**0.5, 10.0)
                self.noise = Noise(noise.floor * (1 if noise.relative else wider), noise.relative * wider, "any")

    def _test_shape(self, index: int, reading: float, inward: Floats) -> None:
        """Lognormal noise cannot give a near-silent reading close to a large one, in either order."""
        noise = self.noise
        count, mean, _ = self._sums[:, : len(self._rows)]
        least = (mean - 3 * noise.floor) * np.exp(-3 * noise.relative / np.sqrt(count))
        here = float((least - self._costs(index, inward=False)).max())
        there = (reading - 3 * noise.floor) * math.exp(-3 * noise.relative) - inward
        row = int((there - mean).argmax())
        for low, least_mean in ((reading, here), (mean.item(row), there.item(row))):
            if least_mean > max(low, 0.0) and score(SCALAR, noise, max(low, 0.0), least_mean) < -REFUTED:
                self.noise = replace(noise, shape="any")

    def _costs(self, index: int, *, inward: bool) -> Floats:
        """From this setting to each one tried or, `inward`, from each to it."""
        used, positions = len(self._rows), self._space.positions(index)
        costs = np.zeros(used)
        for k, axis in self._slopes.varied:
            costs += axis.many(positions[k], self._positions[k, :used], inward=inward)
        return costs

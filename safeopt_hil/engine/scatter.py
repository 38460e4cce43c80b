"""How much a signal under `provided` scatters. A study need not declare that, so it is checked on repeated trials."""

import math
from collections import deque
from dataclasses import replace
from statistics import fmean

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.observation import Observation

NEAR, FAR = 3, 6
"""Readings from NEAR to FAR trials apart are taken to be independent."""
PRIOR_READINGS = 8
"""The assumed noise counts as this many readings."""
LEAST_SHARE = 0.25
"""The variance is never taken to be less than this share of the assumed one."""
RESPONSE_FLOORS = 8
"""Where noise is relative, only responses of this many floors say anything of it."""


class Scatter:
    """A variogram of the readings that follow one another at one setting, as a share of the assumed variance.

    With γ₁ for neighbours and γ for readings far apart, the correlation is ρ = 1 − γ₁ / γ, and the mean of many
    readings scatters as if each had the variance γ · (1 + ρ) / (1 − ρ).
    """

    def __init__(self, signal: str) -> None:
        self._signal = signal
        self._index = -1
        self._run: deque[float] = deque(maxlen=FAR)
        self._count, self._next, self._far = PRIOR_READINGS, float(PRIOR_READINGS), float(PRIOR_READINGS)

    def see(self, seen: Observation, assumed: Noise) -> None:
        if seen.index != self._index:
            self._index = seen.index
            self._run.clear()
        reading = seen.readings[self._signal]
        if len(self._run) >= NEAR:
            mean = fmean([reading, *self._run])
            telling = not assumed.relative or abs(mean - assumed.rest) >= RESPONSE_FLOORS * assumed.floor
            if telling and (variance := assumed.variance(mean)) > 0:
                halves = [(reading - each) ** 2 / (2 * variance) for each in reversed(self._run)]
                self._count += 1
                self._next += halves[0]
                self._far += fmean(halves[NEAR - 1 :])
        self._run.append(reading)

    def noise(self, assumed: Noise) -> Noise:
        """That of independent readings which would tell as much. ρ counts less one standard error."""
        correlation = max(1 - self._next / self._far - 1 / math.sqrt(self._count), 0.0)
        times = math.sqrt(max(self._far / self._count, LEAST_SHARE) * (1 + correlation) / (1 - correlation))
        floor = assumed.floor * (max(times, 1.0) if assumed.relative else times)
        return replace(assumed, floor=floor, relative=assumed.relative * times, shape="any", correlation=0.0)

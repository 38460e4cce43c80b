"""How single readings scatter about their mean. Every shape here leaves the mean as it is."""

import math
import random
from typing import Literal

from safeopt_simulators.roles import Role

AllOrNone = bool | Literal["human"]
MUSCLE_CORRELATION = 0.23
"""The correlation between two muscles' noise in one trial, as in the rat recording."""
DITHER = 1e-9
"""Even with no noise floor, readings differ by this share of the full response: equal ones mean a stuck sensor."""


class ReadingNoise:
    """One signal's noise.

    Args:
        quantile: From 0 to 1: where this subject lies within the recordings' ranges of noise.
    """

    def __init__(
        self, role: Role, factor: float, all_or_none: AllOrNone, as_recorded: bool, quantile: float, correlation: float
    ) -> None:
        self._correlation, self._z = correlation, 0.0
        self._role = role
        self._factor = factor
        self._all_or_none = all_or_none
        self._as_recorded = as_recorded
        self._quantile = quantile
        self._floor = factor * (0.01 * abs(role.height) if as_recorded else role.noise.floor)
        self._rating_step = next((step for step in (1.0, 0.5) if step / 2 <= self._floor), 0.1)

    def reading(self, mean: float, shared: float, rng: random.Random) -> float:
        """`shared` is a standard normal number that all of one trial's signals have in common."""
        spread, rest = self._factor * self._spread(mean), self._role.noise.rest
        mean -= rest  # only the response varies in proportion
        if self._all_or_none:
            chance = 1 / (1 + spread**2)
            value = mean / chance if rng.random() < chance else 0.0
        else:
            if self._as_recorded:  # one trial in ten is twice as wide, which gives the rat's excess kurtosis of 1.4
                spread *= (2.0 if rng.random() < 0.1 else 1.0) / math.sqrt(1.3)
            elif self._role.noise.shape == "any":  # there, `relative` is the SD of the reading, not of its logarithm
                spread = math.sqrt(math.log1p(spread**2))
            z = math.sqrt(MUSCLE_CORRELATION) * shared + math.sqrt(1 - MUSCLE_CORRELATION) * rng.gauss()
            self._z = z = self._correlation * self._z + math.sqrt(1 - self._correlation**2) * z
            value = mean * math.exp(spread * z - spread**2 / 2)
        if scale := self._role.rating:  # rounding up or down at random is a rating's noise floor
            steps = math.floor(value / self._rating_step + rng.random())
            return min(max(round(steps * self._rating_step, 1), scale[0]), scale[1])
        return rest + value + self._floor * rng.gauss() + DITHER * abs(self._role.height) * rng.random()

    def _spread(self, mean: float) -> float:
        if self._all_or_none != "human" and not self._as_recorded:
            return self._role.noise.relative
        level = min(max((mean - self._role.rest) / self._role.height, 1e-9), 1.0)
        if self._all_or_none == "human":  # the recorded CV: 0.7 to 1.7 near threshold, falling to 0.3 at the top
            return min(max(math.sqrt(1 / level - 1), 0.3), 0.7 + self._quantile)
        # The recorded relative noise holds up to a fifth of the plateau, and then falls linearly.
        near_threshold, at_top = 0.48 - 0.12 * self._quantile, 0.04 + 0.2 * self._quantile
        return near_threshold + (at_top - near_threshold) * max(level - 0.2, 0.0) / 0.8

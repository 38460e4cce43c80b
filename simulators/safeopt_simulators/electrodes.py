"""Random maps over an electrode array, alike at neighbouring contacts."""

import math

import numpy as np

from safeopt_hil.domain.space import Axis, Floats

WAVES = 32
MAX_LENGTHSCALE_CONTACTS = 8.0
OWN_VARIANCE = (0.1, 0.35)
MAX_PAIRED = 1000
"""Up to this many electrodes, a map's slope is found from every pair. Beyond it, it is bounded from its waves."""


class ElectrodeArray:
    """Electrodes at their features or, with none, in a row in the order given; or an array's contacts at their places.

    Each map is a sum of random waves plus, unless `smooth`, a share that is each contact's own. Each subject draws
    a lengthscale for each direction: recorded sheep thresholds correlate far along the paddle and hardly across it.
    """

    def __init__(self, axis: Axis | None, rng: np.random.Generator, *, smooth: bool) -> None:
        self._rng = rng
        self._unordered = axis is None or (axis.features is None and not axis.ordered)
        if axis and axis.array:
            self._points = axis.array.places
        elif axis is None or self._unordered:
            self._points = np.arange(len(axis) if axis else 1, dtype=float)[:, None]
        else:
            self._points = axis.numbers[:, None] if axis.features is None else axis.features
        self.size = len(self._points)
        contacts = np.array([len(np.unique(feature)) for feature in self._points.T])
        pitch = np.ptp(self._points, axis=0) / np.clip(contacts - 1, 1, 15)
        reach = np.exp(rng.uniform(0.0, math.log(MAX_LENGTHSCALE_CONTACTS), len(pitch)))
        self._lengthscales = np.where(pitch > 0, pitch, 1.0) * reach
        self._own_share = rng.uniform(*OWN_VARIANCE) * (not smooth)

    def draw(self) -> tuple[Floats, float]:
        """A map with unit variance, and a bound on its gradient if it is smooth."""
        waves = self._rng.standard_normal((WAVES, len(self._lengthscales))) / self._lengthscales
        phases = self._rng.uniform(0, 2 * math.pi, WAVES)
        weight = math.sqrt(2 / WAVES * (1 - self._own_share))
        values = weight * np.cos(self._points @ waves.T + phases).sum(axis=1)
        values += math.sqrt(self._own_share) * self._rng.standard_normal(self.size)
        return values, weight * float(np.linalg.norm(waves, axis=1).sum())

    def slope(self, values: Floats, gradient: float) -> float:
        """The most that a map changes per unit of the distance that the study's slopes use."""
        if self._unordered:
            return float(np.ptp(values))
        if self.size > MAX_PAIRED:
            return gradient
        distances = np.sqrt(sum(np.square(feature[:, None] - feature) for feature in self._points.T))
        return float((np.abs(values[:, None] - values) / np.where(distances > 0, distances, np.inf)).max())

"""The rectified logistic, and what a set of readings says of where it reaches a level: docs/thresholds.md.

Responses here are scaled: 0 is rest and 1 is the level. So the threshold is one of the curve's own parameters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.domain.space import Floats

SLOPES = (0.7, 200.0)
"""The range of the slope at the threshold, in levels per unit of ln amplitude. Recorded curves have 2 to 60."""
LOCAL_SHAPES = np.array(
    [(0.02, 40), (0.02, 10), (0.02, 4), (0.02, 1.6), (0.3, 40), (0.3, 4), (1.5, 40), (8, 12), (8, 3)]
).T
"""Pairs of offset and height that are equally likely near a threshold: from a logistic foot to a sharp corner."""
WHOLE_SHAPES = np.array(np.meshgrid([0.02, 0.5, 8], 1 + np.geomspace(0.1, 300, 28))).reshape(2, -1)
"""Those from which the curve through all the readings is picked."""
THRESHOLD_CELLS, SLOPE_CELLS, MOST_ZOOMS = 18, 10, 4
"""The grid on which the posterior is summed, and how often it may close in on the part that matters."""
FINER = 8
"""Quantiles are read from a grid this much finer, since whole cells would widen every interval."""
NEGLIGIBLE = 8.0
"""A cell whose log posterior lies this far below the best is outside that part."""
LEAST_FLOOR = 0.25
"""Readings at rest are trusted no more than a response of this size, as real ones have strays and no exact foot."""
TAIL = 0.04
"""The posterior's share on each side of a 95% interval. It is over 2.5% because the doubt about the shape is cautious:
with 2.5%, the intervals of benchmarks/thresholds.py hold the truth 97% of the time."""
MOST_POINTS = 16
"""Neighbouring amplitudes are merged beyond this many, so that the work does not grow with the grid."""


class Curve(NamedTuple):
    """mean(x) = rest + max(0, −offset + (height + offset) / (1 + height / offset · exp(−growth · (x − onset))))

    It leaves `rest` at the amplitude `onset`, and levels off `height` above it. A small `offset` rounds its foot.
    """

    rest: float
    onset: float
    growth: float
    offset: float
    height: float

    @classmethod
    def through(cls, threshold: Any, slope: Any, offset: Any, height: Any) -> "Curve":
        """The scaled curve that passes 1 at `threshold` with this slope. Also for arrays, which broadcast."""
        per_share = slope * (height + offset) / ((1 + offset) * (height - 1))
        rise = np.log(height * (1 + offset) / (offset * (height - 1)))
        return cls(0.0, threshold * (1 - rise / per_share), per_share / threshold, offset, height)

    def __call__(self, amplitude: Any) -> Any:
        logit = self.growth * (amplitude - self.onset) - np.log(self.height / self.offset)
        return self.rest + np.maximum((self.height + self.offset) / 2 * (1 + np.tanh(logit / 2)) - self.offset, 0)

    def unscaled(self, rest: float, level: float) -> "Curve":
        return Curve(rest, self.onset, self.growth, self.offset * (level - rest), self.height * (level - rest))


class Scatter(NamedTuple):
    """A scaled reading's variance is floor² + (relative · mean)². `freedom` counts the readings behind `relative`."""

    floor: float
    relative: float
    freedom: float

    @property
    def knee(self) -> float:
        """The mean at which the two parts are equal."""
        return max(self.floor / self.relative, LEAST_FLOOR)


class Crossing(NamedTuple):
    """The posterior of a threshold: its cumulative chance at the edges of cells in ln amplitude, and the best curve."""

    edges: Floats
    chances: Floats
    curve: Curve

    def quantile(self, chance: float) -> float:
        return math.exp(np.interp(chance, self.chances, self.edges))

    @property
    def interval(self) -> tuple[float, float]:
        return self.quantile(TAIL), self.quantile(1 - TAIL)

    def chance_below(self, amplitude: float) -> float:
        return float(np.interp(math.log(amplitude), self.edges, self.chances))


def crossing(amplitudes: Floats, responses: Floats, scatter: Scatter, within: tuple[float, float]) -> Crossing:
    """The threshold's posterior, from readings in order of amplitude. Its prior is flat in ln amplitude `within`.

    The slope and the shape are summed out. So is the size of the noise, which gives the tails of Student's t.
    """
    points, box = _Points.of(amplitudes, responses), np.log([within, SLOPES])
    for _ in range(MOST_ZOOMS):
        edges = (
            np.linspace(box[0, 0], box[0, 1], THRESHOLD_CELLS + 1),
            np.linspace(box[1, 0], box[1, 1], SLOPE_CELLS + 1),
        )
        thresholds, slopes = (np.exp((each[1:] + each[:-1]) / 2) for each in edges)
        misfit = points.misfit(thresholds[:, None, None], slopes[:, None], *LOCAL_SHAPES, scatter=scatter)
        log_chances = -(scatter.freedom + 2) / 2 * np.log1p(2 * (misfit - misfit.min()) / scatter.freedom)
        matters = log_chances.max(axis=2) > -NEGLIGIBLE
        closer = np.array([_span(edges[0], matters.any(axis=1)), _span(edges[1], matters.any(axis=0))])
        if (np.ptp(closer, axis=1) > np.ptp(box, axis=1) / 2).all():
            break
        box = closer
    fine = np.linspace(edges[0][0], edges[0][-1], FINER * THRESHOLD_CELLS + 1)
    summed = np.log(np.exp(log_chances).sum(axis=(1, 2)) + 1e-300)
    chances = np.exp(np.interp((fine[1:] + fine[:-1]) / 2, np.log(thresholds), summed)).cumsum()
    t, s, k = np.unravel_index(misfit.argmin(), misfit.shape)
    best = Curve.through(thresholds[t], slopes[s], *LOCAL_SHAPES[:, k])
    return Crossing(fine, np.concatenate([[0.0], chances / chances[-1]]), best)


def whole_curve(amplitudes: Floats, responses: Floats, scatter: Scatter, threshold: float) -> Curve:
    """The scaled curve that fits all these readings best, of those that pass the level at `threshold`."""
    slopes = np.geomspace(*SLOPES, 32)
    misfit = _Points.of(amplitudes, responses).misfit(threshold, slopes[:, None], *WHOLE_SHAPES, scatter=scatter)
    s, k = np.unravel_index(misfit.argmin(), misfit.shape)
    return Curve(*map(float, Curve.through(threshold, slopes[s], *WHOLE_SHAPES[:, k])))


def _span(edges: Floats, cells: Any) -> tuple[float, float]:
    """From one cell before the first that is marked to one after the last."""
    first, last = cells.nonzero()[0][[0, -1]]
    return edges[max(first - 1, 0)], edges[min(last + 2, len(cells))]


class _Points(NamedTuple):
    """For each amplitude, how many readings it has and their sum. The quasi-likelihood needs no more."""

    amplitudes: Floats
    counts: Floats
    sums: Floats

    @classmethod
    def of(cls, amplitudes: Floats, responses: Floats) -> "_Points":
        group = np.unique(amplitudes, return_inverse=True)[1]
        if group[-1] >= MOST_POINTS:
            group = group * MOST_POINTS // (group[-1] + 1)
        counts = np.bincount(group).astype(float)
        return cls(np.bincount(group, amplitudes) / counts, counts, np.bincount(group, responses).astype(float))

    def misfit(self, *parameters: Any, scatter: Scatter) -> Floats:
        """Minus the quasi-likelihood of the curves `Curve.through(*parameters)`: −Σ ∫ (reading − m) / variance(m) dm.

        It takes only the readings' mean and variance on trust, so skewed or all-or-none noise does not bias it.
        """
        grid = np.array(np.broadcast_arrays(*parameters), dtype=np.float32)  # single precision is three times as quick
        knee = float(scatter.knee)
        means = Curve.through(*grid.reshape(len(grid), -1))(self.amplitudes.astype(np.float32)[:, None]) / knee
        fit = self.sums / knee @ np.arctan(means) - self.counts / 2 @ np.log(1 + means * means)
        return np.asarray(-fit / scatter.relative**2).reshape(grid.shape[1:])

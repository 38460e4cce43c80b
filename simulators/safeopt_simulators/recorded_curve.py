"""One recorded curve: its mean at any amplitude, and readings that scatter as the recorded ones did.

A replay must not be an easier test than its data. So nothing is smoothed or scaled: a jump stays a jump, a fall that
noise does not explain stays a fall, and a flat curve stays flat.
"""

import math
import random
from itertools import pairwise

import numpy as np

from safeopt_hil.domain.space import Floats, Indices

TURN_SDS = 4
"""A fall, or a rise within a fall, is kept if it exceeds this many standard errors."""
NOISE_NEIGHBOURS = 3
"""Without repeats, the noise of some amplitudes is judged on them and on this many more either side."""
ORDERS = (2, 4)
"""Of the differences that show that noise. A jump spoils fewer of the second, and a smooth peak hardly the fourth."""
FEW_AMPLITUDES, NOISE_OF_FEW = 16, 0.1
"""Fewer single readings cannot tell noise from shape, so no more than this share is put down to noise."""
LEAST_ERRORS = 6
"""A reading's error is drawn from at least this many recorded trials."""
DITHER = 0.02
"""Each drawn reading is moved by about this share, so that no two are equal, as no two real ones are."""
NORMAL_MEDIAN = 0.6745
"""The median size of a standard normal number."""


class _Roughness:
    """The noise of a curve with no repeats, from the differences of some order between its readings."""

    def __init__(self, means: Floats, order: int) -> None:
        sds = np.abs(np.diff(means, order)) / math.sqrt(math.comb(2 * order, order)) / NORMAL_MEDIAN
        self._sds = np.pad(sds, order // 2, "edge")
        sizes = np.maximum(np.abs(means), 1e-100)  # as weights, they keep readings at rest from setting the share
        self._relative = float(np.quantile(self._sds / sizes, 0.5, weights=sizes, method="inverted_cdf"))

    def sd(self, first: int, end: int, level: float) -> float:
        """Of readings about this level, at these amplitudes."""
        nearby = self._sds[max(first - NOISE_NEIGHBOURS, 0) : end + NOISE_NEIGHBOURS]
        return max(float(np.median(nearby)), self._relative * level)


class RecordedCurve:
    """One signal against amplitude, in the table's units.

    Attributes:
        amplitudes: The distinct recorded ones, rising.
        fit: The mean at each. It is that of its trials, pooled with its neighbours' where it falls by mere noise.
    """

    def __init__(self, amplitudes: Floats, values: Floats, rating: tuple[float, float] | None = None) -> None:
        self.amplitudes, self._step, self._counts = np.unique(amplitudes, return_inverse=True, return_counts=True)
        self._values, self._rating = values, rating
        self._means = np.bincount(self._step, values) / self._counts
        self._squares = np.bincount(self._step, (values - self._means[self._step]) ** 2)
        self._roughnesses = [_Roughness(self._means, order) for order in ORDERS if order < len(self._means)]
        self._pool_of = self._pools()
        self._sizes = np.bincount(self._pool_of, self._counts)
        self._levels = np.bincount(self._pool_of, self._counts * self._means) / self._sizes
        self.fit: Floats = self._levels[self._pool_of]
        self._least_dither = 1e-6 * (float(np.abs(values).max()) or 1.0)
        self._noises: dict[int, tuple[Floats, bool]] = {}

    def means(self, amplitudes: Floats) -> Floats:
        """Straight lines between the recorded amplitudes, and level beyond them."""
        return np.interp(amplitudes, self.amplitudes, self.fit)

    def reading(self, amplitude: float, pick: float, rng: random.Random) -> float:
        """`pick`, from 0 to 1, chooses the recorded trial whose error is used. Readings average to the mean."""
        mean = float(np.interp(amplitude, self.amplitudes, self.fit))
        pool = int(self._pool_of[np.abs(self.amplitudes - amplitude).argmin()])
        if pool not in self._noises:
            self._noises[pool] = self._noise(pool)
        errors, are_ratios = self._noises[pool]
        error = float(errors[int(pick * len(errors))])
        value = mean * error if are_ratios else mean + error
        if self._rating:
            return min(max(round(value, 1), self._rating[0]), self._rating[1])
        return value + DITHER * max(abs(value), self._least_dither) * rng.gauss()

    def _pools(self) -> Indices:
        """Numbers the runs of amplitudes that share a mean.

        An isotonic fit pools all that goes against its direction. Where that hides a clear turn, the stretch from the
        peak to the trough is fitted in the other direction, and what lies either side of it is fitted again.
        """
        from scipy.optimize import isotonic_regression

        starts = np.zeros(len(self._means), dtype=np.intp)
        pieces = [(0, len(self._means), 1)]
        while pieces:
            first, end, direction = pieces.pop()
            fit = isotonic_regression(direction * self._means[first:end], weights=self._counts[first:end])
            edges = (first + fit.blocks).tolist()
            turns = [at for pool in pairwise(edges) for at in self._clear_turn(*pool, direction)]
            if not turns:
                starts[edges[:-1]] = 1
                continue
            stretches = enumerate(pairwise([first, *turns, end]))
            pieces += [(start, stop, direction * (-1) ** k) for k, (start, stop) in stretches if start < stop]
        return np.cumsum(starts) - 1

    def _clear_turn(self, first: int, end: int, direction: int) -> tuple[int, ...]:
        """The start and end of a stretch of these amplitudes that goes against the direction by more than noise."""
        if end - first < 2:
            return ()
        counts, means = self._counts[first:end], direction * self._means[first:end]
        trials, level = int(counts.sum()), float(np.average(means, weights=counts))
        before = np.cumsum(counts)[:-1]
        falls = np.cumsum(counts * (means - level))[:-1] / np.sqrt(before * (1 - before / trials))
        if falls.max() <= max(TURN_SDS * self._sd(first, end, abs(level)), 1e-9 * abs(level)):
            return ()
        split = int(falls.argmax()) + 1
        peak, trough = int(means[:split].argmax()), split + int(means[split:].argmin())
        return first + peak + 1, first + trough + 1

    def _sd(self, first: int, end: int, level: float) -> float:
        """Of one reading at these amplitudes: from their repeats, or else from the curve's roughness."""
        if (repeats := int(self._counts[first:end].sum()) - (end - first)) >= end - first:
            return math.sqrt(self._squares[first:end].sum() / repeats)
        sd = min((roughness.sd(first, end, level) for roughness in self._roughnesses), default=0.0)
        return min(sd, NOISE_OF_FEW * level) if len(self._means) < FEW_AMPLITUDES else sd

    def _noise(self, pool: int) -> tuple[Floats, bool]:
        """The errors of a pool's trials, with those of the pools most like it in size if they are too few.

        They are ratios to the mean, or differences if the readings are not all positive.
        """
        levels, level = self._levels, self._levels[pool]
        unlike = np.abs(levels - level) / np.maximum(np.abs(levels) + abs(level), 1e-100)
        alike = np.argsort(unlike, kind="stable")
        alike = alike[self._sizes[alike] > 1]  # a lone trial is its own mean, and shows no error
        alike = alike[: np.cumsum(self._sizes[alike]).searchsorted(LEAST_ERRORS) + 1]
        trials = np.isin(self._pool_of[self._step], alike)
        if not trials.any():
            return np.zeros(1), False
        pools = self._pool_of[self._step[trials]]
        values, means, sizes = self._values[trials], levels[pools], self._sizes[pools]
        errors = (values - means) * np.sqrt(sizes / (sizes - 1))  # trials lie nearer their own mean than the true one
        if values.min() < 0 or means.min() <= 0:
            return errors, False
        ratios = np.maximum(1 + errors / means, np.minimum(values / means, 1) / 2)  # a size stays above zero
        return ratios / ratios.mean(), True

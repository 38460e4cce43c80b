"""A Gaussian process posterior over the whole grid, updated one reading at a time."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.model.kernels import GridKernel
from safeopt_hil.model.threads import on_one_thread

LEAST_NOISE = 1e-10
"""The smallest noise variance, as a share of the prior variance, that keeps repeated readings solvable."""
TILE = 1 << 15
"""About the most numbers in one piece of a covariance matrix, or of the kernel values behind it."""


class Effect(NamedTuple):
    """What a reading at one setting would do, whatever its value.

    Attributes:
        pivot: The reading's SD, noise included.
        row: The row w that it would add to L⁻¹.
        change: v = K(D, X)·w, which is each setting's posterior covariance with the reading, over `pivot`.
    """

    at: int
    noise_variance: float
    pivot: float
    row: Floats
    change: Floats


class Tile(NamedTuple):
    """Part of a matrix, and the work that it took, in steps of about a nanosecond."""

    rows: slice
    columns: slice
    values: Floats
    effort: float


class GaussianProcess:
    """With K + diag(noise) = L·Lᵀ over the readings, a new one adds a row w to L⁻¹, and then

        v = K(D, X)·w,   mean += v · residual,   variance −= v².

    `mean` and `variance` are (N,), of the noise-free signal.
    """

    def __init__(self, kernel: GridKernel, mean: float, sd: float) -> None:
        self.kernel = kernel
        self.count = 0
        self.log_det = 0.0
        """ln det(I + K / noise): twice the information gained."""
        self._prior_mean = mean
        self._scale = sd * sd
        self.mean: Floats = np.full(kernel.size, float(mean))
        self.variance: Floats = self._scale * kernel.diagonal()
        self._inverse = np.zeros((0, 0))
        self._slots = np.zeros((2, 0), dtype=np.intp)
        self._residuals: list[float] = []
        self._effect: Effect | None = None
        self._ahead: dict[int, tuple[float, Floats]] = {}  # see `expect`: the variance explained, and the weights
        self._largest: dict[int, float] = {}  # see `largest_covariance`

    def effect(self, index: int, noise_variance: float) -> Effect:
        """The last one is kept: the setting that has just been tested for expanding is usually the next one read."""
        noise_variance = max(noise_variance, LEAST_NOISE * self._scale * self.kernel.own(index))
        if self._effect is None or self._effect[:2] != (index, noise_variance):
            self._effect = None
            self._effect = self._work_out(int(index), noise_variance)
        return self._effect

    def add(self, index: int, value: float, noise_variance: float) -> None:
        index, noise_variance, pivot, row, change = self.effect(index, noise_variance)
        t = self.count
        if t == len(self._inverse):
            self._make_room()
        self._slots[:, t] = self.kernel.keep(index)
        self._inverse[t, : t + 1] = row
        self._residuals.append(residual := (value - self.mean.item(index)) / pivot)
        self.log_det += math.log(pivot * pivot / noise_variance)
        self.count, self._effect = t + 1, None
        if self._largest:  # the covariance of x and z falls by v(x)·v(z)
            most = max(change.max(), -change.min())
            self._largest = {at: bound + abs(change.item(at)) * most for at, bound in self._largest.items()}
        for part in blocks(self.kernel.size):
            v, mean, variance = change[part], self.mean[part], self.variance[part]
            mean += residual * v
            variance -= np.square(v, out=v)
            np.abs(variance, out=variance)  # rounding may take it just below zero

    @on_one_thread
    def expect(self, indices: Indices) -> None:
        """Readings at these settings are about to be added. Meet the rows that L⁻¹ has so far once, for all of them."""
        whitened = self.whiten(indices).T
        parts = zip(np.square(whitened).sum(axis=1), whitened @ self._inverse[: self.count, : self.count], strict=True)
        self._ahead = dict(zip(indices.tolist(), parts, strict=True))

    def whiten(self, index: int | Indices) -> Floats:
        """L⁻¹·K(X, x): (t,) for one setting or (t, n) for several."""
        t = self.count
        return self._inverse[:t, :t] @ self.kernel.tried(self._slots[:, :t], index) * self._scale

    def covariances(self, these: Indices, those: Indices) -> Iterator[Tile]:
        """The posterior covariance between two lists of settings, a tile at a time.

        For each of the shorter list, it comes from one pass over D or from the kernel at the others, as is cheaper.
        """
        if len(those) < len(these):
            for columns, rows, values, effort in self.covariances(those, these):
                yield Tile(rows, columns, values.T, effort)
            return
        kernel, t = self.kernel, self.count
        slots, per_pass = self._slots[:, :t], kernel.effort + 2 * len(those)
        for rows in blocks(len(these), 256):
            few = these[rows]
            weights = self.whiten(few).T @ self._inverse[:t, :t]
            setup, per_other = len(few) * t * t / 8, 4 * t + len(few) * (t / 16 + 10)
            if len(few) * per_pass < len(those) * per_other:
                for k, index in enumerate(few.tolist(), rows.start):
                    whole = kernel.times(slots, np.append(-weights[k - rows.start], 1.0) * self._scale, index)
                    yield Tile(slice(k, k + 1), slice(None), whole.take(those)[None], per_pass + setup / len(few))
                continue
            for columns in blocks(len(those), max(TILE // max(len(few), t), 128)):
                values = kernel.between(few, those[columns]) - weights @ kernel.tried(slots, those[columns])
                yield Tile(rows, columns, values * self._scale, setup + values.shape[1] * per_other)
                setup = 0.0

    def covariance_with(self, index: int) -> Floats:
        """The posterior covariance of one setting with every other."""
        t = self.count
        weights = np.append(-self.whiten(index) @ self._inverse[:t, :t], 1.0)
        covariance = self.kernel.times(self._slots[:, :t], weights * self._scale, index)
        self._largest[index] = max(covariance.max(), -covariance.min())
        return covariance

    def largest_covariance(self, index: int) -> float:
        """A bound on the size of every entry of `covariance_with`: exact just after it, and infinite before."""
        return self._largest.get(index, math.inf)

    def past(self, index: int) -> tuple[Floats, Floats]:
        """One setting's mean and SD after 1, 2, … t readings, worked out afresh without the arrays over D."""
        whitened = self.whiten(index)
        variance = self._scale * self.kernel.own(index) - np.cumsum(whitened**2)
        return self._prior_mean + np.cumsum(whitened * self._residuals), np.sqrt(np.maximum(variance, 0))

    @on_one_thread
    def _work_out(self, index: int, noise_variance: float) -> Effect:
        t, (known, earlier) = self.count, self._ahead.get(index, (0.0, None))
        recent = self._inverse[0 if earlier is None else len(earlier) : t, :t]
        whitened = recent @ self.kernel.tried(self._slots[:, :t], index) * self._scale
        pivot = math.sqrt(
            max(self._scale * self.kernel.own(index) - known - whitened.dot(whitened), 0.0) + noise_variance
        )
        row = np.empty(t + 1)
        np.divide(whitened @ recent, -pivot, out=row[:t])
        if earlier is not None:
            row[: len(earlier)] -= earlier / pivot
        row[t] = 1 / pivot
        change = self.kernel.times(self._slots[:, :t], self._scale * row, index)
        return Effect(index, noise_variance, pivot, row, change)

    def _make_room(self) -> None:
        t, expected = self.count, self.kernel.expected
        room = min(max(128, 2 * t), expected) if t < expected else t + max(64, t // 4)
        inverse, slots = np.zeros((room, room)), np.zeros((2, room), dtype=np.intp)
        inverse[:t, :t], slots[:, :t] = self._inverse, self._slots
        self._inverse, self._slots = inverse, slots


@lru_cache(maxsize=64)
def blocks(size: int, length: int = 16384) -> tuple[slice, ...]:
    """Pieces of an array over D that stay in the processor's cache through several passes."""
    return tuple(slice(start, start + length) for start in range(0, size, length))

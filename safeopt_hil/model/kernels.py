"""Kernels that are products over the axes, and so never need a readings × settings array."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.domain.study import KernelName

TABLED = 256
"""The most positions for which all of a kernel's values are worked out at once, and kept."""


def _matern32(squared: Floats) -> Floats:
    r = np.sqrt(3 * squared)
    return np.asarray((1 + r) * np.exp(-r))


def _matern52(squared: Floats) -> Floats:
    r = np.sqrt(5 * squared)
    return np.asarray((1 + r + r * r / 3) * np.exp(-r))


_PROFILES: dict[str, Callable[[Floats], Floats]] = {
    "se": lambda squared: np.exp(-0.5 * squared),
    "matern12": lambda squared: np.exp(-np.sqrt(squared)),
    "matern32": _matern32,
    "matern52": _matern52,
}


@dataclass(frozen=True, eq=False)
class Factor:
    """One axis's part of a kernel: a function of the scaled distance, or 1 + x·x′ if `kind` is linear.

    Attributes:
        points: (features, length), already divided by the lengthscales; None for options without features.
        apart: The scaled distance between any two options without features.
    """

    kind: KernelName
    length: int
    points: Floats | None = None
    apart: float = 1.0

    def between(self, these: Indices, those: Indices) -> Floats:
        """The factor between two lists of positions, as (these, those)."""
        if self.length <= TABLED:
            return self._table.take(these, axis=0).take(those, axis=1)
        return self._between(these, those)

    def column(self, position: int) -> Floats:
        """The factor between one position and all of them."""
        column: Floats = self._table[position] if self.length <= TABLED else self._between([position], slice(None))[0]
        return column

    def diagonal(self) -> Floats:
        if self.kind != "linear":
            return np.ones(self.length)
        return np.full(self.length, 2.0) if self.points is None else 1 + np.square(self.points).sum(axis=0)

    @cached_property
    def _table(self) -> Floats:
        return self._between(slice(None), slice(None))

    def _between(self, these: Indices | list[int] | slice, those: Indices | slice) -> Floats:
        if self.points is None:
            other = np.not_equal.outer(np.arange(self.length)[these], np.arange(self.length)[those])
            return 2.0 - other if self.kind == "linear" else _PROFILES[self.kind](other * self.apart**2)
        if self.kind == "linear":
            return 1 + self.points[:, these].T @ self.points[:, those]
        squares = (np.square(feature[these, None] - feature[those]) for feature in self.points)
        return _PROFILES[self.kind](reduce(np.add, squares))


def _outer(vectors: Sequence[Floats]) -> Floats:
    return reduce(lambda first, second: (first[:, None] * second).ravel(), vectors) if vectors else np.ones(1)


class _Group:
    """Some of the axes, with a cached kernel row for each of their points that has been tried."""

    def __init__(self, factors: Sequence[Factor], expected: int) -> None:
        self.factors = factors
        self.size = math.prod(factor.length for factor in factors)
        self._rows = np.empty((min(self.size, expected), self.size))  # untouched pages cost no memory
        self._slots: dict[int, int] = {}
        self._spare: int | None = None  # the point whose row lies just past the cached ones

    @property
    def used(self) -> int:
        return len(self._slots)

    def row(self, point: int) -> Floats:
        columns = []
        for factor in reversed(self.factors):
            point, position = divmod(point, factor.length)
            columns.append(factor.column(position))
        return _outer(columns[::-1])

    def rows_with(self, point: int) -> tuple[Floats, int]:
        """The cached rows and this point's, with its slot among them. Unless it is kept, the next point takes that."""
        used = len(self._slots)
        if point in self._slots:
            return self._rows[:used], self._slots[point]
        if point != self._spare:
            if used == len(self._rows):
                self._rows, old = np.empty((min(self.size, 2 * used), self.size)), self._rows
                self._rows[:used] = old
            self._rows[used], self._spare = self.row(point), point
        return self._rows[: used + 1], used

    def keep(self, point: int) -> int:
        self._slots[point] = slot = self.rows_with(point)[1]
        return slot

    def at(self, slots: Indices, points: int | Indices) -> Floats:
        if isinstance(points, int):
            return self._rows[:, points][slots]
        return self._rows[: self.used].take(points, axis=1).take(slots, axis=0)


class GridKernel:
    """A correlation k over the grid. With the axes split in two groups, k(x, x′) = left(x, x′) · right(x, x′).

    Settings that were tried are held as pairs of slots in the two groups' caches, so one kernel can serve several GPs.
    The right group is a run of neighbouring axes: the last few, unless a long axis in the middle makes that wasteful.
    """

    def __init__(self, factors: Sequence[Factor], expected: int = 64) -> None:
        lengths = [factor.length for factor in factors]
        self.size = math.prod(lengths)
        self.expected = expected

        def burden(run: tuple[int, int]) -> int:
            right = math.prod(lengths[run[0] : run[1]])
            return (right + self.size // right) * (1 if run[1] == len(lengths) else 2)

        start, stop = min(((i, j) for j in range(len(lengths) + 1) for i in range(j + 1)), key=burden)
        self._factors = factors
        self._stationary = all(factor.kind != "linear" for factor in factors)
        self._left = _Group([*factors[:start], *factors[stop:]], expected)
        self._right = _Group(factors[start:stop], expected)
        self._stride = math.prod(lengths[stop:])

    @property
    def effort(self) -> float:
        """The work that `times` takes, in steps of about a nanosecond."""
        left, right = self._left, self._right
        return (
            40_000
            + self.size * (1 + min(left.used, right.used) / 16)
            + (left.used * left.size + right.used * right.size) / 2
        )

    def diagonal(self) -> Floats:
        return _outer([factor.diagonal() for factor in self._factors])

    def own(self, index: int) -> float:
        """k(x, x)."""
        return 1.0 if self._stationary else self.between(np.array([index]), np.array([index])).item()

    def keep(self, index: int) -> tuple[int, int]:
        """Cache a setting's rows, and give their slots."""
        left, right = self._split(index)
        return self._left.keep(left), self._right.keep(right)

    def tried(self, slots: Indices, index: int | Indices) -> Floats:
        """k(X, x) as (t,) for one setting or (t, n) for several, where `slots` is (2, t)."""
        left, right = self._split(index)
        product = self._left.at(slots[0], left)
        product *= self._right.at(slots[1], right)
        return product

    def between(self, these: Indices, those: Indices) -> Floats:
        """k between two lists of settings, as (these, those)."""
        product = np.ones((len(these), len(those)))
        for factor in reversed(self._factors):
            (these, rows), (those, columns) = np.divmod(these, factor.length), np.divmod(those, factor.length)
            product *= factor.between(rows, columns)
        return product

    def row(self, index: int) -> Floats:
        """k(x, D)."""
        left, right = self._split(index)
        return self._in_order(np.multiply.outer(self._left.row(left), self._right.row(right)))

    def times(self, slots: Indices, weights: Floats, index: int) -> Floats:
        """k(D, [X, x]) · weights, as leftᵀ · W · right, where W holds each weight at its pair of slots."""
        points = self._split(index)
        (left, i), (right, j) = self._left.rows_with(points[0]), self._right.rows_with(points[1])
        paired = np.bincount(slots[0] * len(right) + slots[1], weights[:-1], len(left) * len(right))
        paired = paired.astype(float, copy=False).reshape(len(left), len(right))  # of nothing, the counts are ints
        paired[i, j] += weights[-1]
        if len(left) * (right.size + self.size) <= len(right) * (left.size + self.size):
            return self._in_order(left.T.dot(paired.dot(right)))
        return self._in_order(left.T.dot(paired).dot(right))

    def _split(self, index: Any) -> tuple[Any, Any]:
        """A setting's point in each group, or those of an array of settings."""
        if self._stride == 1:
            return index // self._right.size, index % self._right.size
        upper, after = divmod(index, self._stride)
        before, right = divmod(upper, self._right.size)
        return before * self._stride + after, right

    def _in_order(self, grid: Floats) -> Floats:
        """From (left, right) to the order of D."""
        if self._stride == 1:
            return grid.ravel()
        return grid.reshape(-1, self._stride, self._right.size).swapaxes(1, 2).ravel()

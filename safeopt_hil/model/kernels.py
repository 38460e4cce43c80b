"""Kernels that are products over the axes, and so never need a readings × settings array."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from safeopt_hil.space import Floats, Indices
from safeopt_hil.study.resolved import KernelName


def _matern32(squared: Floats) -> Floats:
    r = np.sqrt(3 * squared)
    return (1 + r) * np.exp(-r)


def _matern52(squared: Floats) -> Floats:
    r = np.sqrt(5 * squared)
    return (1 + r + r * r / 3) * np.exp(-r)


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

    def column(self, position: int) -> Floats:
        """The factor between one position and all of them."""
        if self.points is None:
            other = np.arange(self.length) != position
            return 2.0 - other if self.kind == "linear" else _PROFILES[self.kind](other * self.apart**2)
        if self.kind == "linear":
            return 1 + self.points[:, position] @ self.points
        squared = np.zeros(self.length)
        for feature in self.points:
            squared += np.square(feature - feature[position])
        return _PROFILES[self.kind](squared)

    def diagonal(self) -> Floats:
        if self.kind != "linear":
            return np.ones(self.length)
        return np.full(self.length, 2.0) if self.points is None else 1 + np.square(self.points).sum(axis=0)


def _outer(vectors: Sequence[Floats]) -> Floats:
    return reduce(np.multiply.outer, vectors).ravel() if vectors else np.ones(1)


class _Group:
    """Some neighbouring axes, with a cached kernel row for each of their points that has been tried."""

    def __init__(self, factors: Sequence[Factor], expected: int) -> None:
        self.factors = factors
        self.size = math.prod(factor.length for factor in factors)
        self._rows = np.empty((min(self.size, expected), self.size))  # untouched pages cost no memory
        self._slots: dict[int, int] = {}

    @property
    def rows(self) -> Floats:
        return self._rows[: len(self._slots)]

    def row(self, point: int) -> Floats:
        if point in self._slots:
            return np.asarray(self._rows[self._slots[point]])
        columns = []
        for factor in reversed(self.factors):
            point, position = divmod(point, factor.length)
            columns.append(factor.column(position))
        return _outer(columns[::-1])

    def slot(self, point: int) -> int:
        if point not in self._slots:
            used = len(self._slots)
            if used == len(self._rows):
                self._rows, old = np.empty((min(self.size, 2 * used), self.size)), self._rows
                self._rows[:used] = old
            self._rows[used] = self.row(point)
            self._slots[point] = used
        return self._slots[point]


class GridKernel:
    """A correlation k over the grid. With the axes split in two groups, k(x, x′) = left(x, x′) · right(x, x′).

    Settings that were tried are held as pairs of slots in the two groups' caches, so one kernel can serve several GPs.
    """

    def __init__(self, factors: Sequence[Factor], expected: int = 64) -> None:
        lengths = [factor.length for factor in factors]
        split = min(range(len(factors) + 1), key=lambda k: math.prod(lengths[:k]) + math.prod(lengths[k:]))
        self._left = _Group(factors[:split], expected)
        self._right = _Group(factors[split:], expected)
        self.size = self._left.size * self._right.size

    def diagonal(self) -> Floats:
        return _outer([factor.diagonal() for factor in (*self._left.factors, *self._right.factors)])

    def slots(self, index: int) -> tuple[int, int]:
        left, right = divmod(index, self._right.size)
        return self._left.slot(left), self._right.slot(right)

    def between(self, slots: Indices, index: int | Indices) -> Floats:
        """k(X, x) as (t,) for one setting or (t, n) for several, where `slots` is (2, t)."""
        left, right = divmod(index, self._right.size)
        product: Floats = self._left.rows[:, left][slots[0]] * self._right.rows[:, right][slots[1]]
        return product

    def row(self, index: int, others: Indices | None = None) -> Floats:
        """k(x, D), or k(x, others)."""
        left, right = divmod(index, self._right.size)
        if others is None:
            return _outer([self._left.row(left), self._right.row(right)])
        lefts, rights = divmod(others, self._right.size)
        return self._left.row(left)[lefts] * self._right.row(right)[rights]

    def times(self, slots: Indices, weights: Floats, out: Floats | None = None) -> Floats:
        """k(D, X) · weights, as leftᵀ · W · right, where W holds each weight at its pair of slots."""
        left, right = self._left.rows, self._right.rows
        paired = np.bincount(slots[0] * len(right) + slots[1], weights, len(left) * len(right))
        paired = paired.reshape(len(left), len(right))
        grid = None if out is None else out.reshape(self._left.size, self._right.size)
        if len(left) * (right.size + self.size) <= len(right) * (left.size + self.size):
            return np.matmul(left.T, paired @ right, out=grid).ravel()
        return np.matmul(left.T @ paired, right, out=grid).ravel()

"""The lowest "value plus cost" at every setting at once: one sweep along each axis."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from safeopt_hil.domain.space import Floats, Space

PIECE = 1 << 20
"""The values that are swept together: enough to make each call worth while, and few enough to stay in the cache."""
RUN = 256
"""The fewest neighbouring values on which one numpy call is worth its overhead."""


class AxisCost(Protocol):
    """The cost of a move on one axis, as `safety/slopes.py` gives it."""

    length: int
    rate: float
    free_down: bool
    heights: Floats | None
    points: Floats | None

    def distance(self, start: int, end: slice) -> Any: ...


class Slopes(Protocol):
    space: Space

    @property
    def varied(self) -> Sequence[tuple[int, AxisCost]]: ...


def spread(slopes: Slopes, values: Floats, *, inward: bool = False) -> Floats:
    """result[z] = min over x of values[x] + cost(x → z); or cost(z → x), if `inward`. Both arrays are (N,).

    Infinite values take no part. `values` is overwritten.
    """
    return sweep(values.reshape(slopes.space.shape), slopes.varied, inward=inward).ravel()


def sweep(grid: Floats, axes: Iterable[tuple[int, AxisCost]], *, inward: bool = False, most: float = np.inf) -> Floats:
    """`spread` in place, along some of the axes of a contiguous grid. Results above `most` may be left too high."""
    for k, axis in axes:
        if math.isinf(axis.rate) and not axis.free_down:
            continue
        whole = grid.reshape(math.prod(grid.shape[:k]), axis.length, -1)
        for piece in _pieces(whole):
            if (least := piece.min()) == np.inf or least > most:
                continue
            if whole.shape[2] >= RUN:
                _along(piece, axis, inward, most)
            else:
                _along(turned := piece.copy(), axis, inward, most)
                piece[...] = turned
    return grid


def _pieces(grid: Floats) -> Iterator[Floats]:
    """Views that cover a (before, length, after) array, each with the middle axis whole and first."""
    before, length, after = grid.shape
    lines = max(PIECE // length, 1)
    step = max(lines // after, 1)
    for i in range(0, before, step):
        for j in range(0, after, lines):
            yield grid[i : i + step, :, j : j + lines].swapaxes(0, 1)


def _along(lines: Floats, axis: AxisCost, inward: bool, most: float) -> None:
    if axis.heights is not None or axis.free_down:
        rising, falling = (lines[::-1], lines) if inward else (lines, lines[::-1])
        if axis.heights is not None:
            _carry(rising, -axis.heights[::-1] if inward else axis.heights)
        if axis.free_down or axis.heights is None:
            _carry(falling, np.zeros(axis.length))
        else:
            _carry(falling, axis.heights if inward else -axis.heights[::-1])
    elif axis.points is not None:
        _across_features(lines, axis, most)
    else:
        np.minimum(lines, lines.min(axis=0) + axis.rate, out=lines)


def _carry(lines: Floats, heights: Floats) -> None:
    """lines[j] = min over i ≤ j of lines[i] + heights[j] − heights[i], in place."""
    if lines[0].size >= RUN:
        for last, line, step in zip(lines, lines[1:], (heights[1:] - heights[:-1]).tolist(), strict=False):
            np.minimum(line, last + step if step else last, out=line)
    else:
        heights = heights[:, None, None]
        np.minimum(lines, np.minimum.accumulate(lines - heights) + heights, out=lines)


def _across_features(lines: Floats, axis: AxisCost, most: float) -> None:
    """From each option to those that it could improve. Costs obey the triangle inequality, so order is no matter."""
    least, highest = lines.min(axis=(1, 2)), np.minimum(lines.max(axis=(1, 2)), most)
    for position in np.isfinite(least).nonzero()[0].tolist():
        costs = axis.distance(position, slice(None))
        near = (least[position] + costs <= highest).nonzero()[0]
        if lines[0].size < 4 * RUN:
            lines[near] = np.minimum(lines[near], lines[position] + costs[near, None, None])
            continue
        for other in near[near != position].tolist():
            np.minimum(lines[other], lines[position] + costs[other], out=lines[other])

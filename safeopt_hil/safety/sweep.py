"""The lowest "value plus cost" at every setting at once: one sweep along each axis."""

import math

import numpy as np

from safeopt_hil.safety.slopes import AxisCost, Slopes
from safeopt_hil.space import Floats


def spread(slopes: Slopes, values: Floats, *, inward: bool = False) -> Floats:
    """result[z] = min over x of values[x] + cost(x → z); or cost(z → x), if `inward`. Both arrays are (N,).

    Infinite values take no part. `values` is overwritten.
    """
    for k, axis in slopes.varied:
        grid = values.reshape(math.prod(slopes.space.shape[:k]), axis.length, -1)
        if axis.heights is not None or axis.free_down:
            rising, falling = (grid[:, ::-1], grid) if inward else (grid, grid[:, ::-1])
            if axis.heights is not None:
                _carry(rising, -axis.heights[::-1] if inward else axis.heights)
            if axis.free_down:
                _carry(falling, np.zeros(axis.length))
            elif axis.heights is not None:
                _carry(falling, axis.heights if inward else -axis.heights[::-1])
        elif axis.points is not None:
            _across_features(grid, axis)
        elif math.isfinite(axis.rate):
            np.minimum(grid, grid.min(axis=1, keepdims=True) + axis.rate, out=grid)
    return values


def _carry(grid: Floats, heights: Floats) -> None:
    """grid[:, j] = min over i ≤ j of grid[:, i] + heights[j] − heights[i], in place."""
    if grid[:, 0].size >= 512:
        for j, step in enumerate(np.diff(heights).tolist()):
            np.minimum(grid[:, j + 1], grid[:, j] + step, out=grid[:, j + 1])
    else:
        np.minimum(grid, np.minimum.accumulate(grid - heights[:, None], axis=1) + heights[:, None], out=grid)


def _across_features(grid: Floats, axis: AxisCost) -> None:
    start = grid.copy()
    for position in np.isfinite(start).any(axis=(0, 2)).nonzero()[0].tolist():
        np.minimum(grid, start[:, position, None] + axis.distances(position)[:, None], out=grid)

"""Which settings the slopes connect with a set of targets. Asked at every step, so each class keeps what it can.

A sweep across options with features takes time in the square of their number. So a long axis of them is left out of
the sweeps, and searched with k-d trees: one for each line, which is the settings that differ on that axis alone.
"""

import math
from typing import Any

import numpy as np

from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.model.distance_transform import Slopes, sweep

LONG = 200
"""More options than this, and than there are lines, make an axis long."""


def _tree(points: Floats) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)


class _Lines:
    """The long axis. `clearance` is never more than a setting's cost to the nearest target in its own line."""

    def __init__(self, slopes: Slopes, k: int, points: Floats) -> None:
        self.k, self.points = k, np.ascontiguousarray(points.T)
        self.shape = (math.prod(slopes.space.shape[:k]), len(self.points), slopes.space.strides[k])
        self.clearance = np.zeros(self.shape)
        self.targets = np.ones(self.shape, dtype=bool)
        self._trees: dict[tuple[int, int], Any] = {}

    def aim(self, targets: Mask) -> None:
        """Targets that go leave the clearances true as lower bounds. Targets that come do not."""
        targets = targets.reshape(self.shape)
        for i, j in np.argwhere((targets != self.targets).any(axis=1)).tolist():
            self._trees.pop((i, j), None)
            if not targets[i, :, j].any():
                self.clearance[i, :, j] = np.inf
            elif (targets[i, :, j] & ~self.targets[i, :, j]).any():
                self.clearance[i, :, j] = 0.0
        self.targets = targets

    def measure(self, i: int, j: int, positions: Indices) -> Floats:
        """Make some of a line's clearances exact."""
        if (i, j) not in self._trees:
            self._trees[i, j] = _tree(self.points[self.targets[i, :, j]])
        found: Floats = self._trees[i, j].query(self.points[positions])[0]
        self.clearance[i, positions, j] = found
        return found

    def covered(self, i: int, j: int, room: Floats) -> Indices:
        """A line's targets that lie within room[x] of some x.

        |x − z| ≤ room[x] just when z is within R of x, once x is raised by √(R² − room[x]²) in a further dimension.
        """
        sources = (room >= self.clearance[i, :, j]).nonzero()[0]
        sources = sources[self.measure(i, j, sources) <= room[sources]]
        if not len(sources):
            return sources
        centres, radii, targets = self.points[sources], room[sources], self.targets[i, :, j].nonzero()[0]
        squares = np.square(radii)  # once, since a scalar's square can round below the same one in an array
        raised = _tree(np.column_stack([centres, np.sqrt(squares.max() - squares)]))
        flat = np.column_stack([self.points[targets], np.zeros(len(targets))])
        nearest = raised.query(flat, distance_upper_bound=radii.max() * (1 + 1e-9) + 1e-150)[1]
        targets, nearest = targets[nearest < len(sources)], nearest[nearest < len(sources)]
        return np.asarray(targets[np.linalg.norm(self.points[targets] - centres[nearest], axis=1) <= radii[nearest]])


class _Frontier:
    def __init__(self, slopes: Slopes) -> None:
        self._shape, size = slopes.space.shape, slopes.space.size
        self._lines: _Lines | None = None
        self._swept = []
        for k, axis in slopes.varied:
            if axis.points is not None and axis.length > max(LONG, size // axis.length):
                self._lines = _Lines(slopes, k, axis.points)
            else:
                self._swept.append((k, axis))


class Cover(_Frontier):
    """From the sources outwards: S_t under `lipschitz`."""

    _last: tuple[Floats, Mask] | None = None

    def __call__(self, values: Floats) -> Mask:
        """The settings z with values[x] + cost(x → z) ≤ 0 for some x. `values` is overwritten."""
        sweep(values.reshape(self._shape), self._swept, most=0.0)
        covered, lines = values <= 0, self._lines
        if lines is None:
            return covered
        values[~covered] = np.inf
        if self._last is not None and (values <= self._last[0]).all():  # so nothing that was covered has been lost
            covered |= self._last[1]
        lines.aim(~covered)
        room = -values.reshape(lines.shape)
        for i, j in np.argwhere((room >= lines.clearance).any(axis=1)).tolist():
            covered.reshape(lines.shape)[i, lines.covered(i, j, room[i, :, j]), j] = True
        self._last = values, covered
        return covered


class Nearest(_Frontier):
    """From the targets inwards: each setting's cost to the nearest of them, for G_t."""

    _targets: Mask | None = None

    def at_least(self, targets: Mask) -> Floats:
        """Take these targets, and give a lower bound over D. It is exact if no axis is long."""
        if self._lines is not None:
            self._lines.aim(targets)
            self._bound = self._inwards(self._lines.clearance.reshape(self._shape).copy())
        elif self._targets is None or not np.array_equal(targets, self._targets):
            self._targets = targets
            self._bound = self._inwards(np.where(targets, 0.0, np.inf).reshape(self._shape))
        return self._bound.ravel()

    def exactly(self, indices: Indices) -> Floats:
        """For some settings, and the targets last taken."""
        if (lines := self._lines) is None:
            return self._bound.ravel()[indices]
        where = list(np.unravel_index(indices, self._shape))
        positions, where[lines.k] = np.unique(where[lines.k], return_inverse=True)
        for i, j in np.argwhere(lines.targets.any(axis=1)).tolist():
            lines.measure(i, j, positions)
        return np.asarray(self._inwards(lines.clearance.reshape(self._shape).take(positions, lines.k))[tuple(where)])

    def _inwards(self, grid: Floats) -> Floats:
        return sweep(grid, self._swept, inward=True)

"""The most by which a constraint's mean can worsen from one setting to another: docs/guarantee.md, "Costs"."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from safeopt_hil.domain.space import Axis, Floats, Indices, Space
from safeopt_hil.domain.study import Constraint

Positions = int | Indices | slice
"""On one axis: a position, an array of them, or `ALL`. Two of these broadcast together."""
ALL = slice(None)


class AxisCost:
    """Slope × distance on one axis. Infinite with no slope, and nothing downwards if the signal worsens with it."""

    def __init__(self, axis: Axis, constraint: Constraint) -> None:
        slope = constraint.slopes.get(axis.name)
        self.length = len(axis)
        self.free_down = axis.name in constraint.worsens_with
        self.rate = math.inf if slope is None else slope.rate
        self.heights: Floats | None = None
        """On an ordered axis with a slope: the cost of climbing to each position from the first."""
        self.points: Floats | None = None
        """For options with features and a slope: (features, length), times the slope."""
        self._positions = np.arange(self.length)
        if slope is not None and axis.ordered:
            numbers = np.log(axis.numbers) if slope.log else axis.numbers
            self.heights = slope.rate * (numbers - numbers[0])
        elif slope is not None and axis.features is not None:
            self.points = np.ascontiguousarray(slope.rate * axis.features.T)

    def distance(self, start: Positions, end: Positions) -> Any:
        """The cost in the dearer of the two directions."""
        if self.heights is not None:
            return abs(self.heights[end] - self.heights[start])
        if self.points is not None:
            return np.sqrt(sum(np.square(feature[end] - feature[start]) for feature in self.points))
        return np.where(self._positions[end] == self._positions[start], 0.0, self.rate)

    def cost(self, start: Positions, end: Positions) -> Any:
        if not self.free_down:
            return self.distance(start, end)
        if self.heights is not None:
            return np.maximum(self.heights[end] - self.heights[start], 0.0)
        return np.where(self._positions[end] > self._positions[start], self.rate, 0.0)


class Slopes:
    """One constraint's costs, summed over the axes."""

    def __init__(self, space: Space, constraint: Constraint) -> None:
        self.space = space
        self.axes = [AxisCost(axis, constraint) for axis in space.axes]
        self.varied = [(k, axis) for k, axis in enumerate(self.axes) if axis.length > 1] or [(0, self.axes[0])]

    def cost(self, start: Sequence[Positions] | Indices, end: Sequence[Positions] | Indices) -> Any:
        """Between settings that are given by their positions on each axis."""
        return sum(axis.cost(start[k], end[k]) for k, axis in self.varied)

    def turned_down(self, start: Sequence[Positions] | Indices, end: Sequence[Positions] | Indices) -> Any:
        """How much of a fall in thresholds the lower amplitude of `end` makes up for, as a cost."""
        k = self.space.names.index("amplitude") if "amplitude" in self.space.names else None
        if k is None or not self.axes[k].free_down or self.axes[k].heights is None:
            return 0.0
        return self.axes[k].cost(end[k], start[k])

    def within(self, index: int, budget: float, *, inward: bool = False) -> tuple[Indices, Floats]:
        """The settings, and their costs, that lie under `budget` from this one or, if `inward`, to it."""
        positions = self.space.positions(index)
        indices, costs = np.zeros(1, dtype=np.intp), np.zeros(1)
        for k, axis in self.varied:
            along = axis.cost(ALL, positions[k]) if inward else axis.cost(positions[k], ALL)
            near = (along < budget).nonzero()[0]
            indices = (indices[:, None] + near * self.space.strides[k]).ravel()
            costs = (costs[:, None] + along[near]).ravel()
            if not (keep := costs < budget).all():
                indices, costs = indices[keep], costs[keep]
        return indices, costs

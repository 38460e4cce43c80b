"""The cost of a move: the most by which a constraint's mean can worsen from one setting to another."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from safeopt_hil.domain.space import Axis, Floats, Indices, Space
from safeopt_hil.domain.study import Constraint
from safeopt_hil.model.frontier import Nearest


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
        if slope is not None and axis.ordered:
            numbers = np.log(axis.numbers) if slope.log else axis.numbers
            self.heights = slope.rate * (numbers - numbers[0])
        elif slope is not None and axis.features is not None:
            self.points = np.ascontiguousarray(slope.rate * axis.features.T)

    def one(self, start: int, end: int) -> float:
        """In plain arithmetic."""
        if start == end or (self.free_down and end < start):
            return 0.0
        if self.heights is not None:
            return abs(self.heights.item(end) - self.heights.item(start))
        if self.points is not None:
            return math.dist(self.points[:, start].tolist(), self.points[:, end].tolist())
        return self.rate

    def distances(self, position: int, others: Indices | slice = slice(None)) -> Floats:
        """The cost between one position and others, with no free direction."""
        if self.heights is not None:
            return np.asarray(np.abs(self.heights[others] - self.heights[position]))
        if self.points is not None:
            squares = (np.square(feature[others] - feature[position]) for feature in self.points)
            return np.asarray(np.sqrt(sum(squares)))
        return np.where(self._numbered(others) == position, 0.0, self.rate)

    def many(self, position: int, others: Indices | slice = slice(None), *, inward: bool = False) -> Floats:
        """From one position to others or, if `inward`, from the others to it."""
        costs = self.distances(position, others)
        if self.free_down:
            numbered = self._numbered(others)
            costs[numbered > position if inward else numbered < position] = 0.0
        return costs

    def _numbered(self, others: Indices | slice) -> Indices:
        return np.arange(self.length)[others] if isinstance(others, slice) else others


class Slopes:
    """One constraint's costs, summed over the axes."""

    def __init__(self, space: Space, constraint: Constraint) -> None:
        self.space = space
        self.axes = [AxisCost(axis, constraint) for axis in space.axes]
        self.varied = [(k, axis) for k, axis in enumerate(self.axes) if axis.length > 1]

    @cached_property
    def nearest(self) -> Nearest:
        """Kept here so that it outlasts a step. It is a cache: its answers never depend on what was asked before."""
        return Nearest(self)

    def cost(self, start: Sequence[int], end: Sequence[int]) -> float:
        """Between two settings given by their positions, in plain arithmetic."""
        total = 0.0
        for k, axis in self.varied:
            if start[k] != end[k]:
                total += axis.one(start[k], end[k])
        return total

    def costs_from(self, index: int) -> Floats:
        """From one setting to all of D."""
        positions = self.space.positions(index)
        return reduce(np.add.outer, (axis.many(positions[k]) for k, axis in self.varied), np.zeros(1)).ravel()

    def within(self, index: int, budget: float, *, inward: bool = False) -> tuple[Indices, Floats]:
        """The settings, and their costs, that lie under `budget` from this one or, if `inward`, to it."""
        positions = self.space.positions(index)
        indices, costs = np.zeros(1, dtype=np.intp), np.zeros(1)
        for k, axis in self.varied:
            along = axis.many(positions[k], inward=inward)
            near = (along < budget).nonzero()[0]
            indices = (indices[:, None] + near * self.space.strides[k]).ravel()
            costs = (costs[:, None] + along[near]).ravel()
            if not (keep := costs < budget).all():
                indices, costs = indices[keep], costs[keep]
        return (indices, costs) if budget > 0 else (indices[:0], costs[:0])

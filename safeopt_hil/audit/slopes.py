"""How far the slopes let a mean worsen between settings: "Costs", "Chains" and "Drift" in docs/guarantee.md."""

import numpy as np

from safeopt_hil.domain.space import Axis, Floats, Indices, Space
from safeopt_hil.domain.study import Constraint, Study


def axis_cost(constraint: Constraint, axis: Axis, start: Indices | int, end: Indices | int) -> Floats:
    """What one axis adds to the cost, between positions on it."""
    slope = constraint.slopes.get(axis.name)
    if slope is None:
        added = np.array(np.inf)
    elif axis.ordered:
        first, last = axis.numbers[start], axis.numbers[end]
        added = slope.rate * np.abs(np.log(last / first) if slope.log else last - first)
    elif axis.features is not None:
        added = slope.rate * np.linalg.norm(axis.features[end] - axis.features[start], axis=-1)
    else:
        added = np.array(slope.rate)
    return np.where(end <= start if axis.name in constraint.worsens_with else end == start, 0.0, added)


def axis_costs(constraint: Constraint, space: Space, x: Indices | int, c: Indices | int) -> Floats:
    """The terms of cost(x → c), as (axes, ...): sum over the first dimension. The settings x and c broadcast."""
    terms = np.zeros((len(space.axes), *np.broadcast(x, c).shape))
    for k, (axis, stride) in enumerate(zip(space.axes, space.strides, strict=True)):
        if len(axis) > 1:
            terms[k] = axis_cost(constraint, axis, x // stride % len(axis), c // stride % len(axis))
    return terms


def costs_to_and_from(constraint: Constraint, space: Space, k: int, position: int) -> Floats:
    """What axis k adds from each of its positions to this one, and from this one to each, as (2, positions)."""
    axis, others = space.axes[k], np.arange(space.shape[k])
    return np.array([axis_cost(constraint, axis, others, position), axis_cost(constraint, axis, position, others)])


def fall_cost(constraint: Constraint, amplitude: Floats | float, fall: Floats | float) -> Floats:
    """The cost, at an amplitude, of a fall in thresholds by this much in ln amplitude."""
    slope = constraint.slopes["amplitude"]
    return np.asarray(slope.rate * (fall if slope.log else amplitude * np.expm1(fall)))


class Chains:
    """A chain is named by its lowest setting. With no chain axis, each setting is a chain of length 1."""

    def __init__(self, study: Study) -> None:
        space = study.space
        able = [k for k in range(len(space.axes)) if _can_be_chain_axis(study, k)]
        k = max(able, key=lambda k: (space.names[k] == "amplitude", space.shape[k]), default=None)
        self.stride, self.length = (1, 1) if k is None else (space.strides[k], space.shape[k])
        self.space, self.count, self.axis = space, space.size // self.length, None if k is None else space.names[k]

    def level(self, index: int) -> int:
        return index // self.stride % self.length

    def lowest(self, index: int) -> int:
        return index - self.level(index) * self.stride

    def settings(self, index: int) -> Indices:
        """A setting's whole chain, from the lowest up."""
        return self.lowest(index) + self.stride * np.arange(self.length)

    def is_at_or_above(self, index: int, other: int) -> bool:
        return self.lowest(index) == self.lowest(other) and index >= other

    def family(self, constraint: Constraint, index: int) -> int:
        """A number that any two settings share if the cost from one to the other is finite."""
        return sum(
            index // stride % length * stride
            for name, stride, length in zip(self.space.names, self.space.strides, self.space.shape, strict=True)
            if name not in constraint.slopes and name not in constraint.worsens_with
        )


def _can_be_chain_axis(study: Study, k: int) -> bool:
    space, axis = study.space, study.space.axes[k]
    if not (axis.ordered and len(axis) > 1 and all(axis.name in each.slopes for each in study.constraints)):
        return False
    if all(axis.name in each.worsens_with for each in study.constraints):
        return True
    higher_seeds = study.seeds[space.positions_on(k, study.seeds) > 0]
    lowest_allowed = space.allowed.reshape(space.shape).take(0, axis=k).sum()
    stacked = axis.name == "amplitude" or np.isin(higher_seeds - space.strides[k], study.seeds).all()
    return bool(stacked and 0 < lowest_allowed == len(study.seeds) - len(higher_seeds))

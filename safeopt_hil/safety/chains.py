"""Chains of settings that are certified in order, and how `risk` is shared among them."""

import numpy as np

from safeopt_hil.domain.study import Study

FAVOURED = 12
"""How many of the first chains to be tried share most of the risk. A run seldom has trials to climb more."""


def chain_axis(study: Study) -> int | None:
    """The axis that is climbed, which is amplitude in most studies; None if no axis has a safe end to start from."""
    space = study.space
    found = []
    for k, axis in enumerate(space.axes):
        if not axis.ordered or len(axis) < 2 or any(axis.name not in c.slopes for c in study.constraints):
            continue
        if turns_down_freely(study, k) or _seeded(study, k):
            found.append(k)
    return max(found, key=lambda k: (space.names[k] == "amplitude", space.shape[k]), default=None)


def turns_down_freely(study: Study, k: int) -> bool:
    """Whether no constraint can be made worse by turning axis k down."""
    return all(study.space.names[k] in constraint.worsens_with for constraint in study.constraints)


def _seeded(study: Study, k: int) -> bool:
    """Whether every chain would start at a seed. Except in amplitude, a seed apart may lie past unsafe settings."""
    space, seeds = study.space, study.seeds
    raised = seeds[space.positions_on(k, seeds) > 0]
    feet = np.count_nonzero(space.allowed.reshape(space.shape).take(0, axis=k))
    joined = space.names[k] == "amplitude" or np.isin(raised - space.strides[k], seeds).all()
    return bool(joined and 0 < feet == len(seeds) - len(raised))


class Chains:
    """A chain is the settings that differ on the chain axis alone. With no such axis, each setting is its own chain."""

    def __init__(self, study: Study) -> None:
        self.axis = chain_axis(study)
        self.length = 1 if self.axis is None else study.space.shape[self.axis]
        self.stride = 1 if self.axis is None else study.space.strides[self.axis]
        self.count = study.space.size // self.length
        self.free_down = self.axis is not None and turns_down_freely(study, self.axis)
        self._risk = study.risk

    def level(self, index: int) -> int:
        return index // self.stride % self.length

    def foot(self, index: int) -> int:
        """The lowest setting of this one's chain, which also names the chain."""
        return index - self.level(index) * self.stride

    def members(self, index: int) -> slice:
        foot = self.foot(index)
        return slice(foot, foot + self.length * self.stride, self.stride)

    def opening_share(self, start: int) -> float:
        """What every chain holds when it starts from its seeds for the nth time. All these sum to 0.1 · risk."""
        return (1.0 if self.axis is None else 0.1) * self._risk / (start * (start + 1) * self.count)

    def trial_share(self, order: int) -> float:
        """What the nth chain to be tried gains before its first reading. All these sum to 0.9 · risk."""
        if self.axis is None:
            return 0.0
        favoured = min(self.count, FAVOURED)
        return self._risk * (0.8 / favoured if order <= favoured else 0.1 * favoured / (order * (order - 1)))

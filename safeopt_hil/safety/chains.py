"""Chains of settings that are certified in order, and their shares of `risk`: docs/guarantee.md, "Chains"."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from safeopt_hil.domain.study import Study
from safeopt_hil.safety.rest import REST_SHARE

FAVOURED = 12
"""How many of the first chains to be tried share most of the risk. A run seldom has trials to climb more."""
FAVOURED_EVERY_S, MOST_FAVOURED = 120.0, 32
"""Under drift, a chain is tried anew in each epoch. So half as many are favoured, and one more for each such time."""
OPENING_EPOCHS = 8
"""Under drift, the first this many epochs have half of the opening shares."""
OPENING_SHARES, FAVOURED_SHARES, LATER_SHARES = 0.1, 0.8, 0.1
"""The most of `risk` that each kind of share can sum to, however long the run."""


@dataclass(frozen=True)
class Chains:
    """A chain is the settings that differ on the chain axis alone. With no such axis, each setting is its own chain.

    Attributes:
        stride: How far apart in number two neighbours in a chain are.
        free_down: Whether no constraint can be made worse by going down a chain.
        drifts: Whether the certificate allows for thresholds that fall, which needs chains that climb in amplitude.
        favoured: How many trial shares are large.
    """

    axis: int | None
    length: int
    stride: int
    count: int
    free_down: bool
    risk: float
    drifts: bool
    favoured: int

    @classmethod
    def of(cls, study: Study) -> "Chains":
        space, k = study.space, _chain_axis(study)
        risk = study.risk * (1 - REST_SHARE if study.measures_floor else 1)
        if k is None:
            return cls(None, 1, 1, space.size, False, risk, False, 0)
        length, free_down = space.shape[k], turns_down_freely(study, k)
        drifts = study.drift > 0 and study.certificate == "measured" and space.names[k] == "amplitude"
        count = space.size // length
        favoured = min(count, FAVOURED)
        if drifts:
            seconds = (study.limits and study.limits.duration_s) or math.inf
            favoured = math.ceil(min(favoured / 2 + 1 + seconds / FAVOURED_EVERY_S, MOST_FAVOURED))
        risk /= len(study.constraints) if drifts else 1  # each then carries a ceiling of its own
        return cls(k, length, space.strides[k], count, free_down, risk, drifts, favoured)

    def level(self, index: int) -> int:
        return index // self.stride % self.length

    def foot(self, index: int) -> int:
        """The lowest setting of this one's chain, which also names the chain."""
        return index - self.level(index) * self.stride

    def number(self, index: int) -> int:
        """Chains are numbered in the grid's order, with the chain axis left out."""
        return index // (self.length * self.stride) * self.stride + index % self.stride

    def index(self, chain: Any, level: Any) -> Any:
        """The setting at this level of the chain with this number. Also for arrays."""
        return (chain // self.stride * self.length + level) * self.stride + chain % self.stride

    def members(self, index: int) -> slice:
        foot = self.foot(index)
        return slice(foot, foot + self.length * self.stride, self.stride)

    def opening_share(self, epoch: int) -> float:
        """What a chain's e-values start at, after this many epochs that had a reading."""
        half = OPENING_EPOCHS if self.drifts else 1
        total = 1.0 if self.axis is None else OPENING_SHARES
        return total * self.risk * half / (self.count * (epoch + half) * (epoch + half + 1))

    def trial_share(self, order: int) -> float:
        """What a chain gains before its first reading in an epoch, if it is the nth to do so in the run."""
        if self.axis is None:
            return 0.0
        if order <= self.favoured:
            return FAVOURED_SHARES * self.risk / self.favoured
        return LATER_SHARES * self.risk * self.favoured / (order * (order - 1))


def turns_down_freely(study: Study, k: int) -> bool:
    """Whether no constraint can be made worse by turning axis k down."""
    return all(study.space.names[k] in constraint.worsens_with for constraint in study.constraints)


def _chain_axis(study: Study) -> int | None:
    """The axis that is climbed, which is amplitude in most studies; None if no axis has a safe end to start from."""
    space = study.space
    found = []
    for k, axis in enumerate(space.axes):
        sloped = all(axis.name in constraint.slopes for constraint in study.constraints)
        if axis.ordered and len(axis) > 1 and sloped and (turns_down_freely(study, k) or _seeded(study, k)):
            found.append(k)
    return max(found, key=lambda k: (space.names[k] == "amplitude", space.shape[k]), default=None)


def _seeded(study: Study, k: int) -> bool:
    """Whether every chain would start at a seed. Except in amplitude, a seed apart may lie past unsafe settings."""
    space, seeds = study.space, study.seeds
    raised = seeds[space.positions_on(k, seeds) > 0]
    feet = np.count_nonzero(space.allowed.reshape(space.shape).take(0, axis=k))
    joined = space.names[k] == "amplitude" or np.isin(raised - space.strides[k], seeds).all()
    return bool(joined and 0 < feet == len(seeds) - len(raised))

"""What the planner needs to know of an objective: what each chain has given, and what climbing it may give."""

from typing import NamedTuple, Protocol

import numpy as np

from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.search.view import View
from safeopt_hil.study.priors import prior_for, resting

RESPONDS = 0.03
"""The share of its scale at which the objective has responded."""
LOOK_BACK, LEVELS_AHEAD = 4, 1.5
"""The levels over which a signal's rise is judged, and those that a finish is expected to add."""
RESPONSIVE = 6
"""The levels of a climb that are expected to evoke something."""
CLEAR, CLEAR_SDS = 0.15, 1.2
"""The margin by which a condition is clearly met: this share of the way from rest to its limit, and so many SDs of
its noise there."""
LOGISTIC_WIDTH = 0.55
"""The scale of a logistic distribution with an SD of 1."""


class Prospects(NamedTuple):
    """For the chains that have been tried.

    Attributes:
        values, sds, rises: Each one's best so far, its SD, and its rise per level at the top; on the view's scale.
        goals: The level that a run must come back to, to end on that chain.
        met: Whether any of its levels seems to meet the conditions.
        over: Whether higher levels can only be worse, although they may be safe.
        used, crowded: The largest share of a constraint's room that its top uses, and of a condition's.
    """

    chains: Indices
    values: Floats
    sds: Floats
    rises: Floats
    goals: Indices
    responds: Mask
    met: Mask
    over: Mask
    used: Floats
    crowded: Floats

    @property
    def hopes(self) -> Floats:
        return self.values + LEVELS_AHEAD * self.rises


class Promise(NamedTuple):
    """For every chain: the expected gain from climbing it, the levels that will take, and the responsive ones."""

    gains: Floats
    levels: Floats
    responsive: Floats


class Aim(Protocol):
    def prospects(self, view: View, chains: Indices, highest: Indices, used: Floats) -> Prospects:
        """`highest` has the highest level that each has been tried at, and `used` is as in `Prospects`."""

    def learn(self, view: View, seen: Prospects, k: int, highest: int) -> None:
        """The kth of these chains has shown enough to foretell others."""

    def promise(self, view: View, seen: Prospects, tops: Indices, best: float) -> Promise:
        """`tops` has the highest certified level of every chain, and `best` is the value to beat."""

    def is_large(self, view: View, value: float) -> bool:
        """Whether with this value in hand, the chains that were given up are not worth another try."""


class Conditions(NamedTuple):
    """How tried chains stand to the conditions under `provided`, by the models' means.

    Attributes:
        within: (chains, levels). Whether a level has been reached, and meets them all.
        clear: Whether it does so with a margin that takes few trials to confirm.
        passed: Whether the top fails one, and climbing makes that worse.
        crowded: The largest share of the room, between rest and a limit that rest meets, that the top uses.
    """

    within: Mask
    clear: Mask
    passed: Mask
    crowded: Floats

    @classmethod
    def of(cls, view: View, chains: Indices, highest: Indices) -> "Conditions":
        levels, rows = np.arange(highest.max(initial=0) + 1), np.arange(len(chains))
        indices = view.chains.index(chains[:, None], levels)
        within = (levels <= highest[:, None]) & view.wanted[indices]
        clear, passed, crowded = within.copy(), np.zeros(len(chains), dtype=bool), np.zeros(len(chains))
        for condition in view.study.objective.provided:
            excess = condition.excess(view.posterior(condition.signal, indices)[0])
            top, below = excess[rows, highest], excess[rows, np.maximum(highest - LOOK_BACK, 0)]
            room = -condition.excess(resting(view.study, condition.signal).mean)
            within &= excess <= 0
            noise = prior_for(view.study, condition.signal, view.scale_of(condition.signal)).noise
            clear &= excess <= -max(CLEAR * abs(room), CLEAR_SDS * noise.sd(condition.limit))
            worse = top > below
            if room > 0:
                crowded = np.maximum(crowded, 1 + top / room)
            else:  # a response that has yet to come has ups and downs of its own
                worse &= ((excess <= 0) & (levels <= highest[:, None])).any(axis=1)
            passed |= (top > 0) & worse
        return cls(within, clear, passed, crowded)


def responses(view: View, chains: Indices, levels: Indices) -> tuple[Floats, Floats]:
    """The weighted sum's mean, counted from rest, and its SD. `levels` has a row for each chain, or one for all."""
    name = view.study.objective.name
    mean, sd = view.posterior(name, view.chains.index(chains[:, None], levels))
    return mean - resting(view.study, name).mean, sd

"""The default strategy: aim at the best setting that might be safe, and try the certified one that leads there."""

import numpy as np
from numpy.random import Generator

from safeopt_hil.search.strategies.climb import Climber
from safeopt_hil.search.strategies.hunt import ThresholdHunt
from safeopt_hil.search.view import View


class SafeOptGoal:
    """Where `measured` certifies chains in order, the goal is a chain to climb. Elsewhere it is a setting."""

    def __init__(self) -> None:
        self._climber: Climber | None = None
        self._hunt = ThresholdHunt()
        self.converged = False

    def propose(self, view: View, rng: Generator) -> int | None:
        if view.study.objective.thresholds:
            self.converged = True  # as below
            return self._hunt.propose(view)
        if view.study.certificate != "measured" or view.chains.axis is None:
            return _towards_goal(view)
        if self._climber is None or not self._climber.follows(view):
            self._climber = Climber(view, view.chains.axis)
            self._climber.follows(view)
        self.converged = bool(view.available.any())  # if it has no proposal, that is because none is worth making
        return self._climber.propose(view)


def _towards_goal(view: View) -> int | None:
    """The uncertain expander most like the goal, unless more is to be learnt at the best member of S_t."""
    leader = view.highest_upper(view.available)
    goal = view.highest_upper(view.hopeful())
    if leader is None or goal is None or view.certified[goal]:
        return leader
    widths = view.widths
    wider = widths >= widths[view.members.searchsorted(leader)]
    expander = view.first_expander(view.members[wider], (widths * np.abs(view.likeness(goal)))[wider])
    return leader if expander is None else expander

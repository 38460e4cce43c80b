"""Aim at the best setting that might be safe, and try the certified one that leads there."""

import numpy as np
from numpy.random import Generator

from safeopt_hil.safety.slopes import Slopes
from safeopt_hil.view import View


class SafeOptGoal:
    def propose(self, view: View, rng: Generator) -> int | None:
        study = view.study
        possible = view.space.allowed.copy()
        for constraint in study.constraints:
            bounds = view.bounds[constraint.signal]
            possible &= constraint.excess(bounds.lower if constraint.sign > 0 else bounds.upper) <= 0
        goal = view.highest_upper(possible | view.certified)
        if goal is None or view.available[goal]:
            return goal
        near, costs = Slopes(view.space, study.constraints[0]).within(goal, np.inf, inward=True)
        costs[~view.available[near]] = np.inf
        return int(near[costs.argmin()]) if np.isfinite(costs.min()) else view.highest_upper(view.available)

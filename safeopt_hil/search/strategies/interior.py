"""The settings under the tops of the chains, where the best may lie although no climb stopped there."""

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Indices
from safeopt_hil.search.strategies.aim import RESPONDS
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.view import View
from safeopt_hil.study.priors import resting

LEAP = 0.1
"""The share of a chain that may go untried between two trials, without hiding a peak."""
LEAD = 0.02
"""The share of the objective's scale by which a setting must promise more than the tops do."""
EVERY = 3
"""One trial in this many may look under the tops, even while a climb goes on."""
KNOWN = 0.05
"""A setting has been tried enough once each signal's SD there is under this share of its scale."""


def contender(view: View) -> int | None:
    """With no climb left to make: the setting that may be best, while there is more to be learnt of it."""
    objective, among = view.study.objective, view.available
    if objective.least:  # else the least of all doses would be tried, merely because it never has been
        rest = resting(view.study, objective.name).mean
        among = among & (view.bounds[objective.name].mean - rest > RESPONDS * view.scale)
    index = view.highest_upper(among)
    for name in (objective.name, *(each.signal for each in objective.provided)) if index is not None else ():
        if view.posterior(name, np.array([index]))[1].item() > KNOWN * view.scale_of(name):
            return index
    return None


class Interior:
    """A slow climb of amplitude from below threshold sees all that there is. Any other climb may pass over a peak."""

    def __init__(self, view: View, ramps: RampHistory, axis: int) -> None:
        self._ramps, self._chains = ramps, view.chains
        self._leap = max(LEAP * view.chains.length, 3)
        levels = view.space.positions_on(axis, view.study.seeds)
        self._raised_seeds = view.study.seeds[levels > self._leap]
        self._highest = int(levels.max())
        self._passed_over = view.space.names[axis] != "amplitude"

    def see(self, trial: Observation) -> None:
        level = self._chains.level(trial.index)
        self._passed_over |= level > self._highest + self._leap
        self._highest = max(self._highest, level)

    def promising(self, view: View, tops: Indices, tried: list[int], *, idle: bool) -> int | None:
        """The highest upper bound under the tops, if it beats those of the chains tried and it is its turn."""
        if view.study.objective.least:  # the largest sum is not what is sought
            return None
        open_ones = np.array([chain for chain in tried if tops[chain] >= 0], dtype=np.intp)
        if not (idle or self._ramps.count % EVERY == 0) or not len(open_ones) or not self._unexplored(view):
            return None
        chains, among = (tops >= 0).nonzero()[0], view.available.copy()
        among[self._chains.index(chains, tops[chains])] = False
        if (leader := view.highest_upper(among)) is None:
            return None
        compared = np.append(self._chains.index(open_ones, tops[open_ones]), leader)
        mean, sd = view.posterior(view.study.objective.name, compared)
        upper, is_known = mean + 2 * sd, sd[-1] < LEAD * view.scale / 2
        return leader if upper[-1] > upper[:-1].max() + LEAD * view.scale and not is_known else None

    def _unexplored(self, view: View) -> bool:
        """Whether a climb has leapt, or has started from a seed that was already above threshold."""
        if self._passed_over or not len(self._raised_seeds):
            return self._passed_over
        mean, sd = view.posterior(view.study.objective.name, self._raised_seeds)
        return bool((np.abs(mean) > 3 * sd + LEAD * view.scale).any())

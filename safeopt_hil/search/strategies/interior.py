"""The settings under the tops of the chains, where the best may lie although no climb stopped there."""

import numpy as np

from safeopt_hil.domain.space import Indices
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.view import View

LEAP = 0.1
"""The share of a chain that may go untried between two trials, without hiding a peak."""
LEAD = 0.02
"""The share of the objective's scale by which a setting must promise more than the tops do."""


class Interior:
    """A slow climb of amplitude from below threshold sees all that there is. Any other climb may pass over a peak."""

    def __init__(self, view: View, ramps: RampHistory, axis: int) -> None:
        self._ramps = ramps
        self._leap = max(LEAP * ramps.length, 3)
        levels = view.space.positions_on(axis, view.study.seeds)
        self._raised_seeds = view.study.seeds[levels > self._leap]
        self._highest = int(levels.max())
        self._seen = 0
        self._passed_over = view.space.names[axis] != "amplitude"

    def promising(self, view: View, levels: Indices, tried: Indices) -> int | None:
        """The highest upper bound under the tops, which are at `levels`, if it beats the tops of the chains tried."""
        if not len(tried) or not self._unexplored(view):
            return None
        ramps, chains = self._ramps, (levels >= 0).nonzero()[0]
        among = view.available.copy()
        among[ramps.index(chains, levels[chains])] = False
        if (leader := view.highest_upper(among)) is None:
            return None
        mean, sd = view.posterior(view.study.objective.name, np.append(ramps.index(tried, levels[tried]), leader))
        upper = mean + 2 * sd
        return leader if upper[-1] > upper[:-1].max() + LEAD * view.scale else None

    def _unexplored(self, view: View) -> bool:
        """Whether a climb has leapt, or has started from a seed that was already above threshold."""
        for trial in view.history[self._seen :]:
            level = self._ramps.level(trial.index)
            self._passed_over |= level > self._highest + self._leap
            self._highest = max(self._highest, level)
        self._seen = len(view.history)
        mean, sd = view.posterior(view.study.objective.name, self._raised_seeds)
        return self._passed_over or bool((np.abs(mean) > 3 * sd + LEAD * view.scale).any())

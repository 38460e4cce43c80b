"""Which chain gets the bench's time. docs/method.md has the reasons.

Costs are counted in trials with a whole rest. The constants here only steer: none of them can make a setting safe.
"""

from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.safety.chains import turns_down_freely
from safeopt_hil.search.strategies.interior import Interior
from safeopt_hil.search.strategies.ramp_forecast import RampForecast
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.strategies.ramp_state import HOLD, Gauge, RampState
from safeopt_hil.search.view import View

RISING = 0.15
"""The share of its room that a constraint must use up to count as rising."""
QUICK, HOPELESS = 4, 24
"""The most trials that one more level may take, once a constraint is rising: on a first visit, and at the finish."""
RESPONSIVE = 12
"""The trials of a climb that are expected to evoke something, and so to need a whole rest."""
FINISH, FINISH_SHARE = 36, 0.25
"""The trials that are kept for the best chain and for confirming it, and the most of the run that they may be."""
LOOK_BACK, LEVELS_AHEAD = 4, 1.5
"""The levels over which the objective's rise is judged, and those that a finish is expected to add."""
WORTHWHILE = 0.005
"""The least gain, as a share of the objective's scale, that is worth any more trials."""
LOYALTY = 0.03
"""How much better another chain must look, as a share of that scale, to be worth leaving this one for."""
REVIEW_EVERY = 8
"""The trials after which a quiet climb is weighed against the time that is left."""
LOGISTIC_WIDTH = 0.55
"""The scale of a logistic distribution with an SD of 1."""
EDGE_PENALTY = 0.3
"""How much less the ends of a free axis are liked than its middle."""


class _Prospects(NamedTuple):
    """For the chains that have been tried: the objective's best so far, its SD, and its rise per level at the top."""

    chains: Indices
    values: Floats
    sds: Floats
    rises: Floats

    @property
    def hopes(self) -> Floats:
        return self.values + LEVELS_AHEAD * self.rises


class Climber:
    """Climbs one chain after another until a constraint starts to rise, and then takes the best as far as it goes."""

    def __init__(self, view: View, axis: int) -> None:
        self._ramps, self._gauge = RampHistory(view), Gauge(view, axis)
        self._forecast = RampForecast(view.study, axis)
        self._interior = Interior(view, self._ramps, axis)
        self._preference = _preference(view, axis)
        self._states: dict[int, RampState] = {}
        self._climbed: set[int] = set()
        self._chain: int | None = None
        self._finish = min(FINISH, FINISH_SHARE * view.room.whole)
        self._pace: float | None = None
        self._reviewed = 0

    def follows(self, view: View) -> bool:
        """Take in the view's new trials. False if its history does not carry on from those taken in."""
        new = self._ramps.update(view)
        for trial in new or ():
            self._interior.see(trial)
            if trial.number:
                self._gauge.see(trial)
                self._state(view.chains.number(trial.index)).see(trial, view.chains.level(trial.index))
        for chain in {view.chains.number(trial.index) for trial in new or () if not trial.number}:
            self._learn_from_guides(view, chain, self._ramps.guides[chain])
        return new is not None

    def propose(self, view: View) -> int | None:
        """None once nothing is left to gain."""
        chain, count = self._chain, self._ramps.count
        quiet = chain is not None and chain not in self._climbed and self._state(chain).used < RISING
        if not quiet or count >= self._reviewed + REVIEW_EVERY or chain is None or self._is_at_end(view, chain):
            self._reviewed, tops = count, self._ramps.tops(view.available)
            if tops.max() < 0:
                return None
            chain = self._chain = self._choose(view, tops)
            if (inside := self._interior.promising(view, tops, list(self._states), idle=chain is None)) is not None:
                return inside
        if chain is None:
            return None
        top = self._ramps.top(view.available, chain)
        return int(view.chains.index(chain, self._state(chain).next_level(view, chain, top)))

    def _choose(self, view: View, tops: Indices) -> int | None:
        seen, current = self._prospects(view), self._chain
        if current is not None and current not in self._climbed and self._state(current).trials:
            if not self._goes_on(view, current, seen, tops):
                self._climbed.add(current)
                self._forecast.add(current, seen.hopes[seen.chains == current].item(), self._state(current).highest)
        if not len(seen.chains):
            return self._most_promising(view, tops, 0.0, np.inf)
        loyal = seen.hopes + LOYALTY * view.scale * (seen.chains == current)
        returns = self._cost_to_return(view, seen.chains, tops)
        usable = (tops[seen.chains] >= 0) & ((returns < view.room.whole) | (seen.chains == current))
        if not usable.any():
            return self._most_promising(view, tops, 0.0, np.inf)
        k = int(np.where(usable, loyal, -np.inf).argmax())
        leader, spare = int(seen.chains[k]), view.room.whole - self._finish - returns[k]
        worthless = seen.hopes[k] <= seen.sds[k] + WORTHWHILE * view.scale
        if current is not None and current not in self._climbed and tops[current] >= 0 and (spare > 0 or worthless):
            return current
        if (new := self._most_promising(view, tops, seen.hopes[k], np.inf if worthless else spare)) is not None:
            return new
        if leader != current or view.confined or self._can_rise(view, leader, tops, HOPELESS * self._patience(view)):
            return leader
        return None

    def _goes_on(self, view: View, chain: int, seen: _Prospects, tops: Indices) -> bool:
        """Whether a first visit should go on: while it is quiet, or rises cheaply and may yet be the best."""
        k, state = int((seen.chains == chain).argmax()), self._state(chain)
        if state.used < RISING:
            return self._can_rise(view, chain, tops, np.inf)
        may_lead = seen.hopes[k] + LEVELS_AHEAD * seen.rises[k] + seen.sds[k] >= seen.hopes.max()
        return bool(may_lead) and self._can_rise(view, chain, tops, QUICK * self._patience(view))

    def _can_rise(self, view: View, chain: int, tops: Indices, trials: float) -> bool:
        """Whether its next level is within so many trials."""
        state, top = self._state(chain), int(tops[chain])
        if top < 0 or self._is_at_end(view, chain) or (state.used >= HOLD and len(state.trials) > 1):
            return False
        if state.level != top:
            return True
        return view.trials_to_next(view.chains.index(chain, top), state.means, len(state.trials)) < trials

    def _is_at_end(self, view: View, chain: int) -> bool:
        above, chains = self._state(chain).level + 1, view.chains
        if self._ramps.top(view.available, chain) < 0:
            return True
        return above >= chains.length or not view.wanted[chains.index(chain, above)]

    def _most_promising(self, view: View, tops: Indices, best: float, spare: float) -> int | None:
        """The chain, of those not climbed today, with the most expected gain for its cost, if any is worth a climb."""
        gain = _improvement(*self._forecast.values(view.scale), best)
        end, end_sd = self._forecast.ends()
        levels = np.maximum(_improvement(end, end_sd, tops), end_sd / 2)
        silent_cost = view.room.whole / max(view.room.silent, 1e-9)
        cost = levels * self._silent_pace(view) * silent_cost + RESPONSIVE * (1 - silent_cost) + 1
        worth = (tops >= 0) & (gain > WORTHWHILE * view.scale) & (cost <= spare)
        worth[list(self._climbed)] = False
        return int(np.where(worth, gain / cost * self._preference, -1).argmax()) if worth.any() else None

    def _cost_to_return(self, view: View, chains: Indices, tops: Indices) -> Floats:
        """Of climbing again what drift or a lapse has taken from these chains."""
        highest = np.array([self._states[chain].highest for chain in chains.tolist()])
        return np.asarray(np.maximum(highest - tops[chains], 0) * self._silent_pace(view))

    def _prospects(self, view: View) -> _Prospects:
        tried = [(chain, state.highest) for chain, state in self._states.items() if state.trials]
        chains, highest = np.array(tried, dtype=np.intp).reshape(-1, 2).T
        highest = np.minimum(highest, np.maximum(self._ramps.tops(view.wanted)[chains], 0))
        levels = np.maximum(highest[:, None] - LOOK_BACK * np.arange(4), 0)
        mean, sd = view.posterior(view.study.objective.name, view.chains.index(chains[:, None], levels))
        rises = np.maximum(mean[:, 0] - mean[:, 1], 0) / LOOK_BACK
        return _Prospects(chains, mean.max(axis=1), sd[:, 0], rises)

    def _learn_from_guides(self, view: View, chain: int, guides: list[Observation]) -> None:
        """An earlier day's climb foretells today's, if it came to an end."""
        top = max(guides, key=lambda trial: trial.index)
        level, is_last = view.chains.level(top.index), not view.wanted[top.index :: view.chains.stride][1:2].any()
        near_limit = any(abs(top.readings[each.signal]) > RISING * abs(each.limit) for each in view.study.constraints)
        if near_limit or is_last or level == view.chains.length - 1:
            climbed = view.chains.index(chain, np.arange(level + 1))
            self._forecast.add(chain, view.posterior(view.study.objective.name, climbed)[0].max(), level)

    def _silent_pace(self, view: View) -> float:
        if self._pace is None:
            self._pace = min(view.silent_pace(int(view.study.seeds[0])), HOPELESS)
        return self._pace

    def _patience(self, view: View) -> float:
        """Noisy signals make every level slow, so the limits on a level's trials grow with the silent pace."""
        return max(self._silent_pace(view) / 2, 1.0)

    def _state(self, chain: int) -> RampState:
        if chain not in self._states:
            self._states[chain] = RampState(self._gauge)
        return self._states[chain]


def _preference(view: View, axis: int) -> Floats:
    """The top of an axis in `worsens_with`, since climbing there certifies the rest of it; the middle of any other."""
    space = view.space
    preference = np.ones([1 if k == axis else length for k, length in enumerate(space.shape)])
    for k, length in enumerate(space.shape):
        if k != axis and turns_down_freely(view.study, k):
            preference = preference * space.along(k, np.linspace(1, 2, length))
        elif k != axis and space.axes[k].ordered:
            preference = preference * space.along(k, 1 - EDGE_PENALTY * np.linspace(-1, 1, length) ** 2)
    return preference.ravel()


def _improvement(mean: Floats, sd: Floats, over: Floats | Indices | float) -> Floats:
    """The expected excess over `over`, for a logistic spread with this SD."""
    width = LOGISTIC_WIDTH * sd + 1e-150
    return np.asarray(width * np.logaddexp(0, (mean - over) / width))

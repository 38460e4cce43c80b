"""Which chain gets the bench's time. docs/method.md has the reasons.

Costs are counted in trials with a whole rest. The constants here only steer: none of them can make a setting safe.
"""

from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.model.beliefs import SCALE_STEP
from safeopt_hil.safety.chains import turns_down_freely
from safeopt_hil.search.strategies.interior import Interior
from safeopt_hil.search.strategies.ramp_forecast import RampForecast
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.strategies.ramp_state import HOLD, LATEST, RISING, Gauge, RampState
from safeopt_hil.search.view import View

QUICK, HOPELESS = 6, 24
"""The most trials that one more level may take, once a constraint is rising: on a first visit, and at the finish."""
RESPONSIVE, RESPONDS = 6, 0.03
"""The levels of a climb that are expected to evoke something; and the share of its scale at which the objective has."""
LEVELS_LEFT = np.array([3.0, 9.0, 20.0])
"""Equally likely numbers of levels from where the objective responds to where a constraint will."""
UNSEEN, REACHED = 0.06, 0.5
"""Those numbers shrink to none as the share of a constraint's room that is used grows from the first to the second."""
STEEP, TYPICAL_ERROR = 0.05, 0.1
"""A response is not expected to steepen past this share of its full size per level, nor to be known to this."""
EARLY, ONSET = 0.2, 0.25
"""Below this share of its full size, a response is taken to grow by at least this much per level, in its logarithm."""
HIGH = 0.7
"""A climb that has reached this share of the scale says enough of its neighbours, finished or not."""
CONFIRMING, POLISHING, FINISH_SHARE = 8, 14, 0.25
"""The trials that are kept to confirm the best chain, and to take it further; and their largest share of the run."""
FITS = 0.8
"""A climb is begun only if this share of its expected cost is left."""
STAYING = 1.5
"""How much more a climb must promise, to be worth leaving this one for."""
LOOK_BACK, LEVELS_AHEAD = 4, 1.5
"""The levels over which the objective's rise is judged, and those that a finish is expected to add."""
WORTHWHILE = 0.002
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

    def responds(self, view: View) -> Mask:
        return np.asarray(self.values > RESPONDS * view.scale + self.sds)


class Climber:
    """Climbs one chain after another until a constraint starts to rise, and then takes the best as far as it goes."""

    def __init__(self, view: View, axis: int) -> None:
        self._ramps, self._gauge = RampHistory(view), Gauge(view, axis)
        self._forecast = RampForecast(view.study, axis)
        self._interior = Interior(view, self._ramps, axis)
        self._preference = preference(view, axis)
        self._states: dict[int, RampState] = {}
        self._climbed: set[int] = set()
        self._finished: set[int] = set()
        self._told: set[int] = set()
        self._chain: int | None = None
        self._most_for_finish = FINISH_SHARE * view.room.whole
        self._pace: float | None = None
        self._reviewed = 0

    def follows(self, view: View) -> bool:
        """Take in the view's new trials. False if its history does not carry on from those taken in."""
        new = self._ramps.update(view)
        for trial in new or ():
            self._interior.see(trial)
            if trial.number:
                self._gauge.see(trial)
                state, level = self._state(view.chains.number(trial.index)), view.chains.level(trial.index)
                is_check = (check := view.study.reference) is not None and level == view.chains.level(check.index)
                if not (is_check and level < state.level):  # a reference check does not send the climb back down
                    state.see(trial, level)
        for chain in {view.chains.number(trial.index) for trial in new or () if not trial.number}:
            self._learn_from_guides(view, chain, self._ramps.guides[chain])
        return new is not None

    def propose(self, view: View) -> int | None:
        """None once nothing is left to gain."""
        chain, count = self._chain, self._ramps.count
        quiet = chain is not None and chain not in self._climbed and not self._state(chain).is_rising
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
        """The climb that promises most for its cost, while there is time; then the best chain, while it can rise."""
        seen, current = self._prospects(view), self._chain
        if current is not None and current not in self._climbed and self._state(current).trials:
            self._review(view, current, seen, tops)
        returns = self._cost_to_return(view, seen.chains, tops)
        usable = (tops[seen.chains] >= 0) & ((returns < view.room.whole) | (seen.chains == current))
        if not usable.any():
            return self._most_promising(view, tops, seen, 0.0, np.inf)
        k = int(np.where(usable, seen.hopes + LOYALTY * view.scale * (seen.chains == current), -np.inf).argmax())
        leader, worthless = int(seen.chains[k]), seen.hopes[k] <= seen.sds[k] + WORTHWHILE * view.scale
        still_rising = seen.rises[k] > WORTHWHILE * view.scale
        finish = min(CONFIRMING + still_rising * POLISHING + returns[k], self._most_for_finish + returns[k])
        spare = np.inf if worthless else view.room.whole - finish
        if (new := self._most_promising(view, tops, seen, float(seen.values[k]), spare)) is not None:
            return new
        large = HIGH * view.scale / (1 if view.study.objective.scale else SCALE_STEP)
        if seen.values[k] < large and (again := self._unfinished(view, seen, tops, returns, spare)) >= 0:
            return again
        is_back = leader == current and self._state(leader).level >= min(tops[leader], self._state(leader).highest)
        if view.confined or not is_back:
            return leader
        can_rise = self._can_rise(view, leader, tops, HOPELESS * self._patience(view))
        is_cut_short = self._most_promising(view, tops, seen, float(seen.values[k]), np.inf) is not None
        uses_every_trial = is_cut_short and view.room.whole == view.budget
        return leader if uses_every_trial or (can_rise and (still_rising or is_cut_short)) else None

    def _unfinished(self, view: View, seen: _Prospects, tops: Indices, returns: Floats, spare: float) -> int:
        """With time to spare and no large response yet: a chain that was given up and can still rise, or −1."""
        for k in np.lexsort((-seen.hopes, seen.chains != self._chain)).tolist():
            chain = int(seen.chains[k])
            if chain not in self._finished and returns[k] < spare:
                if self._can_rise(view, chain, tops, HOPELESS * self._patience(view)):
                    return chain
                self._finished.add(chain)
        return -1

    def _review(self, view: View, chain: int, seen: _Prospects, tops: Indices) -> None:
        """A climb is over once it can go no further at a fair pace, or a constraint has risen before the objective."""
        k, state = int((seen.chains == chain).argmax()), self._state(chain)
        trials = QUICK * self._patience(view) * seen.responds(view)[k] if state.is_rising else np.inf
        if not self._can_rise(view, chain, tops, trials):
            self._climbed.add(chain)
        if chain not in self._told and (
            state.is_rising or chain in self._climbed or seen.values[k] > HIGH * view.scale
        ):
            self._told.add(chain)
            self._forecast.add(chain, seen.hopes.item(k), state.highest)

    def _can_rise(self, view: View, chain: int, tops: Indices, trials: float) -> bool:
        """Whether its next level is within so many trials."""
        state, top = self._state(chain), int(tops[chain])
        if top < 0 or self._is_at_end(view, chain) or (state.used >= HOLD and len(state.trials) > 1):
            return False
        if state.level != top or (trials == np.inf and len(state.trials) < LATEST):
            return True
        return view.trials_to_next(view.chains.index(chain, top), state.means, len(state.trials)) < trials

    def _is_at_end(self, view: View, chain: int) -> bool:
        above, chains = self._state(chain).level + 1, view.chains
        if self._ramps.top(view.available, chain) < 0:
            return True
        return above >= chains.length or not view.wanted[chains.index(chain, above)]

    def _most_promising(self, view: View, tops: Indices, seen: _Prospects, best: float, spare: float) -> int | None:
        """The unfinished chain with the most expected gain for its cost, if any is worth it and there is time."""
        gain = _improvement(*self._forecast.values(view.scale), best)
        end, end_sd = self._forecast.ends()
        silent_cost, pace = view.room.whole / max(view.room.silent, 1e-9), self._silent_pace(view)
        levels = np.maximum(_improvement(end, end_sd, tops), end_sd / 2)
        cost = pace * (levels * silent_cost + RESPONSIVE * (1 - silent_cost)) + 1

        # Once its objective responds, a chain's own curve tells more than its neighbours do.
        responds = seen.responds(view)
        values, chains = seen.values[responds, None], seen.chains[responds]
        used = np.array([self._states[chain].used for chain in chains.tolist()])[:, None]
        left = LEVELS_LEFT * np.log(REACHED / np.clip(used, UNSEEN, REACHED * 0.99)) / np.log(REACHED / UNSEEN)
        full = np.maximum(max(view.scale, best), values * (1 + TYPICAL_ERROR))
        rises = (seen.rises + seen.sds / LOOK_BACK)[responds, None]
        growth = np.maximum(rises * full / (values * (full - values)), ONSET * (values < EARLY * full))
        logits = np.log(values / (full - values)) + left * growth
        reached = np.minimum(full / (1 + np.exp(-logits)), values + left * np.maximum(rises, STEEP * full))
        is_early = (used[:, 0] < RISING) & (values[:, 0] < HIGH * best)  # so its neighbours still say as much
        gain[chains] = np.maximum(
            _improvement(reached, seen.sds[responds, None], best).mean(axis=1), gain[chains] * is_early
        )
        cost[chains] = pace * left.mean(axis=1) + 1 + self._cost_to_return(view, chains, tops)

        score, needed = gain / cost * self._preference, cost * FITS
        if self._chain is not None:
            score[self._chain] = gain[self._chain] / cost[self._chain] * self._preference.max() * STAYING
            needed[self._chain] = 0
        worth = (tops >= 0) & (gain > WORTHWHILE * view.scale) & (needed < spare)
        worth[list(self._climbed)] = False
        return int(np.where(worth, score, -1).argmax()) if worth.any() else None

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


def preference(view: View, axis: int) -> Floats:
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

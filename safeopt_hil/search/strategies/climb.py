"""Which chain gets the bench's time. docs/method.md has the reasons.

Costs are counted in trials with a whole rest. The constants here only steer: none of them can make a setting safe.
"""

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.safety.chains import turns_down_freely
from safeopt_hil.search.standing import EDGE_TRIALS
from safeopt_hil.search.strategies.aim import Aim, Prospects
from safeopt_hil.search.strategies.interior import Interior, contender
from safeopt_hil.search.strategies.largest import HIGH, Largest
from safeopt_hil.search.strategies.least import LeastDose
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.strategies.ramp_state import BACK_OFF, HOLD, LATEST, RISING, Gauge, RampState
from safeopt_hil.search.view import View

QUICK, HOPELESS = 6, 24
"""The most trials that one more level may take, once a constraint is rising: on a first visit, and at the finish."""
SURE = 5
"""The readings at a level before it is given up for good."""
CONFIRMING, POLISHING, FINISH_SHARE = 8, 14, 0.25
"""The trials that are kept to confirm the best chain, and to take it further; and their largest share of the run."""
FITS = 0.8
"""A climb is begun only if this share of its expected cost is left."""
STAYING = 1.5
"""How much more a climb must promise, to be worth leaving this one for."""
WORTHWHILE = 0.002
"""The least gain, as a share of the objective's scale, that is worth any more trials."""
LOYALTY = 0.03
"""How much better another chain must look, as a share of that scale, to be worth leaving this one for."""
REVIEW_EVERY = 8
"""The trials after which a quiet climb is weighed against the time that is left."""
CROWDED = 0.4
"""A climb is given up once a condition has this share of its room used, with no sign of the objective."""
EDGE_PENALTY = 0.3
"""How much less the ends of a free axis are liked than its middle."""


class Climber:
    """Climbs one chain after another until a constraint starts to rise, and then takes the best as far as it goes.

    What counts as best is left to its `Aim`.
    """

    def __init__(self, view: View, axis: int) -> None:
        self._ramps, self._gauge = RampHistory(view), Gauge(view, axis)
        objective = view.study.objective
        self._aim: Aim = LeastDose(view, axis) if objective.least else Largest(view, axis)
        self._has_edges = bool(objective.provided or objective.selective)
        self._interior = Interior(view, self._ramps, axis)
        self._preference = np.ones(view.chains.count) if objective.least else preference(view, axis)
        self._states: dict[int, RampState] = {}
        self._climbed: set[int] = set()
        self._finished: set[int] = set()
        self._over: dict[int, int] = {}  # the chains on which higher is worse, and the best level of each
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
        quiet = chain is not None and chain not in self._climbed and self._is_quiet(view, chain)
        if not quiet or count >= self._reviewed + REVIEW_EVERY or chain is None or self._is_at_end(view, chain):
            self._reviewed, tops = count, self._ramps.tops(view.available)
            if tops.max() < 0:
                return None
            chain = self._chain = self._choose(view, tops)
            if self._has_edges and chain is None:
                return self._towards(view, contender(view))
            if (inside := self._interior.promising(view, tops, list(self._states), idle=chain is None)) is not None:
                return inside
        if chain is None:
            return None
        top = self._ramps.top(view.available, chain)
        if (goal := self._over.get(chain, top)) < top and view.available[view.chains.index(chain, goal)]:
            top = goal
        return int(view.chains.index(chain, self._state(chain).next_level(view, chain, top)))

    def _towards(self, view: View, index: int | None) -> int | None:
        """The next step to a certified setting: from below if its chain was left, and not past a risen constraint."""
        if index is None:
            return None
        chain, level = view.chains.number(index), view.chains.level(index)
        state = self._state(chain)
        if state.used >= HOLD and level > state.level:
            return None
        return int(view.chains.index(chain, min(state.next_level(view, chain, level), level)))

    def _is_quiet(self, view: View, chain: int) -> bool:
        """Whether nothing has happened on this climb that could end it."""
        state, study = self._state(chain), view.study
        if self._has_edges and state.trials:
            latest, at_rest = state.trials[-1].readings, study.at_rest
            if not all(each in at_rest and at_rest[each].is_silent(latest[each]) for each in study.objective.signals):
                return False
        return not state.is_rising

    def _choose(self, view: View, tops: Indices) -> int | None:
        """The climb that promises most for its cost, while there is time; then the best chain, while it can rise."""
        seen, current = self._prospects(view), self._chain
        self._over = dict(zip(seen.chains[seen.over].tolist(), seen.goals[seen.over].tolist(), strict=True))
        if current is not None and current not in self._climbed and self._state(current).trials:
            self._review(view, current, seen, tops)
        returns = self._cost_to_return(view, seen, tops)
        usable = (tops[seen.chains] >= 0) & ((returns < view.room.whole) | (seen.chains == current))
        if not usable.any():
            return self._most_promising(view, tops, seen, 0.0, np.inf)
        usable &= seen.met if (usable & seen.met).any() else True
        k = int(np.where(usable, seen.hopes + LOYALTY * view.scale * (seen.chains == current), -np.inf).argmax())
        leader, best = int(seen.chains[k]), float(seen.values[k] * seen.met[k])
        worthless = not seen.met[k] or seen.hopes[k] <= seen.sds[k] + WORTHWHILE * view.scale
        still_rising = seen.rises[k] > WORTHWHILE * view.scale
        confirming = EDGE_TRIALS + REVIEW_EVERY if view.study.objective.provided else CONFIRMING
        finish = min(confirming + still_rising * POLISHING, self._most_for_finish) + returns[k]
        spare = np.inf if worthless else view.room.whole - finish
        if (new := self._most_promising(view, tops, seen, best, spare)) is not None:
            return new
        if not self._aim.is_large(view, best) and (again := self._unfinished(view, seen, tops, returns, spare)) >= 0:
            return again
        is_back = leader == current and self._state(leader).level >= min(tops[leader], self._goal(leader))
        if view.confined or not is_back:
            return leader
        can_rise = self._can_rise(view, leader, tops, HOPELESS * self._patience(view))
        is_cut_short = self._most_promising(view, tops, seen, best, np.inf) is not None
        uses_every_trial = is_cut_short and view.room.whole == view.budget
        is_wanted = still_rising or is_cut_short or leader in self._over
        return leader if uses_every_trial or (can_rise and is_wanted) else None

    def _unfinished(self, view: View, seen: Prospects, tops: Indices, returns: Floats, spare: float) -> int:
        """With time to spare and no large response yet: a chain that was given up and can still rise, or −1."""
        for k in np.lexsort((-seen.hopes, seen.chains != self._chain)).tolist():
            chain = int(seen.chains[k])
            if chain not in self._finished and returns[k] < spare:
                if self._can_rise(view, chain, tops, HOPELESS * self._patience(view)):
                    return chain
                self._finished.add(chain)
        return -1

    def _review(self, view: View, chain: int, seen: Prospects, tops: Indices) -> None:
        """A climb is over once it can go no further at a fair pace, or a side effect has risen before the objective."""
        k, state = int((seen.chains == chain).argmax()), self._state(chain)
        trials = QUICK * self._patience(view) * seen.responds[k] if state.is_rising else np.inf
        if not self._can_rise(view, chain, tops, trials) or (seen.crowded[k] > CROWDED and not seen.responds[k]):
            self._climbed.add(chain)
        if chain not in self._told and (
            state.is_rising or chain in self._climbed or seen.values[k] > HIGH * view.scale
        ):
            self._told.add(chain)
            self._aim.learn(view, seen, k, state.highest)

    def _can_rise(self, view: View, chain: int, tops: Indices, trials: float) -> bool:
        """Whether its next level is of any use, and within so many trials."""
        state, top = self._state(chain), int(tops[chain])
        if top < 0 or top >= self._over.get(chain, np.inf) or self._is_at_end(view, chain):
            return False
        if trials >= HOPELESS and trials < np.inf and len(state.trials) < SURE and state.used < BACK_OFF:
            return True
        if state.used >= HOLD and len(state.trials) > 1:
            return False
        if state.level != top or (trials == np.inf and len(state.trials) < LATEST):
            return True
        return view.trials_to_next(view.chains.index(chain, top), state.means, len(state.trials)) < trials

    def _is_at_end(self, view: View, chain: int) -> bool:
        above, chains = self._state(chain).level + 1, view.chains
        if self._ramps.top(view.available, chain) < 0:
            return True
        return above >= chains.length or not view.wanted[chains.index(chain, above)]

    def _most_promising(self, view: View, tops: Indices, seen: Prospects, best: float, spare: float) -> int | None:
        """The unfinished chain with the most expected gain for its cost, if any is worth it and there is time."""
        gain, levels, responsive = self._aim.promise(view, seen, tops, best)
        silent_cost = view.room.whole / max(view.room.silent, 1e-9)
        cost = self._silent_pace(view) * (levels * silent_cost + responsive * (1 - silent_cost)) + 1
        cost[seen.chains] += self._cost_to_return(view, seen, tops) * seen.responds

        score, needed = gain / cost * self._preference, cost * FITS
        if self._chain is not None:
            score[self._chain] = gain[self._chain] / cost[self._chain] * self._preference.max() * STAYING
            needed[self._chain] = 0
        worth = (tops >= 0) & (gain > WORTHWHILE * view.scale) & (needed < spare)
        worth[[*self._climbed, *self._over]] = False
        return int(np.where(worth, score, -1).argmax()) if worth.any() else None

    def _cost_to_return(self, view: View, seen: Prospects, tops: Indices) -> Floats:
        """Of climbing again what drift or a lapse has taken from the chains that have been tried."""
        goals = np.array([self._goal(chain) for chain in seen.chains.tolist()])
        return np.asarray(np.maximum(goals - tops[seen.chains], 0) * self._silent_pace(view))

    def _goal(self, chain: int) -> int:
        """The level to come back to, for a run that is to end on this chain."""
        return self._over.get(chain, self._state(chain).highest)

    def _prospects(self, view: View) -> Prospects:
        tried = [(chain, state.highest) for chain, state in self._states.items() if state.trials]
        chains, highest = np.array(tried, dtype=np.intp).reshape(-1, 2).T
        highest = np.minimum(highest, np.maximum(self._ramps.tops(view.wanted)[chains], 0))
        return self._aim.prospects(view, chains, highest, np.array([self._states[chain].used for chain, _ in tried]))

    def _learn_from_guides(self, view: View, chain: int, guides: list[Observation]) -> None:
        """An earlier day's climb foretells today's, if it came to an end."""
        top = max(guides, key=lambda trial: trial.index)
        level, is_last = view.chains.level(top.index), not view.wanted[top.index :: view.chains.stride][1:2].any()
        near_limit = any(abs(top.readings[each.signal]) > RISING * abs(each.limit) for each in view.study.constraints)
        used = self._gauge.used([top.readings[each.signal] for each in view.study.constraints])
        seen = self._aim.prospects(view, np.array([chain]), np.array([level]), np.array([used]))
        if near_limit or is_last or level == view.chains.length - 1 or seen.over[0]:
            self._aim.learn(view, seen._replace(rises=np.zeros(1)), 0, level)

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

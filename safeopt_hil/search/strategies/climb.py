"""Which chain gets the next trial: the one that promises most improvement per trial. docs/method.md has the reasons.

The constants here only steer. None of them can make a setting safe.
"""

from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.safety.chains import turns_down_freely
from safeopt_hil.search.strategies.interior import Interior
from safeopt_hil.search.strategies.ramp_forecast import RampForecast
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.view import View

NEVER = 1e9
"""A number of trials that stands for no number being enough."""
CONFIRM = 0.05
"""The share of the trials kept for the end, to settle which setting is best."""
RISEN = 0.2
"""The share of its room that a constraint must use up to count as rising."""
LOYALTY = 1.5
"""How much better another chain must look, to be worth leaving this one for."""
LOOKS = 2
"""The trials that it takes to see what a climb has gained."""
LAST_LEVELS, DEADLINE_POWER = 8, 6
"""A climb must leave trials for this many levels at its end, and loses its worth this sharply if it cannot."""
POLISH_DELAY = 1.5
"""How much each climb that there are still trials for holds back the polishing of a chain."""
INTERIOR_EVERY = 3
"""One trial in this many may look under the tops, even while a climb goes on."""
LOOK_BACK = 4
"""The levels over which a signal's rise is judged."""
FIRST_READINGS = 5
"""The run's first trials, which show where a constraint rests."""
QUIET_LEVELS, RISING_LEVELS = 8, 3
"""The most levels that polishing hopes to gain, before and after a constraint has started to rise."""
LEAST_RISE, TYPICAL_FLOOR, TYPICAL_SPREAD = 0.002, 0.02, 0.25
"""The objective's least rise per level and its noise floor, as shares of its scale; and its relative noise."""
EDGE_PENALTY = 0.3
"""How much less the ends of a free axis are liked than its middle. The upper end is liked a little more."""
LOGISTIC_WIDTH = 0.55
"""The scale of a logistic distribution with an SD of 1."""


class _Top(NamedTuple):
    """The highest certified level of a chain that has been tried; or of several, as arrays."""

    level: Any
    rising: Any
    to_next: Any
    per_level: Any


class Climber:
    def __init__(self, view: View, axis: int) -> None:
        self.ramps = RampHistory(view)
        self._forecast = RampForecast(view.study, axis)
        self._interior = Interior(view, self.ramps, axis)
        self._preference = _preference(view, axis)
        self._tops: dict[int, _Top] = {}
        self._quiet_pace = 1.0

    def propose(self, view: View) -> int | None:
        ramps = self.ramps
        levels, last = ramps.tops(view.available), ramps.tops(view.wanted)
        if levels.max() < 0:
            return None
        self._update(view, levels, last)
        tried = np.array([chain for chain in self._tops if levels[chain] >= 0], dtype=np.intp)
        tops = _Top(*np.array([self._tops[chain] for chain in tried.tolist()]).reshape(-1, 4).T)

        known = np.array([trial.index for trial in view.history] + ramps.index(tried, levels[tried]).tolist(), np.intp)
        mean, sd = view.posterior(view.study.objective.name, known)
        held = (view.available if view.placed is None else view.reached)[known]
        best = float(mean[np.where(held, mean - sd, -np.inf).argmax()]) if held.any() else 0.0
        scale, spare = max(view.scale, best), view.budget - CONFIRM * view.study.trials

        cost = self._cost_to_end(tried, tops, levels, last)
        in_time = 1 / (1 + (cost / max(spare - LAST_LEVELS * self._quiet_pace, 1)) ** DEADLINE_POWER)
        score = _improvement(*self._forecast.values(scale), best) * in_time / cost * self._preference * (levels >= 0)
        if len(tried):
            # Polishing a chain is wasted if a later one beats it, so it waits while there are trials for many more.
            climbs_left = min(max(spare, 0) / cost[score.argmax()], np.count_nonzero(cost < NEVER))
            polish = self._polish(view, tried, tops, last[tried], best, scale) / (1 + POLISH_DELAY * climbs_left)
            score[tried] = np.maximum(score[tried], polish)
            score[ramps.chain(view.history[-1].index)] *= LOYALTY
        chain = int(np.where(levels >= 0, score, -1).argmax())
        closing = (spare <= 0 and self._forecast.climbed) or score[chain] <= 0
        can_wait = closing or cost[chain] >= NEVER or len(view.history) % INTERIOR_EVERY == INTERIOR_EVERY - 1
        if can_wait and (inside := self._interior.promising(view, levels, tried)) is not None:
            return inside
        if closing and (usable := view.available[known]).any():
            return int(known[np.where(usable, mean + sd, -np.inf).argmax()])
        return ramps.index(chain, int(levels[chain]))

    def _cost_to_end(self, tried: Indices, tops: _Top, levels: Indices, last: Indices) -> Floats:
        """For every chain: the trials to climb on until a constraint starts to rise. NEVER if one already has."""
        if len(quiet := tops.per_level[(tops.rising == 0) & (tops.per_level < NEVER)]):
            self._quiet_pace = float(np.median(quiet))
        per_level = np.full(len(levels), self._quiet_pace)
        per_level[tried] = tops.per_level
        end, end_sd = self._forecast.ends()
        left = np.minimum(np.maximum(_improvement(end, end_sd, levels), end_sd / 2), last - levels)
        cost: Floats = per_level * left + LOOKS
        cost[tried[(levels >= last)[tried] | (tops.rising > 0)]] = NEVER
        return cost

    def _polish(self, view: View, tried: Indices, tops: _Top, last: Indices, best: float, scale: float) -> Floats:
        """For the chains tried: the improvement per trial from a few more levels, and from the readings on the way."""
        name, level = view.study.objective.name, tops.level.astype(np.intp)
        here, here_sd = view.posterior(name, self.ramps.index(tried, level))
        below = view.posterior(name, self.ramps.index(tried, np.maximum(level - LOOK_BACK, 0)))[0]
        once_rising = np.clip(RISING_LEVELS / tops.per_level, 1, RISING_LEVELS)
        ahead = np.minimum(last - level, np.where(tops.rising, once_rising, QUIET_LEVELS))
        rise = ahead * np.maximum((here - below) / LOOK_BACK, LEAST_RISE * scale)
        cost = np.where(ahead > 0, tops.to_next + tops.per_level * (ahead - 1), 0) + LOOKS
        error = np.hypot(TYPICAL_SPREAD * here, TYPICAL_FLOOR * scale) / 2  # of the mean of a few typical readings
        learnt = here_sd**2 / np.hypot(here_sd, error)
        rival, leader = np.full(len(tried), best), int((here - here_sd).argmax())
        if here[leader] + here_sd[leader] >= best:
            rival[leader] = np.delete(here - here_sd, leader).max(initial=best - scale)
        gain = _improvement(here + rise, np.hypot(learnt, rise / 2), rival) - np.maximum(here - rival, 0)
        return np.where(cost <= view.budget + LOOKS, gain / cost, 0)

    def _update(self, view: View, levels: Indices, last: Indices) -> None:
        ramps = self.ramps
        touched = set(ramps.update(view))
        for chain in sorted(touched - self._forecast.climbed):
            index = max(trial.index for trial in ramps.trials[chain])
            if ramps.level(index) >= last[chain] or self._rising(view, chain, index):
                climbed = np.arange(ramps.index(chain, 0), index + 1, ramps.stride)
                self._forecast.add(
                    chain, view.posterior(view.study.objective.name, climbed)[0].max(), ramps.level(index)
                )
        for chain in ramps.trials:
            level = int(levels[chain])
            if level >= 0 and (chain in touched or chain not in self._tops or self._tops[chain].level != level):
                index = ramps.index(chain, level)
                self._tops[chain] = _Top(
                    level, self._rising(view, chain, index), *np.minimum(view.trials_to_certify(index), NEVER)
                )

    def _rising(self, view: View, chain: int, index: int) -> bool:
        """Whether a constraint has used up part of the room that it had lower down, or at the run's start."""
        lower = [trial for trial in self.ramps.trials[chain] if trial.index < index - LOOK_BACK * self.ramps.stride]
        lower = lower or list(view.history[:FIRST_READINGS])
        for k, constraint in enumerate(view.study.constraints):
            room = -constraint.excess(sum(trial.readings[constraint.signal] for trial in lower) / len(lower))
            if -constraint.excess(view.forecast(k, index)) < (1 - RISEN) * room:
                return True
        return False


def _preference(view: View, axis: int) -> Floats:
    """The top of an axis in `worsens_with`, since climbing there certifies the rest of it; the middle of any other."""
    space = view.space
    preference = np.ones([1 if k == axis else length for k, length in enumerate(space.shape)])
    for k in range(len(space.axes)):
        if k != axis and turns_down_freely(view.study, k):
            preference = preference * space.along(k, np.linspace(1, 2, space.shape[k]))
        elif k != axis and space.axes[k].ordered:
            preference = preference * space.along(k, 1 - EDGE_PENALTY * np.linspace(-1.1, 0.9, space.shape[k]) ** 2)
    return preference.ravel()


def _improvement(mean: Floats, sd: Floats, over: Floats | Indices | float) -> Floats:
    """The expected excess over `over`, for a logistic spread with this SD."""
    width = LOGISTIC_WIDTH * sd + 1e-150
    return np.asarray(width * np.logaddexp(0, (mean - over) / width))

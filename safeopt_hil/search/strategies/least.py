"""The aim of the least dose that meets the conditions. Its constants only steer.

Doses are counted in their logarithm, so a gain of 0.1 is a dose that is 10% less. No chain is climbed past the least
dose found so far, so most climbs are silent from end to end, and quick.
"""

import numpy as np

from safeopt_hil.domain.merit import doses
from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.search.strategies.aim import (
    LOGISTIC_WIDTH,
    RESPONDS,
    RESPONSIVE,
    Conditions,
    Promise,
    Prospects,
    responses,
)
from safeopt_hil.search.strategies.ramp_forecast import RampForecast
from safeopt_hil.search.strategies.ramp_state import HOLD
from safeopt_hil.search.view import View
from safeopt_hil.study.priors import resting

CHRONAXIE_US = 200.0
"""Until a subject shows otherwise, thresholds follow Weiss's law, 1 + chronaxie / width, with this chronaxie."""
NEAR, NEAR_SD = 0.08, 0.06
"""Once its signal responds, a chain is expected to do the job at this much more dose, give or take the second."""
SHAKY = 0.2
"""What is added to the dose of a chain that may prove impossible to confirm, for want of margin."""
KNOWN_TO = 0.02
"""About how well one climb shows the dose that a chain needs."""
UNSEEN = 0.1
"""Below this share of its room, a side effect says nothing of how far a climb will get."""
MOST_REACH, REACH_SD = 2.0, 0.3
"""The most times over that a chain may do the job before a side effect stops it, and how well that is known."""
QUANTILES = (np.arange(5) + 0.5) / 5


class LeastDose:
    """A chain's value is 1 + ln(the largest dose / the dose that it needs), times the view's scale; else 0."""

    def __init__(self, view: View, axis: int) -> None:
        space, chains = view.space, view.chains
        self._forecast, self._reaches = RampForecast(view.study, axis), RampForecast(view.study, axis)
        grid = chains.index(np.arange(chains.count)[:, None], np.arange(chains.length))
        usable = space.allowed & (doses(view.study) > 0)
        lowest, most = (doses(view.study)[usable].min(initial=1e100), doses(view.study)[usable].max(initial=1e-100))
        self._doses = np.log(np.clip(doses(view.study), lowest, most))[grid]
        self._worthless = float(np.log(most)) + 1
        # The forecast counts in levels. Here a level is the mean step in ln dose, and the width's part is taken out.
        spans = np.ptp(self._doses, axis=1)
        self._step = max(float(spans.max()), NEAR) / chains.length
        second = np.log(np.maximum(doses(view.study)[grid[:, 1]], lowest))  # the first may be no current at all
        self._origins = np.minimum(second, self._worthless) + _weiss(view, axis, grid[:, 0])
        self._highest, self._done = np.zeros(chains.count, dtype=np.intp), np.zeros(chains.count)

    def prospects(self, view: View, chains: Indices, highest: Indices, used: Floats) -> Prospects:
        within, clear, passed, crowded = Conditions.of(view, chains, highest)
        met, is_clear = np.asarray(within.any(axis=1)), clear.any(axis=1)
        goals = np.where(is_clear, clear.argmax(axis=1), np.where(met & passed, within.argmax(axis=1), highest))
        is_shaky = ~is_clear | ((used >= HOLD) & (goals == highest))
        needs = np.where(met, self._doses[chains, goals] + SHAKY * is_shaky, self._worthless)
        following = self._doses[chains, np.minimum(highest + 1, view.chains.length - 1)]
        over = passed | is_clear | (following >= needs.min(initial=self._worthless))
        mean, sd = (each[:, 0] for each in responses(view, chains, highest[:, None]))
        self._highest[chains], self._done[chains] = highest, np.maximum(mean, 0) / self._job(view)
        return Prospects(
            chains,
            values=view.scale * (self._worthless - needs),
            sds=np.full(len(chains), KNOWN_TO * view.scale),
            rises=KNOWN_TO * view.scale * (met & ~over),  # the result needs more margin
            goals=goals,
            responds=mean > RESPONDS * view.scale + sd,
            met=met,
            over=over,
            used=used,
            crowded=crowded,
        )

    def learn(self, view: View, seen: Prospects, k: int, highest: int) -> None:
        """A climb that stopped short counts as the median of what it has left possible."""
        chain = seen.chains.item(k)
        if seen.met[k]:
            needs = self._doses[chain, seen.goals[k]]
        else:
            centre, width = (each[chain] for each in self._expected(seen))
            needs = _quantile((1 + _chance(self._doses[chain, highest], centre, width)) / 2, centre, width)
        self._forecast.add(chain, 0.0, (needs - self._origins[chain]) / self._step)
        if seen.responds[k] or max(seen.used[k], seen.crowded[k]) > UNSEEN:
            self._reaches.add(chain, self._reach(seen).item(k), 0)

    def promise(self, view: View, seen: Prospects, tops: Indices, best: float) -> Promise:
        every, (centre, width) = np.arange(len(tops)), self._expected(seen)
        to_beat = self._worthless - best / view.scale
        ends = view.wanted[view.chains.index(every[:, None], np.arange(view.chains.length))].sum(axis=1) - 1
        last, ruled_out = np.minimum(self._doses[every, ends], to_beat), np.zeros(len(tops))
        ruled_out[seen.chains] = _chance(self._doses[every, self._highest], centre, width)[seen.chains]
        between = np.maximum(_chance(last, centre, width) - ruled_out, 0)
        needs = _quantile(ruled_out + between * QUANTILES[:, None], centre, width)
        chance = between / np.maximum(1 - ruled_out, 1e-9)
        gains = view.scale * chance * np.maximum(to_beat - needs, 0).mean(axis=0)
        reach, reach_sd = self._reaches.values(MOST_REACH)
        known = seen.responds | (seen.used > UNSEEN)
        reach[seen.chains[known]], reach_sd[seen.chains[known]] = self._reach(seen)[known], REACH_SD
        gains *= _chance(reach, 1.0, LOGISTIC_WIDTH * np.hypot(reach_sd, REACH_SD))
        gains[seen.chains[seen.met]] = np.maximum(seen.values[seen.met] + SHAKY * view.scale - best, 0)
        stops = chance * needs.mean(axis=0) + (1 - chance) * last
        levels = np.maximum(stops - self._doses[every, np.maximum(tops, 0)], 0) / self._step + 1
        if not best:  # any result would be a gain, but the first should be one that is hard to beat
            gains *= np.maximum(np.exp(centre.min() - centre) ** 2, 1 / 4)
        return Promise(gains, levels, np.minimum(RESPONSIVE * chance + 1, levels))

    def is_large(self, view: View, value: float) -> bool:
        return False

    def _job(self, view: View) -> float:
        """The response that is asked of the first signal that must respond."""
        needed = next(each for each in view.study.objective.provided if each.sign < 0)
        return max(needed.limit - resting(view.study, needed.signal).mean, RESPONDS * view.scale)

    def _reach(self, seen: Prospects) -> Floats:
        """The share of the job that each chain will do before a side effect stops it, if the two rise in proportion."""
        stopping = np.maximum(np.maximum(seen.used / HOLD, seen.crowded), 1e-9)
        return np.asarray(np.minimum(self._done[seen.chains] / stopping, MOST_REACH))

    def _expected(self, seen: Prospects) -> tuple[Floats, Floats]:
        """The centre and the width of a logistic distribution, for the dose that each chain needs."""
        levels, sds = self._forecast.ends()
        centre, sd = self._origins + self._step * levels, np.hypot(self._step * sds, NEAR_SD)
        near = seen.chains[seen.responds]
        centre[near], sd[near] = self._doses[near, self._highest[near]] + NEAR, NEAR_SD
        return centre, LOGISTIC_WIDTH * sd


def _weiss(view: View, axis: int, feet: Indices) -> Floats:
    """For each chain, ln of its threshold as a share of that at the middle width."""
    space = view.space
    if space.names[axis] != "amplitude" or "pulse_width" not in space.names:
        return np.zeros(len(feet))
    logs = np.log1p(CHRONAXIE_US / np.maximum(space.axis("pulse_width").numbers, 1.0))
    return np.asarray((logs - np.median(logs))[space.positions_on("pulse_width", feet)])


def _chance(dose: Floats, centre: Floats | float, width: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh((dose - centre) / (2 * width)))


def _quantile(chance: Floats, centre: Floats, width: Floats) -> Floats:
    return np.asarray(centre + 2 * width * np.arctanh(np.clip(2 * chance - 1, -1 + 1e-12, 1 - 1e-12)))

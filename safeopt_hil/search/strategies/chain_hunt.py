"""The hunt for one chain's thresholds: climb until each level is passed, then test on either side of it.

The constants here only steer: none of them can make a setting safe. A `rung` is a position on the amplitude axis.
"""

import math
from collections.abc import Callable

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.model.thresholds import NEAR, Fit, Readings, Rest
from safeopt_hil.safety.chains import Chains
from safeopt_hil.search.strategies.ramp_state import BACK_OFF, FRESH_S, HOLD, Gauge, RampState
from safeopt_hil.search.view import View

PRECISE, ROUGH = 0.02, 0.08
"""Half-widths of the 95% interval, in ln amplitude: the aim, and what will do once trials or time are short."""
FEWEST = 6
"""The fewest responses near its level on which a threshold is called precise."""
RESPONSIVE, RESPONSE_SDS = 19, 2.5
"""A chain's trials are short once this many have read so far above rest, in any signal."""
MOST_PAIRS = 12
"""The most pairs of trials that one threshold gets after the climb."""
FLANKS = (0.25, 0.75)
"""The quantiles of a threshold that a pair of trials lies outside."""
DOUBT = 0.05
"""The chance below which a threshold is taken not to lie beyond the amplitudes tried, or not to lie within them."""
PATIENCE, HOLD_TRIALS = 12, 3
"""A climb ends where its next rung would take this many trials, or where HOLD_TRIALS average too near a limit."""


class ChainHunt:
    def __init__(self, view: View, chains: Chains, chain: int) -> None:
        assert chains.axis is not None
        self._chains, self._chain, self._members = chains, chain, chains.members(chains.index(chain, 0))
        self._amplitudes = view.space.axes[chains.axis].numbers
        self._levels, self._signals = view.study.objective.thresholds, view.study.signals
        is_ramp = view.study.certificate == "measured" and view.chains.axis == chains.axis
        self._ramp = RampState(Gauge(view, chains.axis)) if is_ramp else None
        self._trials: list[Observation] = []
        self._lowest, self._highest, self._ceiling = chains.length, -1, chains.length - 1
        self._visited = -1  # the highest rung since the chain was last left alone
        self._waited = 0  # the trials since that rose
        self._plan: list[int] = []
        self._pairs = dict.fromkeys(self._levels, 0)

    def see(self, trial: Observation) -> None:
        rung = self._chains.level(trial.index)
        if self._is_stale(trial.time_s):
            self._visited = -1
        self._trials.append(trial)
        self._waited = 0 if rung > self._visited else self._waited + 1
        self._lowest, self._highest = min(self._lowest, rung), max(self._highest, rung)
        self._visited = max(self._visited, rung)
        if self._plan and (rung == self._plan[0] or rung == self._highest < self._plan[0] and not self._waited):
            self._plan.pop(0)
        if ramp := self._ramp:
            ramp.see(trial, rung)
            if len(ramp.trials) >= HOLD_TRIALS and ramp.used >= HOLD:
                self._ceiling = min(self._ceiling, rung - (ramp.used >= BACK_OFF))

    def readings(self, signal: str) -> Readings:
        level = self._chains.level
        return Readings.of(
            (self._amplitudes.item(level(each.index)), each.readings.get(signal, math.nan), each.time_s)
            for each in self._trials
        )

    def propose(
        self, view: View, rest: Callable[[View, str], Rest], is_short_of_time: Callable[[View], bool]
    ) -> int | None:
        """None once every threshold is known well enough, or is out of reach."""
        open_rungs = view.available[self._members].nonzero()[0]
        if not len(open_rungs):
            return None
        top = int(open_rungs[-1])
        if self._plan and self._plan[0] > min(top, self._visited) and self._is_barred(view, top):
            self._ceiling = min(self._ceiling, top)
        if not self._plan or self._plan[0] > self._ceiling:
            self._plan, self._waited = self._next_plan(view, int(open_rungs[0]), rest, is_short_of_time), 0
            if not self._plan:
                return None
        rung = min(self._plan[0], top)
        if self._ramp and (rung > self._visited or self._is_stale(view.room.now_s)):
            rung = min(rung, self._ramp.next_level(view, self._chain, top))
        nearest = int(open_rungs[max(open_rungs.searchsorted(rung, "right") - 1, 0)])
        if nearest != rung:  # a gap among the certified settings, so the plan must make do
            self._plan[0] = nearest
        return int(self._chains.index(self._chain, nearest))

    def _is_stale(self, now_s: float) -> bool:
        return bool(self._trials) and now_s - self._trials[-1].time_s > FRESH_S

    def _is_barred(self, view: View, top: int) -> bool:
        """Whether the climb can go no higher at a fair pace."""
        chains, ramp = self._chains, self._ramp
        if top + 1 == chains.length or not view.wanted[chains.index(self._chain, top + 1)]:
            return True
        if ramp is None:
            return self._waited > PATIENCE
        patience = PATIENCE * max(min(view.silent_pace(chains.index(self._chain, 0)), PATIENCE) / 2, 1)
        if ramp.level != top or len(ramp.trials) < HOLD_TRIALS:
            return self._waited > 2 * patience
        expected = view.trials_to_next(chains.index(self._chain, top), ramp.means, len(ramp.trials))
        return self._waited > 2 * patience or expected > patience

    def _next_plan(
        self, view: View, bottom: int, rest: Callable[[View, str], Rest], is_short_of_time: Callable[[View], bool]
    ) -> list[int]:
        """The rungs to try next: further out while a threshold may lie there, then a pair around the least known."""
        can_climb = self._highest < self._ceiling
        if can_climb and not all(map(self._has_passed, self._levels)):
            return [self._ceiling]
        fits = {name: Fit(self.readings(name), level, rest(view, name)) for name, level in self._levels.items()}
        lowest, highest = self._amplitudes[[self._lowest, self._highest]].tolist()
        widths = {}
        for signal, fit in fits.items():
            if (found := fit.crossing) is None:
                if fit.estimate.status == "below_range" and self._lowest > bottom:
                    return [bottom]
                if fit.estimate.status != "below_range" and can_climb:
                    return [self._ceiling]
                continue
            below, within = found.chance_below(lowest), found.chance_below(highest)
            if within < 1 - DOUBT and can_climb:
                return [min(self._rung_over(found.quantile(1 - DOUBT / 2)), self._ceiling)]
            if below > DOUBT and self._lowest > bottom and self._amplitudes[self._lowest - 1] > 0:
                return [max(self._rung_over(found.quantile(DOUBT / 2)) - 1, bottom)]
            if within > DOUBT and below < 1 - DOUBT and self._pairs[signal] < MOST_PAIRS:
                width = float(np.ptp(np.log(found.interval))) / 2
                is_thin = np.count_nonzero(fit.local.values > NEAR) < FEWEST or within - below < 1 - DOUBT
                widths[signal] = max(width, math.nextafter(PRECISE, 1) * is_thin)
        is_short = self._responsive(view, rest) >= RESPONSIVE or is_short_of_time(view)
        if not widths or widths[signal := max(widths, key=widths.__getitem__)] <= (ROUGH if is_short else PRECISE):
            return []
        self._pairs[signal] += 1
        found = fits[signal].crossing
        assert found is not None
        under, over = self._rung_over(found.quantile(FLANKS[0])) - 1, self._rung_over(found.quantile(FLANKS[1]))
        return np.clip([over, under], bottom, max(self._ceiling, bottom)).tolist()

    def _has_passed(self, signal: str) -> bool:
        """Whether any reading has. Until then there is no need to fit a curve."""
        level = self._levels[signal]
        return any(each.readings.get(signal, -math.inf) >= level for each in self._trials)

    def _rung_over(self, amplitude: float) -> int:
        return int(self._amplitudes.searchsorted(amplitude))

    def _responsive(self, view: View, rest: Callable[[View, str], Rest]) -> int:
        quiet = {signal: rest(view, signal) for signal in self._signals}
        return sum(
            any(each.readings.get(signal, at.mean) - at.mean > RESPONSE_SDS * at.sd for signal, at in quiet.items())
            for each in self._trials
        )

"""The hunt for one chain's thresholds: climb until each level is passed, then test on either side of it.

The constants here only steer: none of them can make a setting safe. A `rung` is a position on the amplitude axis.
"""

import math
from collections.abc import Mapping

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import RestLevel
from safeopt_hil.model.thresholds import NEAR, Fit, Readings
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
DOUBT = 0.03
"""The chance below which a threshold is taken not to lie beyond the amplitudes tried, or not to lie within them."""
PATIENCE, HOLD_TRIALS = 12, 3
"""A climb ends where its next rung would take this many trials, or where HOLD_TRIALS average too near a limit.
The patience is halved when time is short."""


class ChainHunt:
    def __init__(self, view: View, chains: Chains, chain: int) -> None:
        assert chains.axis is not None
        self._chains, self._foot = chains, int(chains.index(chain, 0))
        self._amplitudes = view.space.axes[chains.axis].numbers
        self._levels = view.study.objective.thresholds
        is_ramp = view.study.certificate == "measured" and view.chains.axis == chains.axis
        self._ramp = RampState(Gauge(view, chains.axis)) if is_ramp else None
        self._trials: list[Observation] = []
        self._lowest, self._highest, self._ceiling = chains.length, -1, chains.length - 1
        self._visited = -1  # the highest rung since the chain was last left alone
        self._waited = 0  # the trials since a climb last gained a rung, or a pair began
        self._pair: list[int] = []
        self._pairs = dict.fromkeys(self._levels, 0)
        self._passed: set[str] = set()  # the signals of which some reading has reached the level

    def see(self, trial: Observation) -> None:
        rung = self._chains.level(trial.index)
        if self._is_stale(trial.time_s):
            self._visited = -1
        self._trials.append(trial)
        self._passed.update(name for name, level in self._levels.items() if trial.readings.get(name, -1) >= level)
        self._waited = 0 if rung > self._visited or rung < self._lowest else self._waited + 1
        self._lowest, self._highest = min(self._lowest, rung), max(self._highest, rung)
        self._visited = max(self._visited, rung)
        if self._pair[:1] == [rung]:
            self._pair.pop(0)
        if ramp := self._ramp:
            ramp.see(trial, rung)
            if len(ramp.trials) >= HOLD_TRIALS and ramp.used >= HOLD:
                self._ceiling = min(self._ceiling, rung - (ramp.used >= BACK_OFF))

    def _readings(self, signal: str) -> Readings:
        level = self._chains.level
        return Readings.of(
            (self._amplitudes.item(level(each.index)), each.readings.get(signal, math.nan), each.time_s)
            for each in self._trials
        )

    def propose(self, view: View, rests: Mapping[str, RestLevel], hurried: bool) -> int | None:
        """None once every threshold is known well enough, or is out of reach. `hurried` says that time is short."""
        rungs = view.available[self._chains.members(self._foot)].nonzero()[0]
        while len(rungs) and (wanted := self._wanted(rungs, rests, hurried)) is not None:
            top = int(rungs[-1])
            self._visited = min(self._visited, top)  # a certificate can lapse
            if wanted > top and self._is_barred(view, top, hurried):
                self._ceiling = top
                continue
            rung = min(wanted, top)
            if self._ramp and (rung > self._visited or self._is_stale(view.room.now_s)):
                rung = min(rung, self._ramp.next_level(view, self._chains.number(self._foot), top))
            if self._waited > 2 * self._patience(view, hurried):  # the certified rungs do not lead to it
                if wanted <= rung:
                    return None
                self._ceiling, self._waited = min(self._visited, wanted - 1), 0
                continue
            return self._foot + self._chains.stride * int(rungs[max(int(rungs.searchsorted(rung, "right")) - 1, 0)])
        return None

    def _is_stale(self, now_s: float) -> bool:
        return bool(self._trials) and now_s - self._trials[-1].time_s > FRESH_S

    def _patience(self, view: View, hurried: bool) -> float:
        """A noisy constraint makes every rung slow, even in silence."""
        slowness = min(view.silent_pace(self._foot), PATIENCE) / 2 if self._ramp and self._waited >= HOLD_TRIALS else 1
        return PATIENCE * max(slowness, 1) / (2 if hurried else 1)

    def _is_barred(self, view: View, top: int, hurried: bool) -> bool:
        """Whether the climb can go no higher at a fair pace."""
        index, ramp = self._foot + top * self._chains.stride, self._ramp
        if not view.wanted[index + self._chains.stride]:
            return True
        if ramp is None or ramp.level != top or len(ramp.trials) < HOLD_TRIALS:
            return False
        return view.trials_to_next(index, ramp.means, len(ramp.trials)) > self._patience(view, hurried)

    def _wanted(self, rungs: np.ndarray, rests: Mapping[str, RestLevel], hurried: bool) -> int | None:
        """Further out while a threshold may lie there, and then a pair around the one that is least known."""
        bottom = max(int(rungs[0]), self._rung_over(math.ulp(0)))
        if self._ceiling < bottom:
            return None
        if self._pair and bottom <= self._pair[0] <= self._ceiling:
            return self._pair[0]
        if self._highest < self._ceiling and len(self._passed) < len(self._levels):
            return self._ceiling
        fits = {name: Fit(self._readings(name), level, rests[name]) for name, level in self._levels.items()}
        for fit in fits.values():
            if (rung := self._further(fit, bottom)) is not None:
                return rung
        widths = {name: self._width(fit) for name, fit in fits.items() if self._pairs[name] < MOST_PAIRS}
        aim = ROUGH if hurried or self._responsive(rests) >= RESPONSIVE else PRECISE
        if max(widths.values(), default=0.0) <= aim:
            return None
        signal = max(widths, key=widths.__getitem__)
        found = fits[signal].crossing
        assert found is not None
        under, over = (self._rung_over(found.quantile(each)) for each in FLANKS)
        self._pair, self._waited = [min(max(rung, bottom), self._ceiling) for rung in (over, under - 1)], 0
        self._pairs[signal] += 1
        return self._pair[0]

    def _further(self, fit: Fit, bottom: int) -> int | None:
        """A rung beyond those tried, if the threshold may lie there and the chain goes on."""
        found, is_under = fit.crossing, fit.estimate.status == "below_range"
        if self._highest < self._ceiling and fit.chance_reached < 1 - DOUBT and not is_under:
            upper = self._rung_over(found.interval[1]) if found else self._ceiling
            return min(max(upper, self._highest + 1), self._ceiling)
        if self._lowest > bottom and (is_under or self._chance_under(fit) > DOUBT):
            return max(min(self._rung_over(found.interval[0]), self._lowest) - 1, bottom) if found else bottom
        return None

    def _chance_under(self, fit: Fit) -> float:
        return fit.crossing.chance_below(self._amplitudes.item(self._lowest)) if fit.crossing else 0.0

    def _width(self, fit: Fit) -> float:
        """Half of the interval, in ln amplitude; over PRECISE while it rests on little, and 0 if out of reach."""
        within = fit.chance_reached - self._chance_under(fit)
        if fit.crossing is None or within < DOUBT:
            return 0.0
        is_thin = np.count_nonzero(fit.local.values > NEAR) < FEWEST or within < 1 - 2 * DOUBT
        return max(float(np.ptp(np.log(fit.crossing.interval))) / 2, math.nextafter(PRECISE, 1) * is_thin)

    def _rung_over(self, amplitude: float) -> int:
        return int(self._amplitudes.searchsorted(amplitude))

    def _responsive(self, rests: Mapping[str, RestLevel]) -> int:
        return sum(
            any(each.readings.get(signal, at.mean) - at.mean > RESPONSE_SDS * at.sd for signal, at in rests.items())
            for each in self._trials
        )

"""The end of a run: fresh readings at the setting that it will recommend. docs/method.md, "The result"."""

import math
from collections.abc import Mapping
from itertools import takewhile
from statistics import fmean
from typing import cast

import numpy as np

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.observation import LARGEST_READING, Observation
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.domain.study import Constraint
from safeopt_hil.engine.conditions import ConditionTests
from safeopt_hil.engine.edge import Test, most_rewarding, shortlist
from safeopt_hil.engine.hearing import SensorCheck
from safeopt_hil.engine.response import least_response, responds
from safeopt_hil.safety.e_values import Bet, log_evidence
from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.search.standing import EDGE_TRIALS
from safeopt_hil.search.state import Search

SPARE_TRIALS, MARGIN = 3, 1.3
"""The trials that are kept for the end are MARGIN times those that confirming should take, and these to step down."""
LOOK_FROM, MOST_SHARE = 60, 0.25
"""The end is planned once this few trials are left, and takes at most this share of the run's."""
MOST_TRIALS, MOST_AT_EDGE = 60, 120
"""The most trials that confirming may take; and under `provided`, where more of them buy a better result."""
FEWEST = 2
"""The fewest fresh readings by which a setting is confirmed, or given up for a milder one."""
STALE_S = 180.0
"""Under drift, a chain's readings say too little of a condition's edge once they are this old."""
LATEST = 8
"""The readings at a setting by which its mean is judged."""


class Confirmation:
    """Tests "this setting's mean is past a limit" on nothing but the run's last readings, at the study's `risk`.

    Under `provided`, the same readings must pass `conditions` too.

    Attributes:
        setting: Where the latest confirming trial was; None while the search goes on.
        confirmed: The setting that has passed, if one has.
        trials: How many have gone to confirming.
        sensors: Whether the signals that the result needs to be quiet could have been heard.
    """

    def __init__(self, supervisor: Supervisor, search: Search) -> None:
        self._supervisor, self._search, self._study = supervisor, search, supervisor.study
        self._needed = -math.log(self._study.risk)
        self._at: dict[int, list[Observation]] = {}
        self._previous: dict[str, float] = {}
        self.conditions, self.sensors = ConditionTests(supervisor, search), SensorCheck(supervisor, search)
        self.reset()

    def reset(self) -> None:
        self.conditions.reset()
        self.sensors.reset()
        self.setting: int | None = None
        self.confirmed: int | None = None
        self._fresh = 0
        self._evidence = [0.0 for _ in self._study.constraints]
        self._given_up: list[int] = []
        self.trials = 0

    @property
    def allowance(self) -> int:
        """How many more trials may go to confirming."""
        return (MOST_AT_EDGE if self._study.objective.provided else MOST_TRIALS) - self.trials

    def readings_at(self, index: int) -> list[Observation]:
        """The latest valid trials there."""
        return self._at.get(index, [])

    def see(self, seen: Observation, confirming: bool) -> None:
        """Take in a valid trial, before the models do."""
        self.sensors.see(seen)
        if confirming:
            self._weigh(seen)
        self.conditions.see(seen)
        self._previous.update(seen.readings)
        self._at[seen.index] = [*self.readings_at(seen.index)[1 - 2 * LATEST :], seen]

    def distrust(self, readings: Mapping[str, float]) -> None:
        """A confirming trial was invalid. As for a certificate, it can only take evidence away."""
        if self.setting is not None:
            self._bet(self.setting, readings, trusted=False)

    def is_time(self, trials_left: float, delivered: int) -> bool:
        """Whether the trials that are left are needed for confirming."""
        if self.setting is not None:
            return True
        if trials_left > min(LOOK_FROM, max(MOST_SHARE * (delivered + trials_left), FEWEST + SPARE_TRIALS)):
            return False
        if self._study.objective.provided:
            return trials_left <= EDGE_TRIALS and self.choose(trials_left) is not None
        return (best := self.choose(math.inf)) is not None and trials_left <= MARGIN * self._to_go(best) + SPARE_TRIALS

    def choose(self, trials_left: float) -> int | None:
        """The setting to confirm next: the best one, or a milder one once that cannot be done; perhaps none."""
        search, current = self._search, self.setting
        among = search.view.available
        if self._study.objective.provided:
            return self._choose_at_edge(among, trials_left)
        if current is None:
            best = search.best(among)
            if best is None or not responds(self._supervisor, search, best) or self._best_is_elsewhere(among):
                return None
            return self._highest_mean_above(best)
        hopeless = self._fresh >= FEWEST and self._to_go(current) > trials_left - 1
        if among[current] and (self.confirmed is not None or not hopeless):
            return current
        chains = search.safe_set.chains
        if chains.free_down:  # not another electrode, which may have changed unseen
            below = among[chains.foot(current) : current : chains.stride].nonzero()[0]
            milder = chains.foot(current) + chains.stride * int(below[-1]) if len(below) else None
        else:
            milder = search.best(among & search.safe_set.milder_than([*self._given_up, current]))
        return current if milder is None and among[current] else milder

    def covers(self, index: int) -> bool:
        """Whether this setting has been confirmed; or, with no conditions to meet, one that turns down to it."""
        return index == self.confirmed if self._study.objective.provided else self._turns_down(self.confirmed, index)

    def is_done(self, index: int) -> bool:
        """Whether the run may end on this setting. After trying for a lower dose, it must have come back to it."""
        is_back = index == self.setting or not self._study.objective.least
        return (self.covers(index) and is_back) or self.allowance <= 0

    def _best_is_elsewhere(self, among: Mask) -> bool:
        """Whether it lies at a position that the electrode has left."""
        return self._study.block_trials is not None and self._search.best(among) != self._search.best()

    def _choose_at_edge(self, among: Mask, trials_left: float) -> int | None:
        """Chosen anew for every trial, since each reading moves the odds."""
        search, current, chains = self._search, self.setting, self._search.safe_set.chains
        candidates, worths = shortlist(search, among, least_response(self._supervisor, search))
        if (held := self.confirmed) is not None and among[held]:
            objective = self._study.objective
            if not objective.least or objective.quiet or held not in candidates or trials_left <= SPARE_TRIALS:
                return held
            # Less may do, and failing now loses nothing. The run's very last trials go back to the one that passed.
            near = chains.number(cast(int, candidates)) == chains.number(held)
            return self._most_rewarding(candidates[near], worths[near], trials_left - SPARE_TRIALS, held)
        if not len(candidates) or (current is None and self._best_is_elsewhere(among)):
            return None
        if (fresh := np.isin(chains.number(cast(int, candidates)), self._fresh_chains())).any():
            return self._most_rewarding(candidates[fresh], worths[fresh], trials_left)
        return self._most_rewarding(candidates, worths, trials_left) if current is None else None

    def _most_rewarding(self, candidates: Indices, worths: Floats, trials: float, held: int | None = None) -> int:
        tests = self.conditions.tests(candidates)
        for (constraint, noise), evidence in zip(self._rules(), self._evidence, strict=True):
            missing = self._needed - evidence * (candidates == self.setting)
            tests.append(Test.of(constraint, noise, self._search.beliefs[constraint.signal].gp, candidates, missing))
        position = None if held is None else int(candidates.searchsorted(held))
        return candidates.item(most_rewarding(worths, tests, max(math.floor(trials), 1), position))

    def _fresh_chains(self) -> Indices:
        """Those whose readings drift has not outdated. The search goes back to any other from below."""
        chains = self._search.safe_set.chains
        if not chains.drifts:
            return np.arange(chains.count)
        latest = takewhile(
            lambda trial: trial.time_s >= self._search.trials[-1].time_s - STALE_S, reversed(self._search.trials)
        )
        return np.array([chains.number(trial.index) for trial in latest])

    def _turns_down(self, stronger: int | None, index: int) -> bool:
        chains = self._search.safe_set.chains
        if stronger is None or not chains.free_down:
            return index == stronger
        return chains.foot(index) == chains.foot(stronger) and index <= stronger

    def _highest_mean_above(self, index: int) -> int:
        """The top of a rising curve has the widest bounds, for want of readings above. That is no reason to shun it."""
        search, chains = self._search, self._search.safe_set.chains
        above = np.arange(index, chains.members(index).stop, chains.stride)
        above = np.array([at for at in above.tolist() if at == index or (at in self._at and search.view.available[at])])
        return int(above[search.beliefs[self._study.objective.name].gp.mean[above].argmax()])

    def _weigh(self, seen: Observation) -> None:
        if seen.index != self.setting:
            self._given_up += [] if self.setting is None else [self.setting]
            turned_down = self._turns_down(self.setting, seen.index)  # so the readings there speak for this one too
            self._evidence = [max(each, 0.0) if turned_down else 0.0 for each in self._evidence]
            self.setting, self._fresh = seen.index, 0
        self._bet(seen.index, seen.readings, trusted=True)
        self._fresh += 1
        self.trials += 1
        passed = min(self._evidence) >= self._needed and self.conditions.passed(seen.index)
        if passed and self.trials >= FEWEST and not self.covers(seen.index):
            self.confirmed = seen.index
            self.sensors.begin(seen.number)

    def _bet(self, index: int, readings: Mapping[str, float], *, trusted: bool) -> None:
        self.conditions.bet(index, readings, trusted=trusted)
        for k, (constraint, noise) in enumerate(self._rules()):
            if constraint.excess(forecast := self._mean(constraint, noise, index)) < 0:
                reading = readings.get(constraint.signal, constraint.sign * LARGEST_READING)
                bet = Bet(reading, trusted, forecast, self._previous.get(constraint.signal, 0.0), 1.0)
                self._evidence[k] += float(log_evidence(noise, constraint.sign, bet, constraint.limit))

    def _to_go(self, index: int) -> float:
        """The further trials there that passing is likely to take."""
        trials = 0.0
        for k, (constraint, noise) in enumerate(self._rules()):
            mean = self._mean(constraint, noise, index)
            readings = mean + noise.sd(mean) * np.array([-1.0, 1.0])
            gain = log_evidence(noise, constraint.sign, Bet(readings, True, mean, mean, 1.0), constraint.limit).mean()
            missing = self._needed - (self._evidence[k] if index == self.setting else 0.0)
            trials = max(trials, missing / gain if gain > 0 and constraint.excess(mean) < 0 else math.inf)
        return max(trials, FEWEST - self.trials)

    def _mean(self, constraint: Constraint, noise: Noise, index: int) -> float:
        """Of the latest readings there; with none, of the signal's model."""
        signal = constraint.signal
        readings = [each.readings[signal] for each in self.readings_at(index)[-LATEST:] if signal in each.readings]
        mean = fmean(readings) if readings else self._search.beliefs[signal].gp.mean.item(index)
        return max(mean, noise.rest) if noise.relative else mean

    def _rules(self) -> list[tuple[Constraint, Noise]]:
        return [(monitor.constraint, monitor.noise) for monitor in self._supervisor.observations.monitors]

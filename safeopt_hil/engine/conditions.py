"""The test that a result meets its conditions: docs/objectives.md, "Conditions"."""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.objective import Condition
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Indices
from safeopt_hil.engine.edge import Test
from safeopt_hil.engine.scatter import Scatter
from safeopt_hil.safety.e_values import Bet, log_evidence
from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.search.state import Search
from safeopt_hil.study.priors import prior_for
from safeopt_hil.study.signals import STICKY

RISK = 0.05
"""The most chance that a setting passes a condition which it does not meet."""
NEEDED = -math.log(RISK)
LEAST_MARGIN = 0.3
"""A bet is sized for a mean at least this many noise SDs inside the limit."""
REFUTING_ERRORS = 3.0
"""Readings refute a condition if they average past it by this many standard errors."""


class ConditionTests:
    """For each setting that is being confirmed and each condition, an e-value against "its mean is past the limit".

    Only readings that were taken after the setting was chosen count, so the luck that got it chosen is no evidence.
    """

    def __init__(self, supervisor: Supervisor, search: Search) -> None:
        self._supervisor, self._search = supervisor, search
        self._conditions = supervisor.study.objective.provided
        self._scatters = {each.signal: Scatter(each.signal) for each in self._conditions}
        self._evidence: dict[int, list[float]] = {}
        self._previous: Mapping[str, float] = {}

    def reset(self) -> None:
        self._evidence.clear()

    def bet(self, index: int, readings: Mapping[str, float], *, trusted: bool) -> None:
        """Take in a confirming trial, before the models do."""
        evidence = self._evidence.setdefault(index, [0.0 for _ in self._conditions])
        for k, condition in enumerate(self._conditions):
            if (signal := condition.signal) in readings:
                noise, mean = self._noise(condition), self._search.beliefs[signal].gp.mean.item(index)
                margin = max(-condition.excess(mean), LEAST_MARGIN * noise.sd(condition.limit))
                forecast = condition.limit - condition.sign * margin
                bet = Bet(readings[signal], trusted, forecast, self._previous.get(signal, forecast), 1.0)
                evidence[k] += float(log_evidence(noise, condition.sign, bet, condition.limit))

    def see(self, seen: Observation) -> None:
        self._previous = seen.readings
        for signal, condition in {each.signal: each for each in self._conditions}.items():
            self._scatters[signal].see(seen, self._assumed(condition))

    def passed(self, index: int) -> bool:
        return all(self._evidence_at(index, k) >= NEEDED for k in range(len(self._conditions)))

    def tests(self, candidates: Indices) -> list[Test]:
        made = []
        for k, condition in enumerate(self._conditions):
            missing = np.full(len(candidates), NEEDED)
            for index, evidence in self._evidence.items():
                missing[candidates == index] -= evidence[k]
            gp = self._search.beliefs[condition.signal].gp
            made.append(Test.of(condition, self._noise(condition), gp, candidates, missing))
        return made

    def refuted(self, trials: list[Observation]) -> str | None:
        """Whether the latest of these trials, however many are taken, clearly fail a condition."""
        for condition in self._conditions:
            readings, noise = [each.readings[condition.signal] for each in trials], self._noise(condition)
            for n in range(len(readings), 1, -1):
                mean = fmean(readings[-n:])
                if condition.excess(mean) > REFUTING_ERRORS * noise.sd(max(mean, condition.limit)) / math.sqrt(n):
                    return f"the last {n} readings average {level(mean, condition.unit)}, against '{condition}'"
        return None

    def _evidence_at(self, index: int, k: int) -> float:
        return self._evidence[index][k] if index in self._evidence else 0.0

    def _noise(self, condition: Condition) -> Noise:
        return self._scatters[condition.signal].noise(self._assumed(condition))

    def _assumed(self, condition: Condition) -> Noise:
        """The model's. Where the signal has to fall below its rest, relative noise counts from zero."""
        search, signal = self._search, condition.signal
        noise = prior_for(search.study, signal, search.beliefs.scale(signal)).noise
        rest = noise.rest if condition.limit > noise.rest else 0.0
        relative = noise.relative if condition.limit > rest else 0.0
        return replace(
            noise, rest=rest, relative=relative, sticky=STICKY if signal in self._supervisor.study.rated else 0.0
        )

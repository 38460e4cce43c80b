"""The `measured` certificate over the whole grid at once. `safety/pointwise_certificate.py` checks one setting."""

import math
from collections.abc import Sequence

import numpy as np

from safeopt_hil.domain.space import Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.e_values import log_e_value
from safeopt_hil.safety.gp_certificate import MARGIN
from safeopt_hil.safety.observations import Entry
from safeopt_hil.safety.readings import ReadingsBySetting
from safeopt_hil.safety.slopes import Slopes
from safeopt_hil.safety.snapshot import Snapshot


class MeasuredSet:
    """Each setting holds an e-value for each constraint: its chain's share of `risk`, times the evidence so far.

    A setting passes once its e-value reaches 1. It is certified when it and all below it in its chain have passed.
    """

    def __init__(self, study: Study, chains: Chains, slopes: Sequence[Slopes], snapshot: Snapshot) -> None:
        self._study, self._chains, self._slopes = study, chains, slopes
        self.noises = snapshot.noises
        self.readings = [ReadingsBySetting(*pair) for pair in zip(study.constraints, slopes, strict=True)]
        space = study.space
        opening = np.log([snapshot.opening_shares[name] for name in space.electrodes])
        if "electrode" in space.names:
            opening = space.along(space.names.index("electrode"), opening)
        self.log_e_values = [np.broadcast_to(opening, space.shape).flatten() for _ in study.constraints]
        self.passed = [np.zeros(space.size, dtype=bool) for _ in study.constraints]
        for passed in self.passed:
            passed[study.seeds] = True
        self.members: Mask = self.passed[0].copy()

    def add(self, entry: Entry) -> None:
        index, grown = entry.observation.index, False
        for k, constraint in enumerate(self._study.constraints):
            log_e, passed, forecast = self.log_e_values[k], self.passed[k], entry.forecasts[k]
            reading = entry.observation.readings[constraint.signal]
            self.readings[k].add(index, reading)
            if entry.share:
                chain = self._chains.members(index)
                log_e[chain] = np.logaddexp(log_e[chain], math.log(entry.share))
            near, costs = self._slopes[k].within(index, -constraint.excess(forecast))
            waiting = ~passed[near]
            near, null_means = near[waiting], constraint.limit - constraint.sign * costs[waiting]
            if len(near):
                after = log_e[near] + log_e_value(np, self.noises[k], constraint.sign, reading, null_means, forecast)
                log_e[near] = after
                passed[near[after >= MARGIN]] = True
                grown = grown or bool(after.max() >= MARGIN)
        if grown:
            every = np.logical_and.reduce(self.passed).reshape(-1, self._chains.length, self._chains.stride)
            self.members = np.logical_and.accumulate(every, axis=1).ravel()
            self.members[self._study.seeds] = True

    def forecast(self, k: int, index: int) -> float:
        """Constraint k's next reading at a setting, from the readings nearest to it."""
        return self.readings[k].forecast(index, self.noises[k])

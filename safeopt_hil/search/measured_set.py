"""The `measured` certificate over the whole grid at once. `measured_proof` checks one setting by the same rule."""

import math

import numpy as np

from safeopt_hil.domain.space import Mask
from safeopt_hil.safety.e_values import log_evidence
from safeopt_hil.safety.observations import MARGIN, Entry, Ledger


class MeasuredSet:
    """Each setting holds a wealth for each constraint: its chain's share of `risk`, times the evidence so far.

    A setting passes once its wealth reaches 1. It is certified when it and all below it in its chain have passed.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        study, space = ledger.study, ledger.study.space
        opening = np.array(math.log(ledger.opening_share(None)))
        if "electrode" in space.names:
            shares = np.log([ledger.opening_share(name) for name in space.electrodes])
            opening = space.along(space.names.index("electrode"), shares)
        self.log_wealth = [np.broadcast_to(opening, space.shape).flatten() for _ in study.constraints]
        self.passed = [np.zeros(space.size, dtype=bool) for _ in study.constraints]
        for passed in self.passed:
            passed[study.seeds] = True
        self.members: Mask = self.passed[0].copy()

    def add(self, entry: Entry) -> None:
        ledger, index = self._ledger, entry.trial.index
        grown = False
        for k, constraint in enumerate(ledger.study.constraints):
            wealth, passed, forecast = self.log_wealth[k], self.passed[k], entry.forecasts[k]
            if entry.share:
                chain = ledger.chains.members(index)
                wealth[chain] = np.logaddexp(wealth[chain], math.log(entry.share))
            near, costs = ledger.slopes[k].within(index, -constraint.excess(forecast))
            waiting = ~passed[near]
            near, null = near[waiting], constraint.limit - constraint.sign * costs[waiting]
            if len(near):
                reading = entry.trial.readings[constraint.signal]
                after = wealth[near] + log_evidence(
                    np, ledger.records[k].noise, constraint.sign, reading, null, forecast
                )
                wealth[near] = after
                passed[near[after >= MARGIN]] = True
                grown = grown or bool(after.max() >= MARGIN)
        if grown:
            every = np.logical_and.reduce(self.passed).reshape(-1, ledger.chains.length, ledger.chains.stride)
            self.members = np.logical_and.accumulate(every, axis=1).ravel()
            self.members[ledger.study.seeds] = True

"""The `measured` certificate over the whole grid at once. `safety/pointwise_certificate.py` checks one setting."""

import math
from collections.abc import Sequence

import numpy as np

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.space import Indices, Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.drift import Drift, Epoch
from safeopt_hil.safety.e_values import log_evidence
from safeopt_hil.safety.gp_certificate import MARGIN
from safeopt_hil.safety.observations import Entry
from safeopt_hil.safety.slopes import Slopes


class MeasuredSet:
    """Each setting holds an e-value for each constraint: its chain's share of `risk`, times the epoch's evidence.

    A setting passes once its e-value reaches 1. It is certified when it and all below it in its chain have passed, or
    are carried over from an earlier epoch.

    Attributes:
        levels: (constraints, chains). The highest level that is safe throughout this epoch, or −1.
        ceilings, until_s: The same shape: the highest level that was proved last, and the end of that epoch.
    """

    def __init__(self, study: Study, chains: Chains, slopes: Sequence[Slopes], noises: Sequence[Noise]) -> None:
        self._study, self._chains, self._slopes, self.noises = study, chains, slopes, noises
        self.drift = Drift(study, chains)
        self.epoch = Epoch(-math.inf, 0.0, 0.0, 0.0)
        self._seeds: Mask = np.zeros(study.space.size, dtype=bool)
        self._seeds[study.seeds] = True
        self.members: Mask = self._seeds.copy()
        self.passed = [self._seeds.copy() for _ in study.constraints]
        self.log_e_values = np.full((len(study.constraints), study.space.size), -np.inf)
        self.levels: Indices = np.full((len(study.constraints), chains.count), -1)
        self.ceilings, self.until_s = self.levels.copy(), np.zeros(self.levels.shape)
        self._ladder = np.arange(chains.length)[:, None]
        self.changes = 0
        """How often `members` has changed."""

    def begin(self, epoch: Epoch) -> None:
        self.epoch = epoch
        self.log_e_values.fill(math.log(epoch.opening_share))
        self.levels = np.array(self.drift.carried(self.ceilings, self.until_s, epoch))
        for k, levels in enumerate(self.levels):
            self.passed[k] = self._up_to(levels) | self._seeds
            self._extend_all(k)
        self._settle()

    def add(self, entry: Entry) -> None:
        chains, grown = self._chains, set()
        for k, (constraint, bet) in enumerate(zip(self._study.constraints, entry.bets, strict=True)):
            log_e, passed, room = self.log_e_values[k], self.passed[k], -constraint.excess(bet.forecast)
            if entry.share:
                chain = chains.members(entry.setting)
                log_e[chain] = np.logaddexp(log_e[chain], math.log(entry.share))
            near, costs = self._slopes[k].within(entry.setting, room)
            costs = costs + self.drift.cost(k, near // chains.stride % chains.length, self.epoch.fall)
            waiting = ~passed[near] & (costs < room)
            near, null_means = near[waiting], constraint.limit - constraint.sign * costs[waiting]
            if len(near):
                log_e[near] = after = log_e[near] + log_evidence(self.noises[k], constraint.sign, bet, null_means)
                if bet.trusted and len(new := near[after >= MARGIN]):
                    passed[new] = True
                    grown.add(k)
        for k in grown:
            self._extend_all(k)
        if grown:
            self._settle()

    def _extend_all(self, k: int) -> None:
        """Raise each chain's level for constraint k over the settings next above it that have passed."""
        chains, levels = self._chains, self.levels[k]
        rising = (levels < chains.length - 1).nonzero()[0]
        while len(rising := rising[self.passed[k][chains.index(rising, levels[rising] + 1)]]):
            levels[rising] += 1
            self.ceilings[k, rising], self.until_s[k, rising] = levels[rising], self.epoch.end_s
            rising = rising[levels[rising] < chains.length - 1]

    def _settle(self) -> None:
        self.members = self._up_to(self.levels.min(axis=0)) | self._seeds
        self.changes += 1

    def _up_to(self, levels: Indices) -> Mask:
        return np.asarray(self._ladder <= levels.reshape(-1, 1, self._chains.stride)).ravel()

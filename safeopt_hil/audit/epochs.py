"""How high each chain is certified: "E-values", "Drift" and "Shares of the risk" in docs/guarantee.md."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from safeopt_hil.audit.e_values import log_e_value_with_dependence
from safeopt_hil.audit.rest import RISK_AT_REST
from safeopt_hil.audit.slopes import Chains, axis_costs, fall_cost
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.study import Study

OPENING_SHARE, EARLY_SHARE, LATE_SHARE = 0.1, 0.8, 0.1
EARLY_CHAINS, MAX_EARLY_CHAINS, EARLY_CHAIN_S = 12, 32, 120
OPENING_HORIZON = 8  # H under drift
MAX_RATE_FACTOR = 8
ROUNDING = 1e-9
MAX_CELLS = 20_000  # the most pairs of a setting and a reading that are judged at once


def opening_share(risk: float, chains: Chains, n: int, horizon: int = 1) -> float:
    part = OPENING_SHARE if chains.length > 1 else 1
    return risk * part * horizon / (chains.count * (n + horizon) * (n + horizon + 1))


def trial_share(risk: float, k: int, early: int) -> float:
    return risk * (EARLY_SHARE / early if k <= early else LATE_SHARE * early / (k * (k - 1)))


class Evidence(NamedTuple):
    """One reading, with all that its bet had fixed before the trial."""

    setting: int
    reading: float
    forecast: float
    previous: float
    correlation: float
    trusted: bool
    share: float


@dataclass
class Epoch:
    """`fall` is the F of its margin. `evidence` is kept by the constraint's number and `Chains.family`."""

    start_s: float
    end_s: float
    rate: float
    fall: float
    opening_share: float
    chains_tried: set[int] = field(default_factory=set)
    evidence: dict[tuple[int, int], list[Evidence]] = field(default_factory=lambda: defaultdict(list))


class Epochs:
    """The epochs since the last lapse, and the shares that the whole run has given out. `rate` is ρ."""

    def __init__(self, study: Study, chains: Chains) -> None:
        self.risk, self.chains = study.risk, chains
        if any(each.noise.measured for each in study.constraints):
            self.risk *= 1 - RISK_AT_REST
        drifts = study.certificate == "measured" and chains.axis == "amplitude"
        self.rate = self.declared_rate = -math.log1p(-study.drift) / 3600 if drifts else 0.0
        self.early_chains = min(chains.count, EARLY_CHAINS)
        if self.rate:
            self.risk /= len(study.constraints)
            duration_s = (study.limits and study.limits.duration_s) or math.inf
            self.early_chains = math.ceil(min(self.early_chains / 2 + 1 + duration_s / EARLY_CHAIN_S, MAX_EARLY_CHAINS))
        self.epochs_tried = self.first_trials = 0
        self.lapse()

    def lapse(self) -> None:
        self.since_lapse: list[Epoch] = []
        self.open: Epoch | None = None
        if not self.rate:
            self._add(Epoch(-math.inf, math.inf, 0.0, 0.0, opening_share(self.risk, self.chains, self.epochs_tried)))

    def begin(self, start_s: float, length_s: float) -> None:
        if self.rate:
            share = opening_share(self.risk, self.chains, self.epochs_tried, OPENING_HORIZON)
            self._add(Epoch(start_s, start_s + length_s, self.rate, self.rate * length_s, share))

    def _add(self, epoch: Epoch) -> None:
        self.since_lapse.append(epoch)
        self.open = epoch

    def double_rate(self) -> None:
        if self.rate < MAX_RATE_FACTOR * self.declared_rate:
            self.rate, self.open = 2 * self.rate, None

    def take_share(self, epoch: Epoch, index: int) -> float:
        """The trial share for a trial in this epoch, which is 0 unless it is its chain's first."""
        if (chain := self.chains.lowest(index)) in epoch.chains_tried:
            return 0.0
        self.epochs_tried += not epoch.chains_tried
        epoch.chains_tried.add(chain)
        self.first_trials += 1
        return trial_share(self.risk, self.first_trials, self.early_chains) if self.chains.length > 1 else 0.0


class ChainTest:
    """The e-values of one chain under one constraint, until the next lapse.

    It takes in readings only when asked about a level that it has not reached yet, and takes in each only once.
    The lowest `reached` levels are seeds, have passed or are carried.
    """

    def __init__(self, study: Study, epochs: Epochs, k: int, noise: Noise, index: int) -> None:
        self.space, self.epochs, self.noise = study.space, epochs.since_lapse, noise
        self.constraint = study.constraints[k]
        self.key, self.settings = (k, epochs.chains.family(self.constraint, index)), epochs.chains.settings(index)
        self.is_seed = np.isin(self.settings, study.seeds)
        self.amplitudes = self.space.axis("amplitude").numbers if epochs.rate else np.zeros(len(self.settings))
        self.ceiling: tuple[float, float] | None = None  # A and T
        self._begin(0)

    def reaches(self, level: int) -> bool:
        while self.at < len(self.epochs) - 1:
            self._take_in_readings()
            if self.reached > self.carried:
                self.ceiling = self.amplitudes[self.reached - 1], self.epoch.end_s
            self._begin(self.at + 1)
        if level >= self.reached:
            self._take_in_readings()
        return level < self.reached

    def _begin(self, at: int) -> None:
        self.at, self.epoch, self.taken_in, self.carried = at, self.epochs[at], 0, 0
        if self.ceiling:
            amplitude, until_s = self.ceiling
            sunk = amplitude * math.exp(-self.epoch.rate * max(self.epoch.end_s - until_s, 0))
            self.carried = int(self.amplitudes.searchsorted(sunk * (1 + ROUNDING), "right"))
        self.log_e_values = np.full(len(self.settings), math.log(self.epoch.opening_share))
        self.passed, self.reached = self.is_seed.copy(), self.carried
        self._climb()

    def _climb(self) -> None:
        while self.reached < len(self.passed) and self.passed[self.reached]:
            self.reached += 1

    def _take_in_readings(self) -> None:
        evidence = self.epoch.evidence.get(self.key, [])
        while batch := evidence[self.taken_in : self.taken_in + 1 + MAX_CELLS // len(self.settings)]:
            self.taken_in += len(batch)
            self._multiply(batch)
            self._climb()

    def _multiply(self, batch: list[Evidence]) -> None:
        """After trial t an e-value is its start · e_1 ⋯ e_t, plus share · e_i ⋯ e_t once trial i has brought one."""
        constraint, above = self.constraint, slice(self.reached, None)
        tried, readings, forecasts, previous, correlations, trusted, shares = map(np.array, zip(*batch, strict=True))
        costs = axis_costs(constraint, self.space, tried, self.settings[above, None]).sum(axis=0)
        if self.epoch.fall:
            costs += fall_cost(constraint, self.amplitudes[above, None], self.epoch.fall)
        null_means = constraint.limit - constraint.sign * costs  # (candidates, trials)
        counts = constraint.sign * (null_means - forecasts) > 0
        i, log_e = counts.nonzero()[1], np.zeros(costs.shape)
        log_e[counts] = log_e_value_with_dependence(
            self.noise, constraint.sign, readings[i], null_means[counts], forecasts[i], previous[i], correlations[i]
        )
        log_e = np.where(trusted, log_e, np.minimum(log_e, 0))
        log_e_values = self.log_e_values[above, None] + log_e.cumsum(axis=1)
        for first in np.flatnonzero(shares):
            if tried[first] in self.settings:
                from_share = math.log(shares[first]) + log_e[:, first:].cumsum(axis=1)
                log_e_values[:, first:] = np.logaddexp(log_e_values[:, first:], from_share)
        self.passed[above] |= (trusted & (log_e_values >= -ROUNDING)).any(axis=1)
        self.log_e_values[above] = log_e_values[:, -1]

"""The trusted readings since the last lapse, by setting: "The forecast" in docs/guarantee.md."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from safeopt_hil.audit.slopes import costs_to_and_from, fall_cost
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.space import Floats, Space
from safeopt_hil.domain.study import Constraint

MAX_DISTANCE_SDS, FIRST_FORECAST_SDS = 20, 4
MAX_REPEAT_AGE_S = 60
CACHED_POSITIONS = 256


@dataclass
class Repeats:
    """The readings at one setting that the scatter rule compares, and the last of them."""

    first_s: float
    count: int = 0
    total: float = 0.0
    last_trial: int = 0
    last: float = 0.0


class Earlier(NamedTuple):
    """The settings j that have been tried, as a trial at x finds them. Each array ends in a dimension over j.

    `costs` has the terms of cost(j → x) and of cost(x → j), as (axes, 2, j). `amplitude_credit` is u_j.
    """

    counts: Floats
    means: Floats
    costs: Floats
    ages_s: Floats
    age_costs: Floats
    amplitude_credit: Floats | float

    def forecast(self, constraint: Constraint, noise: Noise) -> float:
        sd = noise.sd(constraint.limit)
        if len(self.counts):
            cap = MAX_DISTANCE_SDS * (sd or 1)
            distances = np.minimum(self.costs.max(axis=1), cap).sum(axis=0) + np.minimum(self.age_costs, cap)
            weights = self.counts * np.exp((distances.min() - distances) / (sd or 1))
            forecast = float(weights @ self.means / weights.sum())
        elif constraint.sign > 0 and constraint.limit > 0:
            forecast = noise.rest
        else:
            forecast = constraint.limit - FIRST_FORECAST_SDS * constraint.sign * sd
        return max(forecast, noise.rest) if noise.relative else forecast


class TriedSettings:
    """For one constraint. It keeps sums, so a trial's work depends on the settings tried and not on the trials."""

    def __init__(self, space: Space, constraint: Constraint) -> None:
        self.space, self.constraint = space, constraint
        self.varied = [k for k, length in enumerate(space.shape) if length > 1]
        self.costs_to_and_from = lru_cache(CACHED_POSITIONS)(partial(costs_to_and_from, constraint, space))
        self.columns: dict[int, int] = {}  # by setting
        self.positions = np.zeros((len(space.axes), 0), dtype=np.intp)
        self.sums = np.zeros((3, 0))  # of ones, of readings and of times
        self.repeats: dict[int, Repeats] = {}  # by setting

    def add(self, trial: int, index: int, reading: float, time_s: float) -> None:
        if index not in self.columns:
            self.columns[index] = len(self.columns)
            self.positions = np.column_stack([self.positions, self.space.positions(index)])
            self.sums = np.column_stack([self.sums, np.zeros(3)])
        self.sums[:, self.columns[index]] += 1, reading, time_s
        repeats = self.repeats[index]
        repeats.count, repeats.total = repeats.count + 1, repeats.total + reading
        repeats.last_trial, repeats.last = trial, reading

    def repeats_at(self, index: int, time_s: float, rate: float) -> Repeats:
        if index not in self.repeats or (rate and time_s - self.repeats[index].first_s > MAX_REPEAT_AGE_S):
            self.repeats[index] = Repeats(time_s)
        return self.repeats[index]

    def seen_from(self, index: int, time_s: float, rate: float) -> Earlier:
        space, constraint, here = self.space, self.constraint, self.space.positions(index)
        counts, totals, times = self.sums
        costs = np.empty((len(self.varied), 2, len(counts)))
        for terms, k in zip(costs, self.varied, strict=True):
            self.costs_to_and_from(k, here[k]).take(self.positions[k], axis=1, out=terms, mode="clip")
        ages_s = time_s - times / counts
        if not rate:
            return Earlier(counts, totals / counts, costs, ages_s, np.zeros(len(counts)), 0.0)
        k = space.names.index("amplitude")
        age_costs = fall_cost(constraint, space.axes[k].numbers[here[k]], rate * ages_s)
        credit = costs[self.varied.index(k), 1] if "amplitude" in constraint.worsens_with else 0.0
        return Earlier(counts, totals / counts, costs, ages_s, age_costs, credit)

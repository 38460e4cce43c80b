"""The rules that look for a failed assumption: "What withdraws a certificate" in docs/guarantee.md."""

import math
from dataclasses import replace

import numpy as np

from safeopt_hil.audit.e_values import log_e_value, tangent_score
from safeopt_hil.audit.slopes import axis_costs
from safeopt_hil.domain.space import Floats, Indices, Space
from safeopt_hil.domain.study import Constraint

CUSUM_ALARM = math.log(1000)
IMPOSSIBLE_FLOORS = 6
SILENCE_MARGIN_SDS, SILENCE_SCORE = 3, -4
SCATTER_LEAST_REPEATS, SCATTER_RATIO, SCATTER_ALLOWANCE, MAX_WIDENING = 10, 2, 30, 10
MEAN_MARGIN_SDS, RISE_SDS = 4, 6


class Monitor:
    """Watches one constraint. `noise` is the declared one until the readings refute it."""

    def __init__(self, space: Space, constraint: Constraint) -> None:
        self.space, self.constraint, self.noise = space, constraint, constraint.noise
        self.cusums: dict[int | None, float] = {}  # by setting, and under None for all settings

    def is_harm_or_impossible(self, reading: float) -> bool:
        constraint, noise = self.constraint, self.noise
        impossible = noise.relative > 0 and reading < -IMPOSSIBLE_FLOORS * noise.floor - abs(constraint.limit) / 2
        return impossible or constraint.sign * (reading - constraint.stop_at) > 0

    def shows_mean_past_limit(self, index: int, reading: float) -> bool:
        """Adds the reading to its two CUSUMs."""
        sign, limit = self.constraint.sign, self.constraint.limit
        sd = self.noise.sd(limit)
        step = float(log_e_value(self.noise, -sign, reading, limit, limit + sign * sd)) if sd else 0.0
        sums = {key: max(self.cusums.get(key, 0.0) + step, 0.0) for key in (index, None)}
        alarm = max(sums.values()) >= CUSUM_ALARM
        self.cusums |= dict.fromkeys(sums, 0.0) if alarm else sums
        return alarm

    def compare(self, index: int, reading: float, settings: Indices, earlier: Floats) -> bool:
        """Revises the noise by a reading and the earlier ones, and returns whether it rose too steeply."""
        constraint, sign, before = self.constraint, self.constraint.sign, self.noise
        tried, which, counts = np.unique(settings, return_inverse=True, return_counts=True)
        means = np.bincount(which, earlier) / counts
        cost_from = axis_costs(constraint, self.space, tried, index).sum(axis=0)
        if sign > 0 and before.relative and before.shape == "lognormal":
            cost_to = axis_costs(constraint, self.space, index, tried).sum(axis=0)
            least_here = (self._least_mean(means, counts) - cost_to).max()
            least_there = self._least_mean(np.array(reading), np.array(1)) - cost_from
            j = (least_there - means).argmax()
            if self._is_near_silence(reading, least_here) or self._is_near_silence(means[j], least_there[j]):
                self.noise = replace(before, shape="any")
        self._check_scatter(counts, means, np.bincount(which, (earlier - means[which]) ** 2).astype(float))
        worst = (sign * means + MEAN_MARGIN_SDS * np.sqrt(before.variance(means) / counts) + cost_from).min()
        scale = max(abs(worst), abs(constraint.limit) / 2)
        return math.isfinite(worst) and bool(sign * reading - worst > RISE_SDS * before.sd(scale))

    def _least_mean(self, means: Floats, counts: Indices) -> Floats:
        """L(a, n)."""
        shrinkage = np.exp(-SILENCE_MARGIN_SDS * self.noise.relative / np.sqrt(counts))
        return (means - SILENCE_MARGIN_SDS * self.noise.floor) * shrinkage

    def _is_near_silence(self, reading: float, mean: float) -> bool:
        reading = max(reading, 0.0)
        return bool(mean > reading and tangent_score(self.noise, reading, mean) < SILENCE_SCORE)

    def _check_scatter(self, counts: Indices, means: Floats, squares: Floats) -> None:
        noise, variances = self.noise, self.noise.variance(means)
        telling = variances > (2 * noise.floor**2 if noise.relative else 0)
        if (repeats := (counts[telling] - 1).sum()) < SCATTER_LEAST_REPEATS:
            return
        ratio = (squares[telling] / variances[telling]).sum() / repeats
        if ratio > SCATTER_RATIO + SCATTER_ALLOWANCE / repeats:
            widening = min(math.sqrt(ratio), MAX_WIDENING)
            floor = noise.floor if noise.relative else noise.floor * widening
            self.noise = replace(noise, floor=floor, relative=noise.relative * widening, shape="any")

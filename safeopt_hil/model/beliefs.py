"""Confidence bounds on every signal of a study."""

import math
from collections.abc import Hashable, Iterable, Mapping
from statistics import median
from typing import Any

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.domain.study import Constraint, ModelSpec, Study
from safeopt_hil.model.defaults import kernel_for
from safeopt_hil.model.gp import GaussianProcess, blocks
from safeopt_hil.model.kernels import GridKernel
from safeopt_hil.study.priors import Prior, declared_scale, modelled, prior_for, resting

SCALE_STEP = 4.0
"""A scale that is not declared is a power of this, so it may be that many times the largest reading."""
LEAST_SCALE_SDS = 50
"""Such a scale is at least this many SDs at rest, so that mere noise is never taken for a large response."""
FIRST_READINGS, MEDIAN_SDS = 10, 0.6745
"""The readings that may stand in for those at rest, and the median size of normal noise."""
BACKLOG = 96
"""The most waiting readings that are prepared for together, as when a long run is replayed."""
EXACT_TRIALS, EXACT_ROWS = 1000, 64
"""In a study of more trials than this, a GP that only steers pools each setting's readings once it has so many rows."""
USUAL_ROWS, WORTH, SURPRISE_SDS = 500, 4e-4, 3.0
"""A pool becomes a row if it is a surprise, or takes WORTH × (rows / USUAL_ROWS)³ of the prior variance off the
variance there. So the rows, and with them the work for a trial, level off."""


class Belief:
    """One signal's GP and its interval [lower, upper] at each setting.

    Where the certificate trusts the GP, the interval is the intersection of all past ones, as in the paper. Where a
    new interval misses the old one altogether, the old one has been refuted and the new one replaces it.
    """

    def __init__(self, study: Study, name: str, kernel: GridKernel, prior: Prior) -> None:
        self.prior = prior
        self.gp = GaussianProcess(kernel, prior.mean, prior.sd)
        self.multiplier = prior.multiplier(0.0)
        self.multipliers: list[float] = []
        """The multiplier of the SD after each reading."""
        self._intersect = study.certificate != "measured"
        self._lower, self._upper = np.empty(kernel.size), np.empty(kernel.size)
        self._stale = True
        self.seen = 0
        """How many of the observations it has been offered."""
        self._exact_rows = EXACT_ROWS if study.trials > EXACT_TRIALS else math.inf
        self._pools: dict[int, tuple[int, float]] = {}
        if self._intersect:
            self._lower[:], self._upper[:] = -np.inf, np.inf
            for constraint in study.constraints:
                if constraint.signal == name:
                    (self._upper if constraint.sign > 0 else self._lower)[study.seeds] = constraint.limit

    @property
    def lower(self) -> Floats:
        self._tighten()
        return self._lower

    @property
    def upper(self) -> Floats:
        self._tighten()
        return self._upper

    def worst(self, constraint: Constraint) -> Floats:
        """The end of the interval that lies towards the limit."""
        return self.upper if constraint.sign > 0 else self.lower

    def best(self, constraint: Constraint) -> Floats:
        return self.lower if constraint.sign > 0 else self.upper

    def noise_variance(self, index: int | Indices) -> Any:
        """Of the next reading there: from the model, since one taken from the reading itself biases the mean low."""
        noise = self.prior.noise
        if not noise.relative:
            return noise.floor**2
        return noise.variance(self.gp.mean[index]) + noise.relative**2 * self.gp.variance[index]

    def add(self, index: int, value: float, cancelled: float = 0.0) -> None:
        """`cancelled` is the square of any response that scatters, although it does not show in the value."""
        gp, noise_variance = self.gp, self.noise_variance(index) + self.prior.noise.relative**2 * cancelled
        if self._intersect:
            self._tighten()
        elif gp.count >= self._exact_rows:
            count, total = self._pools.pop(index, (0, 0.0))
            count, total, variance = count + 1, total + value, gp.variance.item(index)
            value, noise_variance = total / count, noise_variance / count
            expected = (value - gp.mean.item(index)) ** 2 < SURPRISE_SDS**2 * (variance + noise_variance)
            worth = WORTH * (gp.count / USUAL_ROWS) ** 3 * self.prior.sd**2
            if expected and variance**2 / (variance + noise_variance) < worth:
                self._pools[index] = count, total
                return
        gp.add(index, value, noise_variance)
        self.multiplier = self.prior.multiplier(self.gp.log_det)
        self.multipliers.append(self.multiplier)
        self._stale = True

    def _tighten(self) -> None:
        if not self._stale:
            return
        for part in blocks(len(self._lower)):
            mean, lower, upper = self.gp.mean[part], self._lower[part], self._upper[part]
            half = np.sqrt(self.gp.variance[part])
            half *= self.multiplier
            if not self._intersect:
                np.subtract(mean, half, out=lower)
                np.add(mean, half, out=upper)
                continue
            np.maximum(lower, mean - half, out=lower)
            np.minimum(upper, mean + half, out=upper)
            if len(refuted := (lower > upper).nonzero()[0]):
                lower[refuted] = mean[refuted] - half[refuted]
                upper[refuted] = mean[refuted] + half[refuted]
        self._stale = False


class Beliefs:
    """A Belief for each modelled name. Each takes in its readings only when it is looked at."""

    def __init__(self, study: Study, observations: Iterable[Observation] = ()) -> None:
        self.names = modelled(study)
        self.observations = list(observations)
        self._study = study
        self._declared = {name: declared_scale(study, name) for name in self.names}
        self._resting = {name: resting(study, name) for name in self.names}
        self._beliefs: dict[str, tuple[float, Belief]] = {}
        self._largest: dict[str, tuple[int, float]] = {}
        self._kernels: dict[Hashable, GridKernel] = {}

    def value(self, name: str, readings: Mapping[str, float]) -> float:
        """NaN for a rating that was not asked for."""
        return float(self._study.objective.value(readings) if name == self.names[0] else readings.get(name, math.nan))

    def floor(self, name: str) -> float:
        """Its SD at rest. If that was not measured, a climb's first readings show it, if they scatter about zero."""
        study = self._study
        if self._resting[name].sd or study.certificate != "measured" or "amplitude" not in study.space.names:
            return self._resting[name].sd
        first = [self.value(name, each.readings) for each in self.observations[:FIRST_READINGS]]
        if not first or not min(first) < 0 < max(first):
            return 0.0
        return min(median(map(abs, first)) / MEDIAN_SDS, -2 * min(first))  # in case most of them are responses

    def scale(self, name: str) -> float:
        """A large value of the signal. With none declared, the power of SCALE_STEP at or above the largest response."""
        if (declared := self._declared[name]) is not None:
            return declared
        rest = self._resting[name]
        seen, largest = self._largest.get(name, (0, 0.0))
        responses = (abs(self.value(name, each.readings) - rest.mean) for each in self.observations[seen:])
        largest = max([largest, *responses])
        self._largest[name] = len(self.observations), largest
        largest = max(largest, LEAST_SCALE_SDS * self.floor(name))
        return SCALE_STEP ** math.ceil(math.log(min(max(largest, 1e-100), 1e100), SCALE_STEP)) if largest else 1.0

    def __getitem__(self, name: str) -> Belief:
        scale = self.scale(name)
        if name not in self._beliefs or self._beliefs[name][0] != scale:
            self._beliefs.pop(name, None)  # free its arrays before the new ones are made
            prior = prior_for(self._study, name, scale)
            self._beliefs[name] = scale, Belief(self._study, name, self._kernel(name), prior)
        belief = self._beliefs[name][1]
        for start in range(belief.seen, len(self.observations), BACKLOG):
            waiting = self.observations[start : start + BACKLOG]
            if belief.gp.count == start >= 4 * BACKLOG and len(waiting) >= BACKLOG // 8:
                belief.gp.expect(np.unique([each.index for each in waiting]))
            for each in waiting:
                if not math.isnan(value := self.value(name, each.readings)):
                    belief.add(each.index, value, self._cancelled(name, each.readings))
        belief.seen = len(self.observations)
        return belief

    def _cancelled(self, name: str, readings: Mapping[str, float]) -> float:
        """Two large responses of opposite weights make a small sum with a large scatter: Σ (w·x)² − (Σ w·x)²."""
        weights, at_rest = self._study.objective.weights, self._study.at_rest
        if name != self.names[0] or len(weights) == 1:
            return 0.0
        terms = [w * (readings[each] - (at_rest[each].mean if each in at_rest else 0.0)) for each, w in weights.items()]
        return max(sum(term * term for term in terms) - sum(terms) * sum(terms), 0.0)

    def _kernel(self, name: str) -> GridKernel:
        """Signals with the same kernel share its cached rows."""
        key = self._study.models.get(name, ModelSpec()).kernel_key
        if key not in self._kernels:
            self._kernels[key] = kernel_for(self._study, name)
        return self._kernels[key]

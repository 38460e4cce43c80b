"""S_t under `lipschitz` and `gp`: "The certificates that trust a GP" in docs/guarantee.md.

As in the paper, S_t is a recursion over the whole grid. Arrays here have the grid's shape.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from sklearn.gaussian_process.kernels import DotProduct, Matern

from safeopt_hil.audit.slopes import axis_cost
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Constraint, Study
from safeopt_hil.model.defaults import factors_for
from safeopt_hil.study.priors import declared_scale, prior_for

SMOOTHNESS = {"matern12": 0.5, "matern32": 1.5, "matern52": 2.5, "se": math.inf}
LEAST_NOISE = 1e-10  # as a share of the prior variance at that setting
ROUNDING = 1e-7  # as a share of the prior SD
SURPRISE_SDS = 6


class Posterior:
    """The GP of one constraint's signal, which takes in one reading at a time."""

    def __init__(self, study: Study, constraint: Constraint) -> None:
        self.space, self.constraint = study.space, constraint
        self.prior = prior_for(study, constraint.signal, declared_scale(study, constraint.signal) or 1.0)
        self.factors = factors_for(study, constraint.signal)
        self.rows: list[dict[int, Floats]] = [{} for _ in self.space.axes]  # the kernel's factors, by position tried
        self.tried = np.zeros((len(self.space.axes), 0), dtype=np.intp)
        self.inverse_cholesky = np.zeros((0, 0))
        self.log_det = 0.0
        self.mean = np.full(self.space.shape, self.prior.mean)
        diagonals = [self._factor(k, None) for k in range(len(self.space.axes))]
        self.variance = self.prior_variance = self.prior.sd**2 * reduce(np.multiply.outer, diagonals)
        self.lower, self.upper = self._interval()

    def is_surprised(self, index: int, reading: float) -> bool:
        """The rule for a wrong GP."""
        sds = max(SURPRISE_SDS, self.prior.multiplier(self.log_det))
        past = self.constraint.sign * (reading - self.mean.flat[index])
        return self.tried.size > 0 and bool(past > sds * math.sqrt(self.variance.flat[index] + self._noise(index)))

    def add(self, index: int, reading: float) -> None:
        """With w = (−(K + noise)⁻¹ k(X, x), 1), the posterior covariance of x and z is Σ w_i k(x_i, z)."""
        n, positions, noise = self.tried.shape[1], self.space.positions(index), self._noise(index)
        if n == len(self.inverse_cholesky):
            self.inverse_cholesky = np.pad(self.inverse_cholesky, (0, n + 1))
        for k, position in enumerate(positions):
            if position not in self.rows[k]:
                self.rows[k][position] = self._factor(k, position)
        to_tried = np.prod([self.rows[k][position][self.tried[k]] for k, position in enumerate(positions)], axis=0)
        inverse = self.inverse_cholesky[:n, :n]
        weights = np.append(-(inverse @ (self.prior.sd**2 * to_tried)) @ inverse, 1.0)
        self.tried = np.column_stack([self.tried, positions])
        covariance, total = self._kernel_sum(weights), self.variance.flat[index] + noise
        self.inverse_cholesky[n, : n + 1] = weights / math.sqrt(total)
        self.log_det += math.log(total / noise)
        self.mean += covariance * ((reading - self.mean.flat[index]) / total)
        self.variance = np.maximum(self.variance - covariance**2 / total, 0)
        lower, upper = self._interval()
        misses = (lower > self.upper) | (upper < self.lower)
        self.lower = np.where(misses, lower, np.maximum(lower, self.lower))
        self.upper = np.where(misses, upper, np.minimum(upper, self.upper))

    def _interval(self) -> tuple[Floats, Floats]:
        half = self.prior.multiplier(self.log_det) * np.sqrt(self.variance)
        return self.mean - half, self.mean + half

    def _noise(self, index: int) -> float:
        size = math.sqrt(self.mean.flat[index] ** 2 + self.variance.flat[index])
        return float(max(self.prior.noise.variance(size), LEAST_NOISE * self.prior_variance.flat[index]))

    def _factor(self, k: int, position: int | None) -> Floats:
        """The kernel's factor on axis k, from one position to all; with None, from each to itself."""
        if (factor := self.factors.get(self.space.names[k])) is None:
            return np.ones(1)
        kernel = DotProduct() if factor.kind == "linear" else Matern(nu=SMOOTHNESS[factor.kind])
        if factor.points is not None:
            points = factor.points.T
        else:  # options without features: this one at 1 on a line, and all the others together at another point
            other = 0.0 if factor.kind == "linear" else 1 + factor.apart
            points = np.where((position is None) | (np.arange(factor.length) == position), 1.0, other)[:, None]
        return np.asarray(kernel.diag(points) if position is None else kernel(points[[position]], points)[0])

    def _kernel_sum(self, weights: Floats) -> Floats:
        """Σ w_i k(x_i, z) at every z. The kernel is a product, so it can be applied one axis at a time."""
        distinct, which = zip(*(np.unique(each, return_inverse=True) for each in self.tried), strict=True)
        total = np.zeros([len(each) for each in distinct])
        np.add.at(total, which, self.prior.sd**2 * weights)
        for rows, positions in zip(self.rows, distinct, strict=True):
            total = np.tensordot(total, [rows[position] for position in positions], axes=(0, 0))
        return total


class GpSafeSet:
    """`members` is S_t, and `members_under` what each constraint alone would let in.

    A trial gives one reading for each constraint, or None where it has no trusted one.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.posteriors = [Posterior(study, constraint) for constraint in study.constraints]
        self.members = np.zeros(study.space.shape, dtype=bool)
        self.members.flat[study.seeds] = True
        self.members_under = [self.members] * len(self.posteriors)

    def is_surprised(self, index: int, readings: Sequence[float | None]) -> bool:
        pairs = zip(self.posteriors, readings, strict=True)
        return any(reading is not None and posterior.is_surprised(index, reading) for posterior, reading in pairs)

    def add(self, index: int, readings: Sequence[float | None]) -> None:
        """From S_{t−1} to S_t."""
        for k, (posterior, reading) in enumerate(zip(self.posteriors, readings, strict=True)):
            if reading is not None:
                posterior.add(index, reading)
            constraint = posterior.constraint
            bound = posterior.upper if constraint.sign > 0 else posterior.lower
            excess = constraint.excess(bound) - ROUNDING * posterior.prior.sd
            if self.study.certificate == "lipschitz":
                excess = self._spread(constraint, np.where(self.members, excess, np.inf))
            self.members_under[k] = self.study.space.allowed.reshape(excess.shape) & (excess <= 0)
        self.members = reduce(np.logical_and, self.members_under)
        self.members.flat[self.study.seeds] = True

    def _spread(self, constraint: Constraint, excess: Floats) -> Floats:
        """The least excess(x) + cost(x → z) at every z. The cost is a sum, so it is added one axis at a time."""
        space = self.study.space
        for k, axis in enumerate(space.axes):
            ends, layers = np.arange(len(axis)), np.moveaxis(excess, k, 0)  # a view, through which excess changes
            if axis.name in constraint.slopes and axis.ordered:  # costs add up along it: sweep up, then down
                for way in (slice(None), slice(None, None, -1)):
                    cost = space.along(0, axis_cost(constraint, axis, ends[way][0], ends[way]))
                    layers[way] = np.minimum.accumulate(layers[way] - cost) + cost
            elif axis.name in constraint.slopes:
                for start in np.unique(np.nonzero(layers <= 0)[0]):
                    cost = space.along(0, axis_cost(constraint, axis, start, ends))
                    np.minimum(layers, layers[start] + cost, out=layers)
            elif axis.name in constraint.worsens_with:  # down is free, and no certificate goes up
                for position in ends[:0:-1]:
                    layers[position - 1] = np.minimum(layers[position - 1], layers[position])
        return excess

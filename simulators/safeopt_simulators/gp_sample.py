"""A subject drawn from a study's own Gaussian process, as in the SafeOpt paper."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from safeopt_hil.domain.errors import InputError, StudyError
from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.space import Axis, Floats, Mask, Space, Value
from safeopt_hil.domain.study import Slope, Study
from safeopt_hil.model.defaults import kernel_for
from safeopt_hil.study.priors import Prior, declared_scale, modelled, prior_for
from safeopt_simulators.reachable import reachable, safe
from safeopt_simulators.subject import Subject

RESIDUAL_VARIANCE = 1e-12
"""The share of an axis's prior variance that a sample may lack."""
MAX_ROOT_ENTRIES = 10_000_000
"""The most numbers in the Cholesky factor of one axis's kernel matrix."""


class GpSample(Subject):
    """Each signal is an independent draw from its prior, with the study's kernel, mean, SD and noise.

    The draw knows nothing of the study's seeds and slopes, so the seeds may be unsafe. `study` has the true slopes.

    Attributes:
        values: Each signal's true values, as flat arrays in the order of the study's space.
    """

    def __init__(self, study: Study, seed: int = 0) -> None:
        if seed < 0:
            raise InputError(f"A seed is a whole number from 0 up, not {seed}.")
        super().__init__(study, study.signals, seed)
        self._given = study
        rng = np.random.default_rng(seed)
        self._priors: dict[str, Prior] = {}
        self.values: dict[str, Floats] = {}
        for signal in study.signals:
            name, prior = _model_of(study, signal)
            self._priors[signal] = prior
            self.values[signal] = frozen(prior.mean + prior.sd * _draw(study, name, rng))
        self.mapping = [f"GP sample {seed}: each of {', '.join(study.signals)} is a draw from its prior."]

    @cached_property
    def slopes(self) -> dict[str, dict[str, float]]:
        """For each signal and each axis that varies: the most that the signal changes per unit along that axis.

        So |f(x) − f(x′)| ≤ Σ slope · distance over the axes, and no smaller slope on any axis would do.
        """
        space = self._given.space
        return {
            signal: {
                axis.name: _steepest(axis, np.moveaxis(values.reshape(space.shape), k, 0).reshape(len(axis), -1))
                for k, axis in enumerate(space.axes)
                if len(axis) > 1
            }
            for signal, values in self.values.items()
        }

    def study(self, seeds: Iterable[object] | None = None) -> Study:
        """The study with the true slopes in place of its own and of `worsens_with`, for an `Optimizer`.

        Args:
            seeds: Settings, or their numbers, in place of the study's seeds.
        """
        given = self._given
        constraints = tuple(
            replace(
                each,
                slopes={name: Slope(rate) for name, rate in self.slopes[each.signal].items() if math.isfinite(rate)},
                worsens_with=frozenset(),
            )
            for each in given.constraints
        )
        numbers = given.seeds if seeds is None else np.unique([given.space.index(each) for each in seeds])
        if not len(numbers) or not given.space.allowed[numbers].all():
            raise InputError("Give at least one seed, and only seeds within the hard limits.")
        return replace(given, constraints=constraints, seeds=frozen(numbers))

    @property
    def safe(self) -> Mask:
        """The settings that in truth meet every constraint."""
        return safe(self._given, self.values)

    def reachable(self, epsilon: float = 0.0, seeds: Iterable[object] | None = None) -> Mask:
        """R̄_ε(S_0), under the true slopes."""
        return reachable(self.study(seeds), self.values, epsilon)

    def optimum(self, epsilon: float = 0.0, seeds: Iterable[object] | None = None) -> float:
        """f*_ε: the objective's highest value over R̄_ε(S_0)."""
        return float(self._given.objective.value(self.values)[self.reachable(epsilon, seeds)].max())

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        return dict(self.values)

    def _responses(self, setting: Mapping[str, Value] | None, time_s: float) -> dict[str, float]:
        space = self._given.space
        index = None if setting is None else space.index({k: v for k, v in setting.items() if k in space.names})
        readings = {}
        for signal, prior in self._priors.items():
            mean = prior.mean if index is None else self.values[signal].item(index)
            readings[signal] = mean + prior.noise.sd(mean) * self._random.gauss()
        return readings


def _model_of(study: Study, signal: str) -> tuple[str, Prior]:
    """A signal with no model of its own takes the objective's, scaled as if the weighted sum were of such signals."""
    name = signal if signal in modelled(study) else study.objective.name
    prior = prior_for(study, name, declared_scale(study, name) or 1.0)
    if name == signal:
        return name, prior
    weights = study.objective.weights
    norm = math.hypot(*weights.values())
    noise = replace(prior.noise, floor=prior.noise.floor / norm)
    return name, replace(prior, mean=prior.mean * weights[signal] / norm**2, sd=prior.sd / norm, noise=noise)


def _draw(study: Study, name: str, rng: np.random.Generator) -> Floats:
    """K is a Kronecker product over the axes, so each axis's root is applied in turn to an array of normal numbers."""
    roots = [_root(study, name, axis) for axis in study.space.axes if len(axis) > 1]
    values = rng.standard_normal([len(root) for root in roots])
    for root in roots:
        values = np.tensordot(values, root, axes=(0, 0))
    return values.ravel()


def _root(study: Study, name: str, axis: Axis) -> Floats:
    """R, (rank, length), with RᵀR = K, by pivoted Cholesky. A smooth kernel's rank is small, however long the axis."""
    kernel = kernel_for(replace(study, space=Space([axis])), name)
    residual = kernel.diagonal()
    enough = RESIDUAL_VARIANCE * residual.max()
    root = np.empty((min(len(axis), MAX_ROOT_ENTRIES // len(axis)), len(axis)))
    for rank in range(len(root)):
        # Take the first large residual, not the largest: that has ties, and rounding would choose among them.
        pivot = int((residual >= 0.5 * residual.max()).argmax())
        root[rank] = (kernel.row(pivot) - root[:rank, pivot] @ root[:rank]) / math.sqrt(residual[pivot])
        residual = residual - root[rank] ** 2
        if residual.max() <= enough:
            return root[: rank + 1]
    raise StudyError(
        f"The kernel of {name} is too rough to draw over the {len(axis):,} values of {axis.name}. Use at most "
        f"{math.isqrt(MAX_ROOT_ENTRIES):,} values, or the se kernel with a longer lengthscale."
    )


def _steepest(axis: Axis, values: Floats) -> float:
    """`values` is (length of the axis, all other settings)."""
    if axis.ordered:
        return float((np.abs(np.diff(values, axis=0)).max(axis=1) / np.diff(axis.numbers)).max())
    if axis.features is None:
        return float(np.ptp(values, axis=0).max())
    from scipy.spatial.distance import cdist

    steepest, rows = 0.0, max(1, 1_000_000 // len(axis))
    for start in range(0, len(axis), rows):
        apart = cdist(axis.features[start : start + rows], axis.features[start:])
        change = cdist(values[start : start + rows], values[start:], "chebyshev")
        steepest = max(steepest, float(np.divide(change, apart, out=apart, where=apart > 0).max()))
    return steepest

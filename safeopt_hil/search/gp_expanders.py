"""The expander test of the `gp` certificate, in closed form."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.domain.study import Constraint
from safeopt_hil.model.beliefs import Belief
from safeopt_hil.model.gp import LEAST_NOISE, blocks
from safeopt_hil.model.threads import on_one_thread
from safeopt_hil.search.ranking import descending

RUNGS = 32
"""How finely the least covariance that a target needs is looked for."""


class GpExpanders:
    """Would a reading at x, as good as its interval allows, bring a setting z outside S_t within the limit?

    With s the SD of that reading, g its gain on mean(x) in units of s, and v the posterior covariance of x and z
    over s, it takes g·v from the excess of mean(z) over the limit, and v² from variance(z).

    Once the tiles of covariance have taken more effort than `allowance`, any candidate not yet ruled out passes.
    """

    def __init__(self, belief: Belief, constraint: Constraint, outside: Mask, allowance: float) -> None:
        self._belief, self._gp = belief, belief.gp
        self._constraint = constraint
        self._outside = outside
        self._allowance = allowance
        self._furthest = np.inf

    def one(self, index: int, likely: list[int]) -> bool:
        """One candidate against all of D, and first against some likely targets."""
        effect = self._gp.effect(index, self._belief.noise_variance(index))
        gain, change, outside = self._gain(index, effect.pivot), effect.change, self._outside
        return any(self._admitted(z, change[z], gain) for z in likely if outside[z]) or any(
            outside[part].any() and (self._admitted(part, change[part], gain) & outside[part]).any()
            for part in blocks(len(outside))
        )

    def possible(self, candidates: Indices) -> Mask:
        """False for those that would fail even if they were perfectly correlated with the easiest target."""
        reaches = np.concatenate([self._reach(candidates[part]) for part in blocks(len(candidates))])
        self._furthest = reaches.max()
        return np.asarray(reaches >= self._needs.min())

    @on_one_thread
    def many(self, candidates: Indices, only_first: bool = False) -> Mask:
        """Candidates that `possible` has let through, against the targets from the easiest on.

        With `only_first`, those after the first to pass may be left untested.
        """
        reach, sd = self._reach(candidates), self._sd(candidates)
        gain, (targets, needs) = self._gain(candidates, sd), self._targets
        passed, left = np.zeros(len(candidates), dtype=bool), np.arange(len(candidates))
        for batch in descending(-needs, 32, len(needs)):
            left = left[~passed[left] & (reach[left] >= needs[batch[0]])]
            if only_first and passed.any():
                left = left[left < passed.argmax()]
            if not len(left):
                break
            batch = targets[batch[needs[batch] <= reach[left].max()]]
            for rows, columns, covariance, effort in self._gp.covariances(candidates[left], batch):
                at = left[rows]
                passed[at] |= self._admitted(batch[columns], covariance / sd[at, None], gain[at, None]).any(axis=1)
                self._allowance -= effort
                if self._allowance < 0:
                    passed[left] = True
                    return passed
        return passed

    @on_one_thread
    def against_few(self, candidates: Indices, targets: Indices) -> Mask:
        """The same test a target at a time, for late in a search, when few settings are left outside S_t.

        A candidate needs some least covariance with the target, and most targets have that with none.
        """
        gp, passed = self._gp, np.zeros(len(candidates), dtype=bool)
        boldest, quietest, widest = 0.0, math.inf, gp.variance.max()
        for part in blocks(len(candidates)):
            sd = self._sd(candidates[part])
            boldest = max(boldest, float(np.abs(self._gain(candidates[part], sd) / sd).max()))
            quietest = min(quietest, float(sd.min()))
        for target in targets.tolist():
            most = min(math.sqrt(gp.variance[target] * widest), gp.largest_covariance(target))
            if self._could_admit(target, most, boldest, quietest):
                covariance = gp.covariance_with(target)
                ladder = np.linspace(0, gp.largest_covariance(target), RUNGS)
                if (enough := self._could_admit(target, ladder, boldest, quietest)).any():
                    near = (np.abs(covariance) >= ladder[max(enough.argmax() - 1, 0)])[candidates].nonzero()[0]
                    sd = self._sd(at := candidates[near])
                    passed[near] |= self._admitted(target, covariance[at] / sd, self._gain(at, sd))
        return passed

    def _could_admit(self, target: int, covariance: Any, boldest: float, quietest: float) -> Any:
        """Whether a covariance of this size would do, with the largest gain and the smallest SD of any candidate."""
        left = np.maximum(self._gp.variance[target] - np.square(covariance / quietest), 0.0)
        room = covariance * boldest - self._constraint.excess(self._gp.mean[target])
        return room + 1e-12 >= self._belief.multiplier * np.sqrt(left)

    def _admitted(self, targets: Any, change: Any, gain: Any) -> Any:
        room = change * gain - self._constraint.excess(self._gp.mean[targets])
        return room * abs(room) >= self._belief.multiplier**2 * abs(self._gp.variance[targets] - change * change)

    def _sd(self, candidates: Indices) -> Floats:
        noise = np.maximum(self._belief.noise_variance(candidates), LEAST_NOISE * self._belief.prior.sd**2)
        return np.asarray(np.sqrt(self._gp.variance[candidates] + noise))

    def _gain(self, at: Any, sd: Any) -> Any:
        return self._constraint.sign * (self._gp.mean[at] - self._belief.best(self._constraint)[at]) / sd

    def _reach(self, candidates: Indices) -> Floats:
        """The highest need that each could meet. By Cauchy-Schwarz, |v| ≤ r · SD(z), where r = SD(x) / s."""
        sd = self._sd(candidates)
        r = np.sqrt(self._gp.variance[candidates]) / sd
        spared = self._belief.multiplier * np.sqrt(np.abs(1 - r * r))
        return np.asarray(r * np.abs(self._gain(candidates, sd)) - spared + 1e-6)

    @cached_property
    def _needs(self) -> Floats:
        """By how many of its SDs each target's mean is past the limit; infinite inside S_t."""
        needs = np.empty(len(self._outside))
        for part in blocks(len(needs)):
            ratio = self._constraint.excess(self._gp.mean[part]) / np.sqrt(self._gp.variance[part] + 1e-300)
            needs[part] = np.where(self._outside[part], ratio, np.inf)
        return needs

    @cached_property
    def _targets(self) -> tuple[Indices, Floats]:
        """Those within some candidate's reach, and their needs."""
        targets = (self._needs <= self._furthest).nonzero()[0]
        return targets, self._needs[targets]

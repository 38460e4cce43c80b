"""The expander test of the `gp` certificate, in closed form."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from safeopt_hil.model.beliefs import Belief
from safeopt_hil.model.gp import LEAST_NOISE, blocks
from safeopt_hil.model.ranking import descending
from safeopt_hil.model.threads import on_one_thread
from safeopt_hil.space import Floats, Indices, Mask
from safeopt_hil.study.resolved import Constraint

PAIRS = 1 << 16
"""The most pairs of a candidate and a target that are tested at once."""


class Lift:
    """Would a reading at x, as good as its interval allows, bring a setting z outside S_t within the limit?

    With s the SD of that reading, g its gain on mean(x) in units of s, and v the posterior covariance of x and z
    over s, it takes g·v from the excess of mean(z) over the limit, and v² from variance(z).

    Attributes:
        effort: The work done so far, counted in steps that take about a nanosecond each.
        allowance: The effort after which a candidate that has not been ruled out passes.
    """

    def __init__(self, belief: Belief, constraint: Constraint, outside: Mask, allowance: float) -> None:
        self._belief, self._gp = belief, belief.gp
        self._constraint = constraint
        self._outside = outside
        self.effort = 0.0
        self.allowance = allowance

    def one(self, index: int, likely: list[int]) -> bool:
        """One candidate against all of D, and first against some likely targets."""
        effect = self._gp.effect(index, self._belief.noise_variance(index))
        gain, change, outside = self._gain(index, effect.pivot), effect.change, self._outside
        return any(outside[z] and self._lifted(z, change[z], gain) for z in likely) or any(
            outside[part].any() and (self._lifted(part, change[part], gain) & outside[part]).any()
            for part in blocks(len(outside))
        )

    def possible(self, candidates: Indices) -> Mask:
        """False for those that would fail even if they were perfectly correlated with the easiest target."""
        reaches = np.concatenate([self._reach(candidates[part]) for part in blocks(len(candidates))])
        self._furthest = reaches.max()
        return np.asarray(reaches >= self._needs.min())

    @on_one_thread
    def many(self, candidates: Indices) -> Mask:
        """Candidates that `possible` has let through, against the targets from the easiest on."""
        gp, t = self._gp, self._gp.count
        reach, sd = self._reach(candidates), self._sd(candidates)
        gain = self._gain(candidates, sd)
        passed, left = np.zeros(len(candidates), dtype=bool), np.arange(len(candidates))
        ahead = np.count_nonzero(self._targets[1] <= reach.max())
        for targets in self._easiest():
            left = left[~passed[left] & (reach[left] >= self._needs[targets[0]])]
            per_target = 3 * t + len(left) * (t / 16 + 10)
            per_pass = gp.kernel.size * (t / 16 + 5) + t * gp.kernel.row_size / 2 + 50_000
            if not len(left) or self.effort > self.allowance:
                passed[left] = True
                break
            if len(targets) > 256 and len(left) * per_pass < ahead * per_target:
                for k in left.tolist():
                    passed[k] = self.effort > self.allowance or self.one(candidates.item(k), [])
                    self.effort += 0 if self.effort > self.allowance else per_pass
                break
            for part in blocks(len(targets), max(PAIRS // len(left), 64)):
                change = gp.covariance(candidates[left], targets[part]) / sd[left, None]
                passed[left] |= self._lifted(targets[part], change, gain[left, None]).any(axis=1)
            self.effort += len(targets) * per_target + min(len(left), len(targets)) * t * t / 8 + 3 * t * len(left)
            ahead -= len(targets)
        return passed

    def _lifted(self, targets: Any, change: Any, gain: Any) -> Any:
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

    def _easiest(self) -> Iterator[Indices]:
        targets, needs = self._targets
        return (targets[batch] for batch in descending(-needs, 32, 2048))

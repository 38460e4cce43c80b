"""G_t: the members of S_t that would certify a new setting, if they were as good as their bounds allow."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.model.gp import blocks
from safeopt_hil.search.gp_expanders import GpExpanders
from safeopt_hil.search.ranking import descending
from safeopt_hil.search.safe_set import SafeSet

ALWAYS_EXACT = 50_000
"""On grids larger than this, the search for the first expander under `gp` is cut short after EFFORT."""
EFFORT = 2e7
BATCH = 1 << 14
FEW_TARGETS = 128
"""With no more settings than this outside S_t, it is quicker to start from each of them."""
_Test = Callable[[Indices], Mask]


class Expanders:
    """Under `gp` a member must bring a setting outside S_t within the limit of every constraint.

    That is the `safeopt` package's rule. Under the other certificates its slopes must reach, for some constraint, a
    setting that this constraint has yet to admit.
    """

    def __init__(self, safe_set: SafeSet, beliefs: Beliefs, certified: Mask) -> None:
        self._safe_set, self._beliefs, self._study = safe_set, beliefs, safe_set.study
        self._outside = self._study.space.allowed & ~certified
        self._known: dict[int, bool] = {}

    def among(self, candidates: Indices) -> Indices:
        """All the expanders among these members."""
        if not len(candidates) or not self._outside.any():
            return candidates[:0]
        possible, test = self._tests(candidates, only_first=False)
        left = candidates[possible]
        return np.concatenate([left[:0], *(left[part][test(left[part])] for part in blocks(len(left), BATCH))])

    def first(self, candidates: Indices, priorities: Floats) -> int | None:
        """The expander with the highest priority. If the search is cut short, the first not yet ruled out."""
        if not len(candidates) or not self._outside.any():
            return None
        if self.holds(top := candidates.item(priorities.argmax())):
            return top
        if self._study.certificate == "gp" and np.count_nonzero(self._outside) <= FEW_TARGETS:
            passed, targets = np.ones(len(candidates), dtype=bool), self._outside.nonzero()[0]
            for each in self._gp_tests(math.inf):
                if passed.any():
                    passed[passed] = each.against_few(candidates[passed], targets)
            return candidates.item(np.where(passed, priorities, -np.inf).argmax()) if passed.any() else None
        possible, test = self._tests(candidates, only_first=True)
        left = candidates[possible]
        for batch in descending(priorities[possible], 16, BATCH):
            if len(found := left[batch][test(left[batch])]):
                return int(found[0])
        return None

    def holds(self, index: int) -> bool:
        """The test for one member. The first to be tried usually passes, and then nothing else need be prepared."""
        if index not in self._known:
            self._known[index] = self._expands(index)
        return self._known[index]

    def _expands(self, index: int) -> bool:
        space = self._study.space
        if self._study.certificate == "gp":
            beside = [z for stride in space.strides for z in (index - stride, index + stride) if 0 <= z < space.size]
            return all(test.one(index, beside) for test in self._gp_tests(math.inf))
        return any(
            self._waiting(k)[slopes.within(index, math.nextafter(self._room(k, index), math.inf))[0]].any()
            for k, slopes in enumerate(self._safe_set.slopes)
        )

    def _tests(self, candidates: Indices, only_first: bool) -> tuple[Mask, _Test]:
        """Which candidates a cheap bound lets through, and the full test for a batch of those."""
        return self._by_gp(candidates, only_first) if self._study.certificate == "gp" else self._by_slopes(candidates)

    def _gp_tests(self, effort: float) -> list[GpExpanders]:
        constraints = self._study.constraints
        return [GpExpanders(self._beliefs[c.signal], c, self._outside, effort / len(constraints)) for c in constraints]

    def _by_gp(self, candidates: Indices, only_first: bool) -> tuple[Mask, _Test]:
        gp_tests = self._gp_tests(EFFORT if only_first and self._study.space.size > ALWAYS_EXACT else math.inf)

        def narrowed(indices: Indices, tests: list[_Test]) -> Mask:
            passed = np.ones(len(indices), dtype=bool)
            for test in tests:
                if passed.any():
                    passed[passed] = test(indices[passed])
            return passed

        possible = narrowed(candidates, [each.possible for each in gp_tests])
        last = partial(gp_tests[-1].many, only_first=only_first)
        return possible, lambda batch: narrowed(batch, [*(each.many for each in gp_tests[:-1]), last])

    def _by_slopes(self, candidates: Indices) -> tuple[Mask, _Test]:
        nearest = self._safe_set.nearest
        possible = np.zeros(len(candidates), dtype=bool)
        for k, each in enumerate(nearest):
            possible |= each.at_least(self._waiting(k)).take(candidates) <= self._room(k, candidates)
        return possible, lambda batch: np.logical_or.reduce(
            [each.exactly(batch) <= self._room(k, batch) for k, each in enumerate(nearest)]
        )

    def _waiting(self, k: int) -> Mask:
        """The settings outside S_t that constraint k has yet to admit."""
        return self._outside & ~self._safe_set.passed(k)

    def _room(self, k: int, at: int | Indices) -> Any:
        """How far inside constraint k's limit some members could be."""
        constraint = self._study.constraints[k]
        return -constraint.excess(self._beliefs[constraint.signal].best(constraint).take(at))

"""What the chains that have been climbed say of those that have not."""

import math
from dataclasses import replace

import numpy as np

from safeopt_hil.domain.space import Floats, Space
from safeopt_hil.domain.study import Study
from safeopt_hil.model.defaults import excitation, factors_for
from safeopt_hil.model.gp import GaussianProcess
from safeopt_hil.model.kernels import GridKernel

# Before any climb: a chain's best value as a share of the objective's scale, the SD of that share's square root, and
# the level at which a climb ends and its SD, as shares of the chain's length.
VALUE, ROOT_SD, END, END_SD = 0.6, 0.32, 0.6, 0.3
PRIOR_CLIMBS = 4
"""That value counts as this many climbs in the subject's average."""
NUGGET, ARRAY_NUGGET = 0.02, 0.2
"""The share of the variance between chains that one climb leaves unexplained; more, between configurations."""
MOST_CLIMBS = 500
"""Later ones are left out, so that the work per trial stays flat."""


class RampForecast:
    """Kriging over the chains of two things: the best value that a chain gave, and the level at which its climb ended.

    Each reverts to this subject's own average where no chain nearby is known. Values are taken as square roots,
    because the neighbours of a feeble chain differ less than those of a strong one.
    """

    def __init__(self, study: Study, axis: int) -> None:
        factors = factors_for(study, study.objective.name)
        del factors[study.space.names[axis]]
        for name, factor in factors.items():
            # Width and frequency mostly move both thresholds together, which leaves a chain's best value as it was.
            if study.space.axis(name).ordered and factor.points is not None:
                factors[name] = replace(factor, points=factor.points / 2)
        kernel = GridKernel(list(factors.values()), MOST_CLIMBS)
        self._unit, self._roots, self._ends = (GaussianProcess(kernel, 0.0, 1.0) for _ in range(3))
        self._length = study.space.shape[axis]
        self._nugget = ARRAY_NUGGET if study.space.array else NUGGET
        self._head_starts = _head_starts(study.space, axis)
        self._root_sum = self._end_sum = 0.0
        self._count = 0

    def add(self, chain: int, value: float, end: float) -> None:
        if self._count == MOST_CLIMBS:
            return
        root = math.copysign(math.sqrt(abs(value)), value)
        end += self._head_starts[chain]
        self._count += 1
        self._root_sum += root
        self._end_sum += end
        for gp, seen in ((self._unit, 1.0), (self._roots, root), (self._ends, end)):
            gp.add(chain, seen, self._nugget)

    def values(self, scale: float) -> tuple[Floats, Floats]:
        """Each chain's best value, and the SD of that."""
        usual = (PRIOR_CLIMBS * math.sqrt(VALUE * scale) + self._root_sum) / (PRIOR_CLIMBS + self._count)
        root = self._roots.mean + (1 - self._unit.mean) * usual
        variance = ROOT_SD**2 * scale * self._unit.variance
        return root * np.abs(root), np.sqrt(variance * (4 * root**2 + 2 * variance))

    def ends(self) -> tuple[Floats, Floats]:
        """The level at which each chain's climb will end, and the SD of that."""
        usual = (END * self._length + self._end_sum) / (1 + self._count)
        ends = self._ends.mean + (1 - self._unit.mean) * usual - self._head_starts
        return ends, END_SD * self._length * np.sqrt(self._unit.variance)


def _head_starts(space: Space, axis: int) -> Floats:
    """For each chain, the levels that its field saves against the median one's: a close pair needs more current."""
    levels, numbers = np.zeros(1), space.axes[axis].numbers
    if space.array and space.names[axis] == "amplitude" and numbers[0] > 0:
        strengths = np.log(excitation(space.array).max(axis=1))
        levels = (strengths - np.median(strengths)) / np.diff(np.log(numbers)).mean()
        levels = space.along(space.names.index("electrode"), levels)
    return np.broadcast_to(levels, [1 if k == axis else length for k, length in enumerate(space.shape)]).ravel()

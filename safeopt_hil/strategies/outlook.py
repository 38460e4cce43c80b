"""What the chains that have been climbed say of those that have not."""

import numpy as np

from safeopt_hil.model.defaults import kernel_for
from safeopt_hil.model.gp import GaussianProcess
from safeopt_hil.space import Floats
from safeopt_hil.study.resolved import Study
import os

P = dict(
    mean=0.6,
    sd=0.3,
    k=2,
    noise=0.15,
    endm=0.6,
    ends=0.3,
    confirm=0.05,
    rise=0.2,
    extra=2.0,
    bonus=1.0,
    mid=0.3,
    look=3,
    slope=0.002,
    ucb=1.0,
    more=1.5,
    res=0.5,
    pol=3,
    pow=6,
    stick=1.5,
)
P.update(eval("dict(" + os.environ.get("P", "") + ")"))


class Outlook:
    """Kriging over the chains, with the objective's kernel, of two things: the best value that a chain gave, and the
    level at which its climb ended. Each reverts to this subject's own average where no chain nearby is known.
    """

    def __init__(self, study: Study, axis: int) -> None:
        kernel = kernel_for(study, study.objective.name, without=study.space.names[axis])
        self._unit, self._values, self._ends = (GaussianProcess(kernel, 0.0, 1.0) for _ in range(3))
        self._length = study.space.shape[axis]
        self._sums = np.zeros(2)
        self.climbed: set[int] = set()

    def add(self, chain: int, value: float, end: int) -> None:
        self.climbed.add(chain)
        self._sums += value, end
        for gp, seen in ((self._unit, 1.0), (self._values, value), (self._ends, end)):
            gp.add(chain, seen, P["noise"])

    def values(self, scale: float) -> tuple[Floats, Floats]:
        """Each chain's best value, and the SD of that."""
        usual = (P["k"] * P["mean"] * scale + self._sums[0]) / (P["k"] + len(self.climbed))
        return self._values.mean + (1 - self._unit.mean) * usual, P["sd"] * scale * np.sqrt(self._unit.variance)

    def ends(self) -> tuple[Floats, Floats]:
        """The level at which each chain's climb will end, and the SD of that."""
        usual = (P["endm"] * self._length + self._sums[1]) / (1 + len(self.climbed))
        return self._ends.mean + (1 - self._unit.mean) * usual, P["ends"] * self._length * np.sqrt(self._unit.variance)

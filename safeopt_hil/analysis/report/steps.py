"""How a search stood along the way. A run notes this as it goes, so that its report need not replay the journal."""

from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.domain import records as r
from safeopt_hil.engine.engine import Engine
from safeopt_hil.engine.verdict import verdict
from safeopt_hil.runs.observer import Observer

SPACING = 24
"""Each look costs a pass over every setting, so the next comes once the run has grown by one part in this many."""


class Estimate(NamedTuple):
    """The objective at one setting, by its GP."""

    setting: int
    mean: float
    lower: float
    upper: float

    @classmethod
    def at(cls, state: Engine, index: int) -> "Estimate":
        belief = state.search.beliefs[state.study.objective.name]
        return cls(index, float(belief.gp.mean[index]), float(belief.lower[index]), float(belief.upper[index]))


class Step(NamedTuple):
    """The search after so many trials. `best` is what it would then have recommended."""

    trial: int
    certified: int
    best: Estimate | None

    @classmethod
    def of(cls, state: Engine) -> "Step":
        best = None if state.study.objective.thresholds else verdict(state).best
        certified = int(np.count_nonzero(state.search.safe_set.certified))
        return cls(len(state.rows), certified, None if best is None else Estimate.at(state, best))


class Steps(list[Step]):
    """Give it every record: from a replay, and then from the run itself."""

    def replayed(self, state: Engine) -> None:
        self.recorded(state, state.last)

    def recorded(self, state: Engine, record: r.Record) -> None:
        last = self[-1].trial if self else 0
        if isinstance(record, r.Header) or (isinstance(record, r.Result) and record.trial >= last + last // SPACING):
            self.append(Step.of(state))


class Noting:
    """Stands in for an observer, and notes the steps as well."""

    def __init__(self, observer: Observer, steps: Steps) -> None:
        self._observer, self._steps = observer, steps

    def __getattr__(self, name: str) -> Any:
        return getattr(self._observer, name)

    def recorded(self, state: Engine, record: r.Record) -> None:
        self._observer.recorded(state, record)
        self._steps.recorded(state, record)

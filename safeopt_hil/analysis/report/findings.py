"""A run folder, read back once, with everything that the page and the plots need of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report.quantities import number
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.engine import Engine, replay
from safeopt_hil.engine.verdict import verdict
from safeopt_hil.runs.backends import subject_of
from safeopt_hil.runs.folder import open_run
from safeopt_hil.runs.outputs import summarise
from safeopt_simulators.reachable import safe

MOST_STEPS = 100
"""Each look at the search costs a pass over D, and a plot shows no finer detail than this."""
Opened = tuple[Study, Sequence[r.Record]]
"""A run's study and its journal's records."""


class Estimate(NamedTuple):
    """The objective at one setting, by its GP."""

    setting: int
    mean: float
    lower: float
    upper: float


class Readings(NamedTuple):
    """A signal's valid readings, with the setting and the time of each."""

    values: Floats
    settings: Indices
    times: Floats


class Step(NamedTuple):
    """The search after so many trials. `best` is what it would then have recommended."""

    trial: int
    certified: int
    best: Estimate | None


@dataclass(frozen=True)
class Truth:
    """A simulated subject's means over D: each signal's, and the objective's under its own name."""

    means: dict[str, Floats]
    safe: Mask


class Findings:
    """Opens no port, and runs no code that the study names.

    Attributes:
        steps: From before the first trial to the end.
        events: The records other than trials and refusals, each with the number of trials before it.
        best: The recommendation; None unless the verdict is `found`.
        valid: The trials whose readings count.
        colour: Of what is certified. Green is kept for a run that found something.
    """

    def __init__(self, folder: Path, opened: Opened | None = None) -> None:
        self.folder = folder
        self.name = folder.resolve().name
        self.study, records = opened or open_run(folder)
        if self.study.limits is None:
            raise InputError(f"A report describes trains, and the study of {folder} has none. Read its trials.csv.")
        self.steps: list[Step] = []
        self.events: list[tuple[int, r.Record]] = []
        self._stride = -(-sum(isinstance(record, r.Intent) for record in records) // MOST_STEPS)
        with threadpool_limits(1):
            self.state = replay(self.study, records, self._look)
            self.steps.append(_step(self.state))
        self.best = self.steps[-1].best
        self.header = self.state.header
        self.view = self.state.search.view
        self.valid = [row for row in self.state.rows if row.status == "valid"]
        try:  # another version may make another subject of the same seed
            same = self.header.software == version("safeopt-hil")
            self.subject = subject_of(self.study, self.header) if same else None
        except (InputError, OSError):  # its recording has been moved
            self.subject = None
        self.summary = summarise(self.state, self.subject)
        self.colour = style.GREEN if self.best else style.GREY

    def _look(self, state: Engine) -> None:
        match record := state.last:
            case r.Header():
                self.steps.append(_step(state))
            case r.Result():
                if record.trial % self._stride == 0:
                    self.steps.append(_step(state))
            case r.Resume() | r.Note() | r.Halt() | r.Cleared() | r.End():
                self.events.append((len(state.rows), record))

    @cached_property
    def truth(self) -> Truth | None:
        if self.subject is None:
            return None
        study, means = self.study, self.subject.truth()
        return Truth({**means, study.objective.name: study.objective.value(means)}, safe(study, means))

    @cached_property
    def tried(self) -> Indices:
        """The setting of each valid trial."""
        return np.array([row.index for row in self.valid], dtype=np.intp)

    @cached_property
    def readings(self) -> dict[str, Readings]:
        """Of each constraint's signal, and of the objective. A rating that was not asked for is left out."""
        readings, times = {}, np.array([row.intent.t for row in self.valid])
        for name in self.view.bounds:
            values = np.array([self.state.search.beliefs.value(name, row.readings) for row in self.valid], dtype=float)
            given = ~np.isnan(values)
            readings[name] = Readings(values[given], self.tried[given], times[given])
        return readings

    def number(self, name: str, value: float) -> str:
        """A value of a signal, to the precision that suits its readings."""
        return number(value, self._largest[name] / 2)

    @cached_property
    def _largest(self) -> dict[str, float]:
        return {name: float(np.abs(self.readings[name].values).max(initial=0.0)) for name in self.view.bounds}

    def estimate(self, index: int) -> Estimate:
        return _estimate(self.state, index)


def _estimate(state: Engine, index: int) -> Estimate:
    belief = state.search.beliefs[state.study.objective.name]
    return Estimate(index, float(belief.gp.mean[index]), float(belief.lower[index]), float(belief.upper[index]))


def _step(state: Engine) -> Step:
    best = verdict(state).best
    certified = int(np.count_nonzero(state.search.safe_set.certified))
    return Step(len(state.rows), certified, None if best is None else _estimate(state, best))

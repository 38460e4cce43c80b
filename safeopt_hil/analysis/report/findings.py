"""A run folder, read back once, with everything that the page and the plots need of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report.quantities import number
from safeopt_hil.analysis.report.steps import Step, Steps
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.engine.engine import Engine, replay
from safeopt_hil.runs.backends import subject_of
from safeopt_hil.runs.folder import open_run
from safeopt_hil.runs.outputs import summarise
from safeopt_simulators.reachable import safe

Ended = tuple[Engine, Sequence[r.Record], Steps]
"""A run's state, its journal's records, and its steps."""


class Readings(NamedTuple):
    """A signal's valid readings, with the setting and the time of each."""

    values: Floats
    settings: Indices
    times: Floats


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

    def __init__(self, folder: Path, ended: Ended | None = None) -> None:
        self.folder = folder
        self.name = folder.resolve().name
        with threadpool_limits(1):
            self.state, records, steps = ended or _read_back(folder)
            self.steps = [*steps, Step.of(self.state)]
        self.study = self.state.study
        self.events = list(_events(records))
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


def _read_back(folder: Path) -> Ended:
    (study, records), steps = open_run(folder), Steps()
    if study.limits is None:
        raise InputError(f"A report describes trains, and the study of {folder} has none. Read its trials.csv.")
    return replay(study, records, steps.replayed), records, steps


def _events(records: Sequence[r.Record]) -> Iterator[tuple[int, r.Record]]:
    trials = 0
    for record in records:
        trials += isinstance(record, r.Intent) - isinstance(record, r.Cancel)
        if isinstance(record, r.Resume | r.Note | r.Halt | r.Cleared | r.End):
            yield trials, record

"""A run folder, read back once, with everything that the page and the plots need of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import quantities
from safeopt_hil.analysis.report.steps import Estimate, Step, Steps
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.engine.engine import Engine, replay
from safeopt_hil.engine.history import Row
from safeopt_hil.engine.thresholds import thresholds_of
from safeopt_hil.runs.backends import subject_of
from safeopt_hil.runs.folder import open_run
from safeopt_hil.runs.outputs import summarise
from safeopt_simulators.reachable import safe

Ended = tuple[Engine, Sequence[r.Record], Steps]
"""A run's state, its journal's records, and its steps."""


class Readings(NamedTuple):
    """A signal's valid readings, with the setting, the time and the trial of each."""

    values: Floats
    settings: Indices
    times: Floats
    trials: Indices


@dataclass(frozen=True)
class Truth:
    """A simulated subject's means over D: each signal's, and the goal's."""

    means: dict[str, Floats]
    safe: Mask


class Findings:
    """Opens no port, and runs no code that the study names.

    The search makes an objective small by making its negative large. Every value here has the user's own sign.

    Attributes:
        goal: The objective's signal; or, for a weighted sum, the name under which that is listed among the signals.
        sign: 1 if more of the goal is better, and −1 if less is.
        names: The goal, and then the study's other signals.
        steps: From before the first trial to the end.
        events: The records other than trials and refusals, each with the number of trials before it.
        best: The recommendation; None unless the verdict is `found`.
        valid: The trials whose readings count.
        troubled: Whether the run stands stopped by a halt or a fault.
        colour: Of what is certified. Green is kept for a run that found something.
    """

    def __init__(self, folder: Path, ended: Ended | None = None) -> None:
        self.folder = folder
        self.name = folder.resolve().name
        with threadpool_limits(1):
            self.state, records, steps = ended or _read_back(folder)
            last = Step.of(self.state)
        self.study, self.header, self.view = self.state.study, self.state.header, self.state.search.view
        weights = self.study.objective.weights
        self.sign = 1 if max(weights.values()) > 0 else -1
        self.goal = next(iter(weights)) if list(weights.values()) == [self.sign] else self.study.objective.name
        self.names = list(dict.fromkeys([self.goal, *self.study.signals]))
        self.steps = [step._replace(best=step.best and self._signed(step.best)) for step in (*steps, last)]
        self.best = self.steps[-1].best
        self.events = list(_events(records))
        self.valid = [row for row in self.state.rows if row.status == "valid"]
        try:  # another version may make another subject of the same seed
            same = self.header.software == version("safeopt-hil")
            self.subject = subject_of(self.study, self.header) if same else None
        except (InputError, OSError):  # its recording has been moved
            self.subject = None
        self.summary = summarise(self.state, self.subject)
        self.thresholds = thresholds_of(self.state)
        self.troubled = bool(self.state.stopped) or self.summary["ended"] == "fault"
        self.colour = style.GREEN if self.summary["verdict"] == "found" else style.GREY

    @cached_property
    def truth(self) -> Truth | None:
        if self.subject is None:
            return None
        study, means = self.study, self.subject.truth()
        return Truth({**means, self.goal: self.sign * study.objective.value(means)}, safe(study, means))

    @cached_property
    def tried(self) -> Indices:
        """The setting of each valid trial."""
        return np.array([row.index for row in self.valid], dtype=np.intp)

    @cached_property
    def readings(self) -> dict[str, Readings]:
        """For each of `names`. A rating that was not asked for is left out."""
        times = np.array([row.intent.t for row in self.valid])
        trials = np.array([row.number for row in self.valid], dtype=np.intp)
        readings = {}
        for name in self.names:
            given = ~np.isnan(values := self.values(name, self.valid))
            readings[name] = Readings(values[given], self.tried[given], times[given], trials[given])
        return readings

    def values(self, name: str, rows: Sequence[Row]) -> Floats:
        """A signal's readings, or the goal's, in these trials; NaN where there is none."""
        objective = self.study.objective
        if name != self.goal or name in objective.weights:
            return np.array([row.readings.get(name, math.nan) for row in rows], dtype=float)
        return np.asarray(self.sign * objective.value({each: self.values(each, rows) for each in objective.weights}))

    def estimate(self, index: int) -> Estimate:
        """Of the goal."""
        return self._signed(Estimate.at(self.state, index))

    def _signed(self, estimate: Estimate) -> Estimate:
        setting, mean, lower, upper = estimate
        return estimate if self.sign > 0 else Estimate(setting, -mean, -upper, -lower)

    def title(self, name: str) -> str:
        """A signal's name, or the goal in words."""
        objective = self.study.objective
        if name != self.goal or name in objective.weights:
            return name
        if objective.selective:
            return f"selectivity of {objective.selective}"
        terms = (
            f"{'−' if self.sign * weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} × '}{signal}"
            for signal, weight in objective.weights.items()
        )
        return " ".join(terms).removeprefix("+ ")

    def unit(self, name: str) -> str:
        return quantities.micro(self.study.unit(name))

    def label(self, name: str) -> str:
        """For an axis or a column, such as "trunk (mV)"."""
        notes = [self.unit(name), "less is better" if name == self.goal and self.sign < 0 else ""]
        return f"{self.title(name)} ({', '.join(filter(None, notes))})" if any(notes) else self.title(name)

    def number(self, name: str, value: float) -> str:
        """A value of a signal, to the precision that suits its readings."""
        return quantities.number(value, self._largest.get(name, 0.0) / 2)

    def amount(self, name: str, value: float) -> str:
        """The same, with its unit."""
        return f"{self.number(name, value)} {self.unit(name)}".rstrip()

    @cached_property
    def _largest(self) -> dict[str, float]:
        return {name: float(np.abs(each.values).max(initial=0.0)) for name, each in self.readings.items()}

    def current(self, current_ua: float) -> str:
        return quantities.format_value(self.study.space.axis("amplitude"), current_ua)

    def setting(self, index: int, without: tuple[str, ...] = (), *, fixed: bool = False) -> str:
        return quantities.format_setting(self.study.space, index, without, fixed=fixed)

    def prose(self, message: str) -> str:
        """One of the program's messages, in the page's units."""
        return quantities.in_display_units(message, self.study.space.axis("amplitude"))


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

"""A run folder, read back once, with everything that the page and the plots need of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import quantities
from safeopt_hil.analysis.report.steps import Estimate, Step, Steps
from safeopt_hil.domain import records as r
from safeopt_hil.domain.doublets import RATIO, SUPPRESSION, doublet_signals
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.merit import doses, meets
from safeopt_hil.domain.orders import is_order
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.engine.engine import Engine, replay
from safeopt_hil.engine.history import Row
from safeopt_hil.engine.thresholds import Threshold, thresholds_of
from safeopt_hil.model.recruitment import Curve
from safeopt_hil.runs.backends import subject_of
from safeopt_hil.runs.folder import open_run
from safeopt_hil.runs.outputs import summarise
from safeopt_hil.study.priors import resting
from safeopt_simulators.reachable import safe

Ended = tuple[Engine, Sequence[r.Record], Steps]
"""A run's state, its journal's records, and its steps."""
DOSE = ""
"""The name under which the charge or the amplitude is listed, where that is to be least. No signal can have it."""


class Readings(NamedTuple):
    """A signal's valid readings, with the setting, the time and the trial of each."""

    values: Floats
    settings: Indices
    times: Floats
    trials: Indices


@dataclass(frozen=True)
class Truth:
    """A simulated subject's means over D, the goal's and the score's too; and where they meet limits and conditions."""

    means: dict[str, Floats]
    safe: Mask
    eligible: Mask


class Findings:
    """Opens no port, and runs no code that the study names.

    The search makes a sum small by making its negative large. Every value here has the user's own sign, and
    selectivity counts from rest.

    Attributes:
        goal: The objective's signal; or, for a weighted sum, the name under which that is listed among the signals.
        score: What settings are ranked by: the goal, or DOSE if the least dose is sought.
        sign: 1 if more of the score is better, and −1 if less is.
        names: The goal, the study's other signals, and the ratio of each doublet.
        steps: From before the first trial to the end.
        events: The records other than trials and refusals, each with the number of trials before it.
        best: The recommendation; None unless the verdict is `found`.
        valid: The valid trials since the subject last moved.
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
        objective = self.study.objective
        plain = list(objective.weights.values()) == [objective.sign]
        self.goal = next(iter(objective.weights)) if plain else objective.name
        self.score, self.sign = (DOSE, -1) if objective.least else (self.goal, objective.sign)
        self._rest = resting(self.study, objective.name).mean if objective.selective else 0.0
        ratios = [muscle + RATIO for muscle in self.study.doublets if muscle + SUPPRESSION not in self.study.signals]
        self.names = list(dict.fromkeys([self.goal, *self.study.signals, *ratios]))
        self.steps = [step._replace(best=step.best and self._scored(step.best)) for step in (*steps, last)]
        self.best = self.steps[-1].best
        self.events = list(_events(records))
        self.valid = [row for row in self.state.present_rows if row.status == "valid"]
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
        within, scores = safe(study, means), {DOSE: self._doses} if self.score == DOSE else {}
        goal = {self.goal: self._shown(study.objective.value(means))}
        return Truth({**means, **goal, **scores}, within, within & meets(study, means))

    @property
    def optimum(self) -> float | None:
        """On the simulator, the best true score within the limits and the conditions."""
        if self.truth is None or not self.truth.eligible.any():
            return None
        return float(self.sign * (self.sign * self.truth.means[self.score][self.truth.eligible]).max())

    @cached_property
    def tried(self) -> Indices:
        """The setting of each valid trial."""
        return np.array([row.index for row in self.valid], dtype=np.intp)

    @cached_property
    def readings(self) -> dict[str, Readings]:
        """For each of `names`. A rating that was not asked for is left out."""
        return {name: self.readings_of(name, self.valid) for name in self.names}

    def readings_of(self, name: str, rows: Sequence[Row]) -> Readings:
        given = ~np.isnan(values := self.values(name, rows))
        settings, trials = np.array([(row.index, row.number) for row in rows], dtype=np.intp).reshape(-1, 2)[given].T
        return Readings(values[given], settings, np.array([row.intent.t for row in rows])[given], trials)

    def values(self, name: str, rows: Sequence[Row]) -> Floats:
        """A signal's readings, or the goal's, in these trials; NaN where there is none."""
        objective = self.study.objective
        if name != self.goal or name in objective.weights:
            return np.array([row.readings.get(name, math.nan) for row in rows], dtype=float)
        return np.asarray(self._shown(objective.value({each: self.values(each, rows) for each in objective.weights})))

    @cached_property
    def electrodes_tried(self) -> set[str]:
        """Reference checks alone do not count: they only repeat a seed."""
        settings = {row.index for row in self.state.rows if row.intent.purpose != "reference"}
        return set(map(self.study.space.electrode_of, settings))

    def curve(self, threshold: Threshold) -> Curve | None:
        """The recruitment curve to draw. A doublet's ratio has none, as it may rise and fall again."""
        is_ratio = threshold.signal.endswith((RATIO, SUPPRESSION))
        return None if is_ratio and threshold.signal in doublet_signals(self.study.doublets) else threshold.curve

    def estimate(self, index: int) -> Estimate:
        """Of the score."""
        return self._scored(Estimate.at(self.state, index))

    def goal_at(self, index: int) -> float:
        return float(self._shown(Estimate.at(self.state, index).mean))

    def _scored(self, estimate: Estimate) -> Estimate:
        setting, mean, *ends = estimate
        if self.score == DOSE:
            return Estimate(setting, *[self._doses.item(setting)] * 3)
        return Estimate(setting, self._shown(mean), *sorted(map(self._shown, ends)))

    def _shown(self, total: Any) -> Any:
        """The search's weighted sum, as the goal."""
        return self.study.objective.sign * (total - self._rest)

    @cached_property
    def _doses(self) -> Floats:
        """Over D, in the page's units."""
        divisor = quantities.display_unit(self.study.space.axis("amplitude"))[0]
        return doses(self.study) / (divisor if self.study.objective.least == "amplitude" else 1)

    def title(self, name: str) -> str:
        """A signal's name, or the goal or the dose in words."""
        objective = self.study.objective
        if name == DOSE:
            return "amplitude" if objective.least == "amplitude" else "charge per train"
        return objective.title if name == self.goal else name

    def unit(self, name: str) -> str:
        objective = self.study.objective
        if name == DOSE:
            return (
                "nC" if objective.least == "charge" else quantities.display_unit(self.study.space.axis("amplitude"))[1]
            )
        return quantities.micro(self.study.unit(objective.selective or name if name == self.goal else name))

    def label(self, name: str) -> str:
        """For an axis or a column, such as "trunk (mV)"."""
        notes = [self.unit(name), "less is better" if name == self.score and self.sign < 0 else ""]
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
        if isinstance(record, r.Resume | r.Note | r.Halt | r.Cleared | r.End) or is_order(record):
            yield trials, record

"""The readings that may certify, and what has been withdrawn. The fast and the plain certifier both read it."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from safeopt_hil.domain.observation import LARGEST_READING, Observation
from safeopt_hil.domain.study import Noise, Study
from safeopt_hil.safety.assumption_monitor import Record
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.slopes import Slopes

MARGIN = 1e-9
"""The arrays over D ask for this much more than the plain check, so that rounding cannot set the two at odds."""


@dataclass(frozen=True)
class Entry:
    """A trial, with what was fixed before its readings came: a forecast for each constraint, and its chain's share."""

    trial: Observation
    positions: tuple[int, ...]
    forecasts: tuple[float, ...]
    share: float


class Ledger:
    """`version` changes whenever entries are dropped or read differently, so that all sums must be redone."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.chains = Chains(study)
        self.slopes = [Slopes(study.space, constraint) for constraint in study.constraints]
        self.records = [Record(study.space, *pair) for pair in zip(study.constraints, self.slopes, strict=True)]
        self.entries: list[Entry] = []
        self.version = 0
        self.halt: str | None = None
        self.notes: list[str] = []
        self.barred: list[int] = []
        self.rechecked_after: int | None = None
        """After a resume: only the trials with a later number than this are fresh."""
        self.placed: str | None = None
        self.watched = True
        """False only for `Optimizer`'s baselines, which are meant to cross limits and go on."""
        self._tried: set[int] = set()
        self._shares_given = 0
        self._last_number = 0
        self._lapses = 0
        self._starts: dict[str | None, int] = {}

    @property
    def failures(self) -> int:
        """How often the readings have contradicted the study."""
        return len(self.barred) + len(self.notes)

    def electrode(self, index: int) -> str | None:
        space = self.study.space
        return str(space.setting(index)["electrode"]) if "electrode" in space.names else None

    def opening_share(self, electrode: str | None) -> float:
        return self.chains.opening_share(1 + max(self._starts.get(None, 0), self._starts.get(electrode, 0)))

    def add(self, trial: Observation, alarm: str | None = None) -> None:
        """Enter a trial, or halt on it. `alarm` is a reason to halt that the caller has already found."""
        index, measured = trial.index, self.study.certificate == "measured"
        self._last_number = max(self._last_number, trial.number)
        forecasts = []
        for record in self.records:
            reading, noise = trial.readings[record.constraint.signal], record.noise
            alarm = record.past_limit(reading) or record.creeping(index, reading) or alarm
            if measured:
                forecasts.append(record.forecast(index))
                alarm = alarm or record.contradiction(index, reading)
                record.add(index, reading)
            if record.noise is not noise:
                self.version += 1
                self.notes.append(
                    f"By trial {trial.number} the readings of {record.constraint.signal} had refuted its noise "
                    f"({_words(noise)}). What rested on it was withdrawn. "
                    f"The run went on with {_words(record.noise)}."
                )
        share = 0.0
        if (foot := self.chains.foot(index)) not in self._tried:
            self._tried.add(foot)
            self._shares_given += 1
            share = self.chains.trial_share(self._shares_given)
        self.entries.append(Entry(trial, self.study.space.positions(index), tuple(forecasts), share))
        if alarm is not None:
            self._bar(trial, alarm)

    def screen(self, trial: Observation) -> None:
        """A trial that certifies nothing can still halt the run, on whichever of its readings are finite."""
        for record in self.records:
            reading = trial.readings.get(record.constraint.signal, math.nan)
            if abs(reading) <= LARGEST_READING and (alarm := record.past_limit(reading)):
                self._bar(trial, alarm)

    def void(self, numbers: Collection[int]) -> None:
        gone = set(numbers)
        self._drop(lambda trial: trial.number in gone)

    def lapse(self, electrode: str | None) -> None:
        if any("electrode" in {*each.slopes, *each.worsens_with} for each in self.study.constraints):
            electrode = None  # its readings have counted towards the other electrodes too
        self._lapses += 1
        self._starts[electrode] = self._lapses
        self._drop(lambda trial: electrode in (None, self.electrode(trial.index)))

    def recheck(self) -> None:
        self.rechecked_after = self._last_number
        self.version += 1

    def fresh(self, entry: Entry) -> bool:
        return self.rechecked_after is None or entry.trial.number > self.rechecked_after

    def _bar(self, trial: Observation, alarm: str) -> None:
        """An assumption has failed there, so nothing that was certified on that electrode stands."""
        if not self.watched:
            return
        where = self.study.space.describe(trial.index)
        self.halt = self.halt or f"At trial {trial.number} ({where}), {alarm}. That setting is barred."
        self.barred.append(trial.index)
        self.lapse(self.electrode(trial.index))

    def _drop(self, gone: Callable[[Observation], bool]) -> None:
        self.entries = [entry for entry in self.entries if not gone(entry.trial)]
        self._tried = {self.chains.foot(entry.trial.index) for entry in self.entries if entry.share}
        self.version += 1
        for record in self.records:
            record.clear()
            for entry in self.entries:
                record.add(entry.trial.index, entry.trial.readings[record.constraint.signal])


def _words(noise: Noise) -> str:
    return f"floor {noise.floor:.2g}, relative {noise.relative:.2g}, shape {noise.shape}"

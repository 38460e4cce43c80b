"""What a journal's records add up to. The live loop, a resume, `verify` and the report all apply them here."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, Protocol

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import CLIPPED, Delivery, Train
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.observation import LARGEST_READING, Observation
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.journal import JournalError
from safeopt_hil.safety.certificate import PlainCertifier
from safeopt_hil.safety.limits import Usage
from safeopt_hil.safety.signal_quality import Screening
from safeopt_hil.safety.witness import Witness
from safeopt_hil.study.reference import reference_index

CLOCK_SLACK_S = 5.0
"""If the wall clock slips this far against the run's own between two records, it cannot time a gap."""


class Learner(Protocol):
    """A certifier, or a search that holds one."""

    def record(self, trial: Observation) -> None: ...
    def void(self, numbers: Collection[int]) -> None: ...
    def lapse(self, electrode: str | None = None) -> None: ...
    def recheck(self) -> None: ...


@dataclass
class Row:
    """A delivered trial. Only a valid one certifies; `why` says what is wrong with any other."""

    intent: r.Intent
    index: int
    train: Train
    result: r.Result | None = None
    readings: dict[str, float] = field(default_factory=dict)
    status: Literal["valid", "invalid", "void", "no result"] = "no result"
    why: str = ""

    @property
    def number(self) -> int:
        return self.intent.trial


class History:
    """Voids, faults and halts are worked out from each raw result, so a crash just after one cannot lose them.

    Attributes:
        budget: The trials that the whole run may deliver.
        rows: Every delivered trial, in order.
        notes: What was invalid, void, lapsed or withdrawn, in words.
        fault: Why the sensors or the delivery cannot be trusted any more.
        end: How the run ended; None while it goes on, or after a crash.
        last: The latest record.
    """

    def __init__(self, study: Study, header: r.Header, certifier: PlainCertifier, learner: Learner) -> None:
        self.study = study
        self.header = header
        self.budget = header.trials
        self.rows: list[Row] = []
        self.refusals: list[r.Refusal] = []
        self.notes: list[str] = []
        self.usage = Usage()
        self.screening = Screening(study)
        self.placed: str | None = None
        self.resumes = 0
        self.fault: str | None = None
        self.end: r.End | None = None
        self.last: r.Record = header
        self._certifier, self._learner = certifier, learner
        self._halt: str | None = None
        self._awaited: Row | None = None
        self._usage_before = self.usage
        self._oldest_s = math.inf
        self._clock_jumped = False

    @property
    def halt(self) -> str | None:
        """Latched until a `cleared` record."""
        return self._certifier.halt or self._halt

    @property
    def lapses_s(self) -> float:
        """When the oldest reading that certifies becomes too old."""
        return self._oldest_s + self.study.valid_for_s

    @property
    def reference_index(self) -> int:
        """The setting that the next reference check delivers."""
        return reference_index(self.study, self.placed or self.screening.in_doubt)

    def witnesses(self, index: int) -> tuple[Witness, ...] | None:
        """Why this setting is certified now, or None if it is not."""
        return self._certifier.witnesses(index)

    def apply(self, record: r.Record) -> None:
        if isinstance(record, r.Header):
            self.header = self.last = record
        self._clock_jumped |= abs((record.wall - self.last.wall) - (record.t - self.last.t)) > CLOCK_SLACK_S
        self.last = record
        match record:
            case r.Intent():
                self._intent(record)
            case r.Result():
                self._result(self._answered(record), record)
            case r.Cancel():
                self._answered(record)
                self.rows.pop()
                self.usage = self._usage_before
            case r.Refusal():
                self.refusals.append(record)
            case r.Placed():
                self._place(record.electrode)
            case r.Lapse():
                self._lapse("The oldest reading has passed valid_for")
            case r.Resume():
                self._resume(record)
            case r.Halt():
                self._halt = record.reason
            case r.Cleared():
                self._halt = None
                self._certifier.clear_halt()
            case r.End():
                self.end = record

    def index_of(self, setting: r.Values) -> int:
        try:
            return self.study.space.index(setting)
        except SettingError as error:
            raise JournalError(f"The journal holds a setting that is not the study's: {error}") from error

    def _intent(self, intent: r.Intent) -> None:
        if intent.trial != len(self.rows) + 1:
            raise JournalError(f"The journal has trial {intent.trial} where trial {len(self.rows) + 1} should be.")
        index = self.index_of(intent.setting)
        try:
            self._awaited = Row(intent, index, train_for(self.study, index))
        except TrainError as error:
            raise JournalError(f"Trial {intent.trial} of the journal is no train: {error}") from error
        self.rows.append(self._awaited)
        self._usage_before, self.usage = self.usage, self.usage.after(self._awaited.train, intent.t)

    def _answered(self, record: r.Result | r.Cancel) -> Row:
        row, self._awaited = self._awaited, None
        if row is None or row.number != record.trial:
            raise JournalError(f"The journal has a {record.type} for trial {record.trial} with no intent before it.")
        return row

    def _result(self, row: Row, result: r.Result) -> None:
        row.result = result
        row.readings = {k: v for k, v in result.readings.items() if v is not None and abs(v) <= LARGEST_READING}
        trial = Observation(row.number, row.index, row.readings)
        delivery = Delivery(result.pulses, result.current_ua)
        verdict = self.screening.judge(trial, row.train, delivery, row.intent.purpose == "reference")
        told = len(self._certifier.notes)
        if verdict is None:
            row.status = "valid"
            self._oldest_s = min(self._oldest_s, row.intent.t)
            self._learner.record(trial)
        else:
            row.status, row.why = "invalid", verdict.invalid
            self.notes.append(f"Trial {row.number} certifies nothing: {verdict.invalid}.")
            self._certifier.screen(Observation(row.number, row.index, self._at_least(row.readings) | row.readings))
            self._void(verdict.void, verdict.invalid)
            self.fault = self.fault or verdict.fault
        self.notes += self._certifier.notes[told:]

    def _at_least(self, readings: dict[str, float]) -> dict[str, float]:
        """A clipped response was at least as large as what is left of it, which may be enough for a halt."""
        floored = {each.signal for each in self.study.constraints if each.sign < 0}
        signals = (signal for signal in self.study.signals if signal not in floored)
        return {signal: readings[signal + CLIPPED] for signal in signals if signal + CLIPPED in readings}

    def _void(self, numbers: Collection[int], why: str) -> None:
        rows = [row for number in numbers if (row := self.rows[number - 1]).status == "valid"]
        if rows:
            for row in rows:
                row.status, row.why = "void", why
            self._learner.void([row.number for row in rows])
            self.notes.append(f"The readings of trials {rows[0].number} to {rows[-1].number} are void: {why}.")

    def _place(self, electrode: str | None) -> None:
        self._certifier.place(electrode)
        if electrode != self.placed:
            self.screening.restart()
            self.placed, self._oldest_s = electrode, math.inf

    def _lapse(self, why: str) -> None:
        self._learner.lapse()
        self._oldest_s = math.inf
        self.notes.append(f"{why}, so the safe set starts again from its seeds.")

    def _resume(self, resume: r.Resume) -> None:
        self.budget = resume.trials
        self.resumes += 1
        self.fault = self.end = self._awaited = None
        self._void(self.screening.restart(), "the run stopped before a reference check could vouch for them")
        if self._clock_jumped and math.isfinite(self._oldest_s):
            self._lapse("The computer's clock has jumped and the readings' age is unknown")
        self._clock_jumped = False
        self._learner.recheck()
        if self.study.block_trials is not None:
            self._place(None)

"""What a run's records add up to, as people read it: its trials, its refusals and its notes."""

import math
from dataclasses import dataclass, field
from typing import Literal

from safeopt_devices.protocols import Train
from safeopt_hil.domain import records as r
from safeopt_hil.domain.observation import usable
from safeopt_hil.domain.orders import is_order
from safeopt_hil.domain.stimulus import Trial
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.supervisor import Finding


@dataclass
class Row:
    """A delivered trial. Only a valid one certifies; `why` says what is wrong with any other."""

    intent: r.Intent
    index: int
    train: Train | None
    result: r.Result | None = None
    readings: dict[str, float] = field(default_factory=dict)
    status: Literal["valid", "invalid", "void", "no result"] = "no result"
    why: str = ""

    @property
    def number(self) -> int:
        return self.intent.trial


class History:
    """It decides nothing.

    Attributes:
        budget: The trials that the whole run may deliver.
        rows: Every delivered trial, in order.
        notes: What was invalid, void, lapsed or withdrawn, in words.
        orders: The records of what the operator ordered. `domain.orders.describe` puts one in words.
        moved_after: How many trials had begun when the subject last moved.
        end: How the run ended; None while it goes on, or after a crash.
        last: The latest record.
        moved_s: When the subject was last said to have moved.
    """

    def __init__(self, study: Study, header: r.Header) -> None:
        self.study = study
        self.header = header
        self.budget = header.trials
        self.rows: list[Row] = []
        self.refusals: list[r.Refusal] = []
        self.notes: list[str] = []
        self.orders: list[r.Record] = []
        self.resumes = self.moved_after = 0
        self.end: r.End | None = None
        self.last: r.Record = header
        self.moved_s = -math.inf

    @property
    def present_rows(self) -> list[Row]:
        """The trials on which a result may rest: those since the subject last moved."""
        return self.rows[self.moved_after :]

    def _enter(self, record: r.Record, owed: Trial | None) -> None:
        """`owed` is the trial that awaits its result once this record is in."""
        self.last = record
        if is_order(record):
            self.orders.append(record)
        match record:
            case r.Intent() if owed:
                self.rows.append(Row(record, owed.index, owed.train))
            case r.Result():
                self.rows[-1].result, self.rows[-1].readings = record, usable(record.readings)
            case r.Cancel():
                self.rows.pop()
                self.moved_after = min(self.moved_after, len(self.rows))
            case r.Refusal():
                self.refusals.append(record)
            case r.Lapse(reason="asked"):
                self.moved_s = record.t
            case r.Lapse(reason="moved"):
                self.moved_s, self.moved_after = record.t, len(self.rows)
            case r.Header():
                self.header = record
            case r.Resume():
                self.budget, self.resumes, self.end = record.trials, self.resumes + 1, None
            case r.End():
                self.end = record

    def _note(self, finding: Finding) -> None:
        status, trials, why = finding
        if status == "withdrawn":
            self.notes.append(why)
            return
        for number in trials:
            self.rows[number - 1].status, self.rows[number - 1].why = status, why
        if status == "invalid":
            self.notes.append(f"Trial {trials[0]} certifies nothing: {why}.")
        elif status == "void":
            self.notes.append(f"The readings of trials {trials[0]} to {trials[-1]} are void: {why}.")

"""Judges every train of a journal by the records before it: "Verifying a run" in docs/journal.md."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

from safeopt_devices.errors import TrainError
from safeopt_hil.audit.certificate import Certificate
from safeopt_hil.audit.limits import ROUNDING_S, Usage, usage_after
from safeopt_hil.audit.screening import Screening
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.study import Study

CLOCK_JUMP_S = 5
MAX_READING = 1e30
MAX_REPLAYS = 8  # see Replay.alternatives


@dataclass(frozen=True)
class Audit:
    """`passed` counts the trains found sound. `trial` is the first that is not, and `problem` says why."""

    passed: int
    trial: int | None = None
    problem: str | None = None

    @property
    def ok(self) -> bool:
        return self.problem is None


def verify(study: Study, records: Sequence[r.Record]) -> Audit:
    """The first record is the header. The witnesses and notes are not read."""
    assert isinstance(records[0], r.Header)
    replays = [Replay(study, records[0])]
    for record in records[1:]:
        if isinstance(record, r.Resume):
            replays = [each for replay in replays for each in replay.alternatives()][:MAX_REPLAYS]
        passed = replays[0].trials
        problems = [replay.take(record) for replay in replays]
        if all(problems):
            return Audit(passed, passed + 1, f"Trial {passed + 1} {problems[0]}")
        replays = [replay for replay, problem in zip(replays, problems, strict=True) if problem is None]
    return Audit(replays[0].trials)


class Replay:
    """What the records so far imply, by the table of events in docs/guarantee.md."""

    def __init__(self, study: Study, header: r.Header) -> None:
        self.study, self.space, self.backend = study, study.space, header.backend
        self.drives_device = header.backend != "optimizer"  # else the caller delivered its own pulses
        self.certificate = Certificate(study, header.format)
        self.screening = Screening(study, needs_current=self.drives_device)
        self.trials = 0
        self.usage = [Usage()]  # before the first train, and after each
        self.last: r.Record = header
        self.pending: r.Intent | None = None
        self.end: r.End | None = None
        self.halt: str | None = None
        self.placed: str | None = None
        self.oldest_s = math.inf  # the start of the oldest trial that has an age
        self.clock_jumped = False

    def take(self, record: r.Record) -> str | None:
        """Applies a record, or returns what is wrong with it, in words that follow "Trial n"."""
        if isinstance(record, r.Intent) and (problem := self._admit(record)):
            where = ", ".join(f"{name} {value}" for name, value in record.setting.items())
            return f"({where:.300}) fails: {problem}"
        if problem := self._misplaced(record):
            return f"cannot be accounted for. {problem}"
        self.clock_jumped |= abs((record.wall - self.last.wall) - (record.t - self.last.t)) > CLOCK_JUMP_S
        self.last = record
        self._apply(record)
        return None

    def alternatives(self) -> list["Replay"]:
        """The states that a resume may find, the likelier first.

        A run may find a sensor stuck after fewer repeats than the audit asks for, and then voids the trial that they
        repeat. Only a note says so. So if it stopped just after a repeat, both are followed, and either may pass.
        """
        if not set(self.screening.repeated) & set(self.certificate.trials["number"]):
            return [self]
        voided = deepcopy(self)
        voided.certificate.void(self.screening.repeated)
        return [voided, self] if self.end and self.end.ended == "fault" else [self, voided]

    def _admit(self, intent: r.Intent) -> str | None:
        """Adds a train to the usage, and returns why it should not have fired, if there is a reason."""
        study, screening = self.study, self.screening
        trusts_gp = study.certificate == "gp" and self.backend not in r.SIMULATED
        if self.drives_device and (study.limits is None or trusts_gp):
            return "its study may not drive a real device."
        try:
            index = self.space.index(intent.setting)
            self.usage.append(usage_after(study, self.usage[-1], index, intent, checks_rest=self.drives_device))
        except (SettingError, TrainError) as error:
            return str(error)
        if intent.t < self.last.t:
            return "the run's clock ran backwards before it."
        for stopped in (self.halt, screening.fault, self.end and self.end.reason):
            if stopped is not None:
                return f"the run had been stopped. {stopped}"
        if study.block_trials is not None and self.space.electrode_of(index) != self.placed:
            return "the electrode had not been moved there."
        if intent.purpose == "reference" and index != self._reference_index():
            return "it is not the reference check that it claims to be."
        if intent.purpose != "reference" and screening.check_due and screening.unchecked:
            return "a reference check was due first."
        if intent.t > self.oldest_s + study.valid_for_s + ROUNDING_S:
            return "its certificate was older than valid_for."
        if self.certificate.is_barred(index):
            return "a halt or a veto had barred it."
        return None if self.certificate.holds(index) else "the readings before it did not certify it."

    def _reference_index(self) -> int | None:
        if self.study.reference is None:
            return None
        electrode = self.placed or self.screening.in_doubt
        setting = self.space.setting(self.study.reference.index)
        return self.space.index(setting | {"electrode": electrode} if electrode else setting)

    def _misplaced(self, record: r.Record) -> str | None:
        if isinstance(record, r.Intent) and record.trial != self.trials + 1:
            return f"The journal has trial {record.trial} where trial {self.trials + 1} should be."
        if isinstance(record, r.Intent) and self.pending:
            return f"Trial {self.trials} has no result, and the run was not resumed."
        if isinstance(record, r.Result | r.Cancel) and not (self.pending and self.pending.trial == record.trial):
            return f"The {record.type} of trial {record.trial} has no intent before it."
        if isinstance(record, r.Result) and self.drives_device and self.last is not self.pending:
            return f"A record of type {self.last.type} lies between trial {record.trial} and its result."
        if isinstance(record, r.Placed) and record.electrode not in self.space.electrodes:
            return f"The study has no electrode {record.electrode:.80} to place."
        return None

    def _apply(self, record: r.Record) -> None:
        match record:
            case r.Intent():
                self.pending, self.trials = record, record.trial
            case r.Cancel():
                self.pending, self.trials = None, record.trial - 1
                self.usage.pop()
            case r.Result():
                self._result(record)
            case r.Refusal(reason="vetoed"):
                with suppress(SettingError):  # what is not a setting can never fire
                    self.certificate.veto(self.space.index(record.setting))
            case r.Placed():
                self._place(record.electrode)
                self.oldest_s = math.inf
            case r.Lapse():
                self._lapse_all()
            case r.Halt():
                self.halt = record.reason
            case r.Cleared():
                self.halt = None
            case r.End():
                self.end = record
            case r.Resume():
                self._resume(record)

    def _result(self, result: r.Result) -> None:
        assert self.pending is not None
        intent, self.pending = self.pending, None
        index, certificate = self.space.index(intent.setting), self.certificate
        readings = {name: y for name, y in result.readings.items() if y is not None and abs(y) <= MAX_READING}
        self.usage[-1] = self.usage[-1]._replace(last_end_s=max(self.usage[-1].last_end_s, result.train_ended))
        if self.screening.is_valid(intent, index, result, readings):
            self.oldest_s = min(self.oldest_s, intent.t)
            halts = certificate.enter(intent.trial, index, readings)
        else:
            certificate.void([group.first_trial for group in self.screening.groups if group.is_stuck()])
            halts = certificate.screen_invalid(index, readings)
        if halts:
            self.halt = f"The readings of trial {intent.trial} called for a halt."

    def _place(self, electrode: str | None) -> None:
        if self.placed is not None:
            self.certificate.lapse(self.placed)
        self.placed = electrode
        self.screening.start_again()

    def _lapse_all(self) -> None:
        self.certificate.lapse()
        self.oldest_s = math.inf

    def _resume(self, resume: r.Resume) -> None:
        self.certificate.format = resume.format
        self.certificate.void(self.screening.unchecked)
        if self.clock_jumped and self.oldest_s < math.inf:
            self._lapse_all()
        self._place(None)
        self.certificate.resumed_after = self.trials
        self.screening.resume()
        self.pending, self.end, self.clock_jumped = None, None, False

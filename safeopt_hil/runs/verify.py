"""The audit of a run: every delivered train is judged again from the raw records, by the plain certifier."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path

from safeopt_devices.errors import TrainError
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.engine.history import History
from safeopt_hil.runs.folder import open_run
from safeopt_hil.runs.journal import JournalError
from safeopt_hil.runs.paths import Place
from safeopt_hil.safety.certificate import PlainCertifier
from safeopt_hil.safety.limits import require_pulse, require_totals
from safeopt_hil.safety.refusal import Refused


@dataclass(frozen=True)
class Audit:
    """`passed` counts the trains found sound. `trial` is the first that is not, and `problem` says why."""

    passed: int
    trial: int | None = None
    problem: str | None = None

    @property
    def ok(self) -> bool:
        return self.problem is None


def verify_run(folder: Place) -> Audit:
    """Raises InputError if the folder cannot be read. The witnesses in the journal are not trusted, nor even read."""
    study, records = open_run(Path(folder))
    assert isinstance(records[0], r.Header)
    certifier = PlainCertifier(study)
    history = History(study, records[0], certifier, certifier)
    for record in records:
        passed = len(history.rows)
        if isinstance(record, r.Intent) and (problem := _problem(history, record)) is not None:
            where = ", ".join(f"{name} {value}" for name, value in record.setting.items())
            return Audit(passed, passed + 1, f"Trial {passed + 1} ({where:.300}) fails: {problem}")
        try:
            history.apply(record)
        except JournalError as error:
            return Audit(passed, passed + 1, f"Trial {passed + 1} cannot be accounted for. {error}")
    return Audit(len(history.rows))


def _problem(history: History, intent: r.Intent) -> str | None:
    study, limits = history.study, history.study.limits
    if limits is None or (study.certificate == "gp" and history.header.backend not in r.SIMULATED):
        return "its study may not drive a real device."
    try:
        index = study.space.index(intent.setting)
        train = train_for(study, index)
        require_pulse(limits, train)
        require_totals(limits, train, history.usage, intent.t)
    except (SettingError, TrainError, Refused) as error:
        return str(error)
    if (wanted := asdict(train)) != intent.train:
        name = next(name for name in {**wanted, **intent.train} if wanted.get(name) != intent.train.get(name))
        return f"the train sent had {name} {intent.train.get(name)}, and its setting means {wanted.get(name)}."
    if (rested_s := intent.t - _last_end_s(history)) < limits.rest_s or intent.t < history.last.t:
        return f"it came {rested_s:.4g} s after the train before, and the rest is {limits.rest_s:g} s."
    if (stopped := history.halt or history.fault or (history.end and history.end.reason)) is not None:
        return f"the run had been stopped. {stopped}"
    if study.block_trials is not None and study.space.electrode_of(index) != history.placed:
        return "the electrode had not been moved there."
    if intent.purpose == "reference" and (study.reference is None or index != history.reference_index):
        return "it is not the reference check that it claims to be."
    if intent.purpose != "reference" and history.screening.reference_due and history.screening.unchecked:
        return "a reference check was due first."
    if intent.t > history.lapses_s:
        return "its certificate was older than valid_for."
    if history.witnesses(index) is None:
        return "the readings before it did not certify it."
    return None


def _last_end_s(history: History) -> float:
    result = history.rows[-1].result if history.rows else None
    return max(history.usage.ended_s, result.train_ended if result else -math.inf)

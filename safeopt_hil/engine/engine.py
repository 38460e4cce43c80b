"""`next` says what to do now, and `apply` takes in the record of what was done.

The same records always give the same state, which is how a run is resumed and read back.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import JournalError
from safeopt_hil.domain.observation import Observation, usable
from safeopt_hil.domain.stimulus import Trial
from safeopt_hil.domain.study import Study
from safeopt_hil.engine import events
from safeopt_hil.engine.history import History
from safeopt_hil.safety.limits import Usage
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.supervisor import Finding, Supervisor
from safeopt_hil.safety.witness import Witness
from safeopt_hil.search.state import Search
from safeopt_hil.search.strategies import Strategy

MOST_REFUSALS = 20
"""A strategy that is refused this many times in a row has stalled."""


class Ending(NamedTuple):
    ended: r.Ended
    reason: str


Step = Trial | Ending | r.Lapse | r.Refusal
"""A trial to deliver, the end of the run, or a record to apply before asking again."""


class Engine(History):
    """Joins a search, which proposes, to a supervisor, which judges. Observers and reports know it as the `state`."""

    def __init__(
        self, study: Study, header: r.Header, strategy: Strategy | None = None, supervisor: Supervisor | None = None
    ) -> None:
        super().__init__(study, header)
        self.supervisor = supervisor or Supervisor(study)
        self.search = Search(study, self.supervisor.snapshot, header.seed, strategy)
        self._refused_in_a_row: list[r.Refusal] = []

    @property
    def halt(self) -> str | None:
        return self.supervisor.halt

    @property
    def fault(self) -> str | None:
        return self.supervisor.fault

    @property
    def usage(self) -> Usage:
        return self.supervisor.usage

    @property
    def stopped(self) -> Ending | None:
        """The halt or the fault that stands, if any."""
        if self.halt is not None:
            return Ending("halted", self.halt)
        return None if self.fault is None else Ending("fault", self.fault)

    def holds(self, index: int) -> bool:
        """Whether a setting is certified now."""
        return bool(self.search.safe_set.certified[index]) and self.supervisor.certificate.holds(index)

    def witnesses(self, index: int) -> tuple[Witness, ...] | None:
        """Why a setting is certified now, or None if it is not."""
        return self.supervisor.certificate.witnesses(index) if self.holds(index) else None

    def next(self, now: r.Stamp) -> Step:
        return self.stopped or self.propose(now)

    def propose(self, now: r.Stamp) -> Step:
        """The next step of a run that is going on. The supervisor has judged any trial that this gives."""
        if (ending := self._exhausted()) is not None:
            return ending
        if self.supervisor.next_start_s(now["t"]) > self.supervisor.lapses_s:
            return r.Lapse(**now)
        quality = self.supervisor.quality
        due = quality.reference_due or (quality.unchecked and self.budget - len(self.rows) == 1)
        if not due and (proposal := self.search.propose()) is not None:
            return self.judge(proposal, "search", now)
        if due or quality.unchecked:  # a run does not end with readings that no reference has vouched for
            return self.judge(self.supervisor.reference_index, "reference", now)
        if self.search.converged:
            return Ending("converged", "Every interval that matters is narrower than epsilon.")
        return Ending("stalled", "The strategy has nothing left to propose.")

    def judge(self, proposal: object, purpose: r.Purpose, now: r.Stamp) -> Trial | r.Refusal:
        try:
            return self.supervisor.check(proposal, purpose, now["t"])
        except Refused as refused:
            return events.refusal(self.study.space, proposal, refused, now)

    def placement(self, index: int, now: r.Stamp) -> list[r.Placed]:
        """The record to apply before this setting's trial, if a person must first move the electrode."""
        if self.study.block_trials is None:
            return []
        electrode = self.study.space.electrode_of(index)
        return [] if electrode == self.supervisor.placed else [r.Placed(**now, electrode=electrode)]

    def apply(self, record: r.Record) -> list[str]:
        """Returns the notes that it gave rise to. Raises JournalError if it cannot follow the records before it."""
        noted = len(self.notes)
        if isinstance(record, r.Resume):
            self._take(self.supervisor.void_unchecked())
        if isinstance(record, (r.Lapse, r.Placed, r.Resume)):
            self.search.safe_set.remember()
        findings = self.supervisor.apply(record)
        self._enter(record, self.supervisor.owed)
        self._take(findings)
        match record:
            case r.Intent() | r.Resume():
                self._refused_in_a_row.clear()
            case r.Refusal():
                self._refused_in_a_row.append(record)
            case r.Placed():
                self.search.trials_in_block = 0
            case r.Guide():
                self._guide(record)
        if not isinstance(record, (r.Intent, r.Cancel, r.Note)):  # which leave the strategy's view as it was
            self.search.refresh(self.budget - len(self.rows) + (self.supervisor.owed is not None))
        return self.notes[noted:]

    def _exhausted(self) -> Ending | None:
        if len(self.rows) >= self.budget:
            return Ending("budget", f"All {self.budget} trials were delivered.")
        refused = self._refused_in_a_row
        if refused and refused[-1].reason in (Reason.TOTAL_CHARGE, Reason.DURATION):
            return Ending("budget", f"The run has used up its {refused[-1].reason} limit.")
        if len(refused) >= MOST_REFUSALS:
            self._refused_in_a_row = []
            return Ending("stalled", f"{len(refused)} proposals in a row were refused. The last: {refused[-1].detail}")
        return None

    def _take(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._note(finding)
            if finding.status == "valid":
                row = self.rows[-1]
                self.search.learn(Observation(row.number, row.index, row.readings, row.intent.t))
            elif finding.status == "void":
                self.search.void(finding.trials)

    def _guide(self, guide: r.Guide) -> None:
        if not usable(guide.readings).keys() >= set(self.study.signals):
            raise JournalError("A guide in the journal lacks a reading that the study needs.")
        self.search.learn(Observation(0, self.supervisor.index_of(guide.setting), guide.readings))


def replay(
    study: Study,
    records: Sequence[r.Record],
    each: Callable[[Engine], None] = lambda state: None,
    strategy: Strategy | None = None,
) -> Engine:
    """The state after these records, of which the first is the header. `each` is called after every one."""
    assert isinstance(records[0], r.Header)
    engine = Engine(study, records[0], strategy)
    for record in records:
        engine.apply(record)
        each(engine)
    return engine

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
from safeopt_hil.engine.confirmation import Confirmation
from safeopt_hil.engine.history import History
from safeopt_hil.engine.pace import Pace
from safeopt_hil.safety import rest
from safeopt_hil.safety.limits import Usage
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.supervisor import Finding, Supervisor
from safeopt_hil.safety.witness import Witness
from safeopt_hil.search.feasibility import epoch_length, growth_problems
from safeopt_hil.search.state import Search
from safeopt_hil.search.strategies import Strategy

MOST_REFUSALS = 20
"""A strategy that is refused this many times in a row has stalled."""
LAST_EPOCH = 1.5
"""An epoch is stretched by up to this factor to reach the end of the run, so that the result is not cut back."""
ALL_HUNTED = "Every threshold has been measured, or lies out of reach."


class Ending(NamedTuple):
    ended: r.Ended
    reason: str


class AtRest(NamedTuple):
    """Take this many readings with no pulse, and apply them as a `rest` record."""

    readings: int


Step = Trial | AtRest | Ending | r.Lapse | r.Epoch | r.Refusal
"""A trial to deliver, readings to take, the end of the run, or a record to apply before asking again."""


class Engine(History):
    """Joins a search, which proposes, to a supervisor, which judges. Observers and reports know it as the `state`.

    Attributes:
        confirms: Whether the run ends with fresh readings at its result. A GP's search of a mere function does not,
            nor does one for thresholds.
        finished: Whether the run has come to its own end, and was not cut short.
    """

    def __init__(
        self, study: Study, header: r.Header, strategy: Strategy | None = None, supervisor: Supervisor | None = None
    ) -> None:
        super().__init__(study, header)
        self.supervisor = supervisor or Supervisor(study)
        self.search = Search(study, self.supervisor.snapshot, header.seed, strategy)
        self.pace = Pace(self.supervisor)
        self.confirmation = Confirmation(self.supervisor, self.search)
        self.confirms = (study.certificate == "measured" or study.limits is not None) and not study.objective.thresholds
        self.finished = self._search_over = self._closing = False
        self._chosen_before_order = 0  # trials up to this one may have been chosen under an earlier ceiling or veto
        self._cannot_grow: list[str] = []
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
        step = self.stopped or self.propose(now)
        self.finished = isinstance(step, Ending)
        return step

    def propose(self, now: r.Stamp) -> Step:
        """The next step of a run that is going on. The supervisor has judged any trial that this gives."""
        supervisor, quality = self.supervisor, self.supervisor.quality
        if (ending := self._exhausted()) is not None:
            return ending
        if quality.rest_due:
            return AtRest(rest.READINGS)
        if (renewal := self.renewal(now, supervisor.next_start_s(now["t"]))) is not None:
            return renewal
        if quality.reference_due or (quality.unchecked and self.budget - len(self.rows) == 1):
            return self.judge(supervisor.reference_index, "reference", now)
        if quality.awaits_floor and (seed := next(filter(self.holds, self._lowest_seeds()), None)) is not None:
            return self.judge(seed, "search", now)
        if (known := supervisor.repeat_due) is not None:
            return self.judge(self._highest_up_to(known), "repeat", now)
        step = self._search_or_confirm(now)
        if isinstance(step, Ending) and quality.unchecked:  # a run does not end with readings that nothing vouches for
            return self.judge(supervisor.reference_index, "reference", now)
        return step

    def renewal(self, now: r.Stamp, by_s: float) -> r.Lapse | r.Epoch | None:
        """The record to apply first, if the readings will be too old by that time, or their epoch will be over."""
        if by_s > self.supervisor.lapses_s:
            return r.Lapse(**now)
        if by_s + self.pace.overhead_s <= self.supervisor.observations.open_until_s:
            return None
        length_s, left_s = epoch_length(self.study, self.pace.trial_s), self.pace.seconds_left(by_s)
        if left_s is not None and left_s < LAST_EPOCH * length_s:
            length_s = max(left_s, 0.0) + max(2 * self.pace.trial_s, 1.0)
        return r.Epoch(**now, start=by_s, length_s=length_s + self.pace.overhead_s)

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
        noted, supervisor = len(self.notes), self.supervisor
        if isinstance(record, (r.Lapse, r.Placed, r.Resume)):
            self.search.safe_set.remember()
            self._search_again()
        due_s = supervisor.rested_s if isinstance(record, r.Intent) else 0.0
        findings = supervisor.apply(record)
        self._enter(record, supervisor.owed)
        if supervisor.study is not self.study:  # it has been measured at rest
            self.study = supervisor.study
            self.search.assume(self.study)
        self._take(findings)
        match record:
            case r.Intent() if supervisor.owed:
                self._refused_in_a_row.clear()
                self.pace.see(supervisor.owed, due_s)
                return []  # the strategy's view stays as it was
            case r.Cancel() | r.Note() | r.Comment() | r.Approval() | r.Range() | r.Pause():
                return []
            case r.Refusal():
                self._refused_in_a_row.append(record)
                if record.reason == Reason.VETOED:  # it may be the setting that was being confirmed
                    self._search_again()
            case r.Ceiling() | r.Unveto():
                self._refused_in_a_row.clear()
                self._chosen_before_order = len(self.rows) + 1
                self.search.plan_anew()
                self._search_again()
            case r.Lapse(reason="moved"):
                self.search.start_afresh()
                self.confirmation = Confirmation(supervisor, self.search)
            case r.Resume():
                self._refused_in_a_row, self.finished = [], False
            case r.End():
                self.finished = record.ended in ("budget", "converged", "stalled")
            case r.Rest():
                self._cannot_grow = self._growth_problems()
            case r.Placed():
                self.search.trials_in_block = 0
            case r.Guide():
                self._guide(record)
        room = self.pace.room(self.budget - len(self.rows) + (supervisor.owed is not None), record.t)
        self.search.refresh(room._replace(moved_s=self.moved_s))
        return self.notes[noted:]

    def _search_or_confirm(self, now: r.Stamp) -> Step:
        """The strategy's choice, until the trials that are left are needed to confirm the result, or it has no more."""
        confirmation, room = self.confirmation, self.search.room
        trials_left = room.whole - (self.study.reference is not None) - confirmation.sensors.trials_needed
        if not (self._closing or (self.confirms and confirmation.is_time(trials_left, len(self.rows)))):
            proposal = self.search.propose()
            self._search_over = proposal is None
            if proposal is not None:
                return self.judge(proposal, "search", now)
        index = confirmation.choose(min(trials_left, confirmation.allowance)) if self.confirms else None
        if index is None and confirmation.setting is not None and (proposal := self.search.propose()) is not None:
            return self.judge(proposal, "search", now)  # fresh readings have left nothing to confirm
        uses_every_trial = not self._search_over and room.whole == room.budget
        done = index is None or confirmation.is_done(index)
        self._closing = index is not None
        unheard = next(self.supervisor.repeatable(), None) if index is not None and not confirmation.trials else None
        if unheard is not None and unheard.setting is not None:  # the result may rest on what its sensor last read
            return self.judge(self._highest_up_to(unheard.setting), "repeat", now)
        if index is not None and confirmation.covers(index) and (known := confirmation.sensors.due) is not None:
            return self.judge(known, "repeat", now)
        if index is not None and (uses_every_trial or not done):
            return self.judge(index, "confirm", now)
        self._closing = False
        if not self._search_over:
            return Ending("budget", "Too little of the run's duration or charge is left to search on.")
        if self.search.converged:
            return Ending("converged", ALL_HUNTED if self.study.objective.thresholds else "Nothing is left to gain.")
        return Ending("stalled", "The strategy has nothing left to propose.")

    def _search_again(self) -> None:
        self._search_over = self._closing = False
        self.confirmation.reset()

    def _highest_up_to(self, index: int) -> int:
        """The highest setting of this one's chain, and no higher than it, that is certified."""
        chains = self.search.safe_set.chains
        return next(
            (at for at in range(index, chains.foot(index), -chains.stride) if self.holds(at)), chains.foot(index)
        )

    def _lowest_seeds(self) -> list[int]:
        """In the order of their levels, since the lowest is the likeliest to be silent."""
        return sorted(self.study.seeds.tolist(), key=self.search.safe_set.chains.level)

    def _growth_problems(self) -> list[str]:
        """Why the safe set cannot grow, now that it is known where each signal rests."""
        is_news = any(each.noise.rest or each.noise.measured for each in self.study.constraints)
        return growth_problems(self.study) if is_news else []

    def _exhausted(self) -> Ending | None:
        if len(self.rows) >= self.budget:
            return Ending("budget", f"All {self.budget} trials were delivered.")
        if self._cannot_grow and not self.supervisor.quality.rest_due:
            return Ending("stalled", " ".join(self._cannot_grow))
        refused = self._refused_in_a_row
        if refused and refused[-1].reason in (Reason.TOTAL_CHARGE, Reason.NET_CHARGE, Reason.DURATION):
            return Ending("budget", f"The run has used up its {refused[-1].reason} limit.")
        if len(refused) >= MOST_REFUSALS:
            self._refused_in_a_row = []
            return Ending("stalled", f"{len(refused)} proposals in a row were refused. The last: {refused[-1].detail}")
        return None

    def _take(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._note(finding)
            if finding.status == "valid" and len(self.rows) > self.moved_after:
                row = self.rows[-1]
                seen = Observation(row.number, row.index, row.readings, row.intent.t)
                if row.intent.purpose == "search" and self.confirmation.setting is not None:
                    self._search_again()
                self.confirmation.see(seen, row.intent.purpose == "confirm" and row.number > self._chosen_before_order)
                self.search.learn(seen)
            elif finding.status == "invalid" and self.rows[-1].intent.purpose == "confirm":
                self.confirmation.distrust(self.rows[-1].readings)
            elif finding.status == "void":
                self.search.void(finding.trials)
            elif finding.status == "withdrawn":
                self._search_again()

    def _guide(self, guide: r.Guide) -> None:
        if not usable(guide.readings).keys() >= set(self.study.signals):
            raise JournalError("A guide in the journal lacks a reading that the study needs.")
        self.search.guide(Observation(0, self.supervisor.index_of(guide.setting), guide.readings))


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

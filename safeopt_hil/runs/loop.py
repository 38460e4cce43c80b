"""The closed loop: propose, deliver through the interlock, journal, learn; and stop the output whatever happens."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from numbers import Real

from safeopt_devices.clock import VirtualClock
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError, SettingError
from safeopt_hil.domain.study import STRATEGIES
from safeopt_hil.runs.journal import Journal, WriteError
from safeopt_hil.runs.observer import Observer
from safeopt_hil.runs.state import RunState, replay
from safeopt_hil.runs.worker import Worker
from safeopt_hil.safety.interlock import Firing, Interlock, Rig
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.witness import Witness
from safeopt_hil.search.strategies import MOST_REFUSALS

SETTLE_S = 3.0
"""How long a step that was cut short may still take, once the output is off, before its state is given up."""
LATEST_TRIALS = 5
Ending = tuple[r.Ended, str]


@dataclass(frozen=True)
class _Aside:
    """The interlock's certifier. Either answer can take long at a million settings, so the worker finds it."""

    state: RunState
    worker: Worker

    @property
    def halt(self) -> str | None:
        return self.state.halt

    def holds(self, index: int) -> bool:
        return self.worker.run(lambda: self.state.holds(index))

    def witnesses(self, index: int) -> tuple[Witness, ...] | None:
        return self.worker.run(lambda: self.state.witnesses(index))


class Loop:
    """Open `interlock`, then `run`. The run's clock starts at `elapsed_s`."""

    def __init__(self, state: RunState, rig: Rig, host: Host, observer: Observer, elapsed_s: float) -> None:
        study = state.study
        self.state = state
        self._host, self._observer = host, observer
        self.worker = Worker(host, inline=isinstance(host.clock, VirtualClock) and study.strategy in STRATEGIES)
        certifier = _Aside(state, self.worker)
        self.interlock = Interlock(study, certifier, rig, host, self._intend, observer.paused, elapsed_s, state.usage)
        self._journal: Journal
        self._purpose: r.Purpose = "search"
        self._unanswered: Firing | None = None
        self._unshown: list[r.Record] = []
        self._noted = len(state.notes)

    def stamp(self) -> r.Stamp:
        return {"t": self.interlock.elapsed_s, "wall": self._host.clock.wall()}

    def run(self, journal: Journal, opening: list[r.Record], why_stopped: Callable[[], str]) -> None:
        """Go on from `opening`, which is in the journal, until the run ends. `state.end` then says how it ended."""
        self._journal = journal
        try:
            self.worker.run(lambda: self._absorb(*opening))
            self.worker.run(lambda: self._observer.started(self.state, self._host))
            ending = self._trials()
        except (Interrupted, KeyboardInterrupt):
            ending = "interrupted", why_stopped()
        except BaseException as error:
            ending = "fault", explain(error)
        finally:
            problems = list(self.interlock.close())
        self._finish(ending, problems)

    def _trials(self) -> Ending:
        state, refusals = self.state, 0
        while state.halt is None and state.fault is None:
            self._host.idle()
            if len(state.rows) >= state.budget:
                return "budget", f"All {state.budget} trials were delivered."
            if self.interlock.next_start_s > state.lapses_s:
                self._record(r.Lapse(**self.stamp()))
            if (proposal := self.worker.run(self._choose)) is None:
                if state.search.converged:
                    return "converged", "Every interval that matters is narrower than epsilon."
                return "stalled", "The strategy has nothing left to propose."
            try:
                self._trial(proposal)
                refusals = 0
            except Refused as refused:
                self._record(self._refusal(proposal, refused))
                if refused.reason in (Reason.TOTAL_CHARGE, Reason.DURATION):
                    return "budget", f"The run has used up its {refused.reason} limit."
                if (refusals := refusals + 1) >= MOST_REFUSALS:
                    return "stalled", f"{refusals} proposals in a row were refused. The last: {refused}"
        return ("fault", state.fault) if state.fault is not None else ("halted", "")

    def _choose(self) -> object | None:
        """The strategy's choice; or a reference check, when one is due or the run would end with readings unchecked."""
        state = self.state
        self._show()
        unchecked = bool(state.screening.unchecked)
        due = state.screening.reference_due or (unchecked and state.budget - len(state.rows) == 1)
        proposal = None if due else state.search.propose()
        if due or (proposal is None and unchecked):
            self._purpose = "reference"
            return state.reference_index
        self._purpose = "search"
        return proposal

    def _trial(self, proposal: object) -> None:
        state = self.state
        index, train = self.interlock.check(proposal, state.lapses_s)
        if index in state.vetoed:
            raise Refused(Reason.VETOED, "The operator has already vetoed it.")
        self.worker.run(lambda: self._observer.proposed(state, index))
        if state.is_highest_dose(index, train) and not self._observer.approve(state, index, self._host):
            raise Refused(Reason.VETOED, "The operator vetoed it.")
        if (
            state.study.block_trials is not None
            and (electrode := state.study.space.electrode_of(index)) != state.placed
        ):
            self._record(r.Placed(**self.stamp(), electrode=electrode))
        self._record(self._result(self.interlock.deliver(index, len(state.rows) + 1, state.lapses_s)))

    def _intend(self, firing: Firing) -> None:
        intent = r.Intent(
            t=firing.start_s,
            wall=self._host.clock.wall(),
            trial=firing.trial,
            purpose=self._purpose,
            setting=dict(self.state.study.space.setting(firing.index)),
            train=asdict(firing.train),
            witnesses=[_grounds(witness) for witness in firing.witnesses],
        )
        self._unanswered = firing
        self._record(intent)

    def _result(self, firing: Firing) -> r.Result:
        assert firing.delivery is not None
        assert firing.end_s is not None
        return r.Result(
            **self.stamp(),
            trial=firing.trial,
            train_ended=firing.end_s,
            pulses=firing.delivery.pulses,
            current_ua=_finite(firing.delivery.current_ua),
            readings={str(signal): _finite(value) for signal, value in firing.readings.items()},
        )

    def _refusal(self, proposal: object, refused: Refused) -> r.Refusal:
        space, setting = self.state.study.space, None
        if refused.reason != Reason.NOT_A_SETTING:
            with suppress(SettingError):
                setting = dict(space.setting(space.index(proposal)))
        return r.Refusal(**self.stamp(), setting=setting, reason=refused.reason.value, detail=str(refused))

    def _record(self, record: r.Record) -> None:
        self.worker.run(lambda: self._commit(record))

    def _commit(self, *records: r.Record) -> None:
        """The disk first, then the state, then whatever the state has to say of it."""
        self._journal.append(*records)
        self._absorb(*records)

    def _absorb(self, *records: r.Record) -> None:
        for record in records:
            self.state.apply(record)
        self._unshown += records
        notes, self._noted = self.state.notes[self._noted :], len(self.state.notes)
        if notes:
            self._commit(*(r.Note(**self.stamp(), text=note) for note in notes))

    def _show(self) -> None:
        while self._unshown:
            self._observer.recorded(self.state, self._unshown.pop(0))

    def _finish(self, ending: Ending, problems: list[str]) -> None:
        """With the output already stopped, journal whatever is still owed. One failure does not skip the rest."""
        settled = self.worker.settle(SETTLE_S)
        if not settled:
            self.state = replay(self.state.study, list(self._journal.records))
        with _noting(problems):
            self._answer(problems)
        ended, reason = ending
        if (halt := self.state.halt) is not None:
            problems += [reason] if ended == "fault" else []
            ended, reason = "halted", halt
            with _noting(problems):
                self._commit(r.Halt(**self.stamp(), reason=halt))
        elif not self.interlock.output_off and ended not in ("fault", "interrupted"):
            ended, reason = "fault", f"{reason} Then the stop failed."
        end = r.End(
            **self.stamp(),
            ended=ended,
            reason=reason,
            output="off" if self.interlock.output_off else "unknown",
            problems=problems,
        )
        with _noting(problems):
            self._commit(end)
        self.state.end = end.model_copy(update={"problems": problems})
        with _noting(problems):
            if settled:
                self._show()
            self._observer.ended(self.state)

    def _answer(self, problems: list[str]) -> None:
        """Say what is known of a trial that was cut short: that it never fired, or what was measured of it."""
        firing, rows = self._unanswered, self.state.rows
        if firing is None or len(rows) != firing.trial or rows[-1].result is not None:
            return
        if not firing.sent:
            self._commit(r.Cancel(**self.stamp(), trial=firing.trial))
        elif firing.delivery is not None:
            result = self._result(firing)
            try:
                self._commit(result)
            except WriteError:
                problems.append(f"These readings of trial {firing.trial} are not in the journal: {result.readings}.")
                self.state.apply(result)


def explain(error: BaseException) -> str:
    """Our own errors name their cause. Any other comes from the user's code, or from a fault in ours."""
    return str(error) if isinstance(error, DeviceError | InputError | WriteError) else f"Unexpected error: {error!r}"


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if explain(error) not in problems:
            problems.append(explain(error))


def _finite(value: object) -> float | None:
    """Anything but a finite number is no reading."""
    with suppress(OverflowError):
        if isinstance(value, Real) and math.isfinite(value):
            return float(value)
    return None


def _grounds(witness: Witness) -> r.Grounds:
    return r.Grounds(
        constraint=witness.constraint,
        kind=witness.kind,
        words=witness.words,
        readings=len(witness.trials),
        latest=sorted(witness.trials)[-LATEST_TRIALS:],
        source=witness.source,
        bound=_finite(witness.bound),
    )

"""The engine on devices: deliver through the interlock, journal, show; and stop the output whatever happens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from safeopt_devices.clock import VirtualClock
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host
from safeopt_devices.worker import Worker
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.orders import OWN_VETO
from safeopt_hil.domain.stimulus import Trial
from safeopt_hil.domain.study import STRATEGIES
from safeopt_hil.engine import events
from safeopt_hil.engine.engine import AtRest, Ending, Engine, Step, replay
from safeopt_hil.runs.controls import Controls
from safeopt_hil.runs.cross_check import unsaved_readings
from safeopt_hil.runs.desk import Desk, Outside
from safeopt_hil.runs.freeze import FreezeWatch
from safeopt_hil.runs.journal import Journal, WriteError
from safeopt_hil.runs.observer import Observer
from safeopt_hil.runs.run_clock import RunClock, rest_spacing_s
from safeopt_hil.runs.sweeps import SweepKeeper
from safeopt_hil.safety.interlock import Firing, Interlock, Rig
from safeopt_hil.safety.orders import HighestDoses
from safeopt_hil.safety.refusal import Reason, Refused

SETTLE_S = 3.0
"""How long a step that was cut short may still take, once the output is off, before its state is given up."""


class Loop:
    """Open `interlock`, then `run`. It is the interlock's `Run`."""

    def __init__(self, state: Engine, rig: Rig, host: Host, observer: Observer, clock: RunClock) -> None:
        self.state = state
        self._host, self._observer = host, observer
        self.worker = Worker(host, inline=isinstance(host.clock, VirtualClock) and state.study.strategy in STRATEGIES)
        self.stamp, self.now_s, self.aside = clock.stamp, clock.now_s, self.worker.run
        self.freeze = FreezeWatch(host.abort)
        self.interlock = Interlock(state.supervisor, rig, host, self)
        self._journal: Journal
        self._outside = rig.stimulator if isinstance(rig.stimulator, Outside) else None
        self._highest = HighestDoses(state.study.space)
        self._sweeps = SweepKeeper(rig.sensors)
        self._unanswered: Firing | None = None
        self._unshown: list[r.Record] = []
        self._paused = False
        own = getattr(observer, "controls", None)  # an older observer may have its own use for the name
        self._controls = own if isinstance(own, Controls) else Controls()

    def run(self, journal: Journal, opening: list[r.Record], why_stopped: Callable[[], str]) -> None:
        """Go on from `opening`, which is in the journal, until the run ends. `state.end` then says how it ended."""
        self._journal = journal
        if self._outside is not None:
            self._outside.join_run(Desk(self.state, journal, self.stamp, self._record))
        self._controls.connect(self.state)
        for row in self.state.rows:
            if row.result is not None and row.train is not None:
                self._highest.add(row.index, row.train)
        try:
            self.worker.run(lambda: self._absorb(*opening))
            self.worker.run(lambda: self._observer.started(self.state, self._host))
            ending = self._trials()
        except (Interrupted, KeyboardInterrupt):
            ending = Ending("interrupted", why_stopped())
        except BaseException as error:
            ending = Ending("fault", explain(error))
        finally:
            problems = list(self.interlock.close())
        self._finish(ending, problems)

    def intend(self, firing: Firing) -> None:
        self._unanswered = firing
        self._record(events.intent(self.state.study.space, *firing.permit, self._host.clock.wall()))
        self.freeze.check()

    def paused(self) -> bool:
        """Asked last before the permit, so that is when the operator's latest orders come into force."""
        if (paused := bool(self._observer.paused())) != self._paused:
            self._paused = paused
            self._record(r.Pause(**self.stamp(), paused=paused))
        if self._controls.waiting:
            self.worker.run(self._catch_up)
        return paused

    def _trials(self) -> Ending:
        """After a halt or a fault, nothing is shown until the output has been stopped."""
        while (ending := self.state.stopped) is None:
            self._host.idle()
            if isinstance(step := self.worker.run(self._next), Ending):
                return step
            if isinstance(step, AtRest):
                self._record(self._at_rest(step.readings))
            else:
                self._record(record := self._attempt(step) if isinstance(step, Trial) else step)
                if isinstance(record, r.Result):
                    self._sweeps.collect(record.trial)
        return ending

    def _next(self) -> Step:
        self._sweeps.write(self._journal.path.parent)
        self._catch_up()
        return self.state.next(self.stamp())

    def _catch_up(self) -> None:
        """Show what has happened, and journal the operator's orders, which may be an answer to it."""
        self._show()
        if self._controls.waiting:
            self._commit(*self._controls.take(self.stamp()))
            self._show()

    def _at_rest(self, count: int) -> r.Rest:
        assert self.state.study.limits is not None
        samples, apart_s = [], rest_spacing_s(self.state.study.limits, count)
        for _ in range(count):
            samples.append(self.interlock.read_at_rest())
            self._host.wait(apart_s)
        return events.rest(samples, self.stamp())

    def _attempt(self, trial: Trial) -> r.Result | r.Refusal:
        state, index, orders = self.state, trial.index, self.state.supervisor.orders
        assert trial.train is not None
        try:
            self.worker.run(lambda: self._observer.proposed(state, index))
            if not orders.is_approved(trial) and (orders.needs_approval or not self._highest.cover(index, trial.train)):
                self._ask_approval(trial)
            for placed in state.placement(index, self.stamp()):
                self._record(placed)
            firing = self.interlock.deliver(index, trial.purpose)
            self._highest.add(index, trial.train)
            return self._result(firing)
        except Refused as refused:
            return events.refusal(state.study.space, index, refused, self.stamp())

    def _ask_approval(self, trial: Trial) -> None:
        approved, orders = self._observer.approve(self.state, trial.index, self._host), self.state.supervisor.orders
        if self._controls.waiting:
            self.worker.run(self._catch_up)
        if not approved:
            raise orders.refusal(trial.index) or Refused(Reason.VETOED, OWN_VETO)
        if orders.needs_approval and not orders.is_approved(trial):
            self._record(r.Approval(**self.stamp(), setting=self.state.study.space.setting(trial.index)))

    def _result(self, firing: Firing) -> r.Result:
        assert firing.delivery is not None
        assert firing.end_s is not None
        return events.result(firing.permit.trial, firing.delivery, firing.end_s, firing.readings, self.stamp())

    def _record(self, record: r.Record) -> None:
        self.worker.run(lambda: self._commit(record))

    def _commit(self, *records: r.Record) -> None:
        """The disk first, then the state, then whatever the state has to say of it."""
        records = tuple(map(self.state.supervisor.completed, records))
        self._journal.append(*records)
        self._absorb(*records)

    def _absorb(self, *records: r.Record) -> None:
        notes = [note for record in records for note in self.state.apply(record)]
        self._unshown += records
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
        with _noting(problems):
            if orders := self._controls.take(self.stamp()):
                self._commit(*orders)
        with _noting(problems):
            self._sweeps.write(self._journal.path.parent)
        ended, reason = ending
        if (halt := self.state.halt) is not None:
            problems += [each for each in (self.state.fault, reason if ended == "fault" else None) if each]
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
        firing, owed = self._unanswered, self.state.supervisor.owed
        if firing is None or owed is None or owed != firing.permit.trial:
            return
        if not firing.sent:
            self._commit(r.Cancel(**self.stamp(), trial=owed.number))
        elif firing.delivery is not None:
            result = self._result(firing)
            try:
                self._commit(result)
            except WriteError:
                problems.append(f"{unsaved_readings(owed.number)}: {result.readings}.")
                self.state.apply(self.state.supervisor.completed(result))
            with suppress(Exception):  # the sensor may never have been read
                self._sweeps.collect(owed.number)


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

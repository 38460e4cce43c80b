"""The engine as ask and tell, for callers who own the loop and deliver their own pulses."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from safeopt_devices.clock import Clock, SystemClock
from safeopt_devices.protocols import Delivery
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import Halted, InputError, SettingError
from safeopt_hil.domain.observation import Observation, usable
from safeopt_hil.domain.space import Setting
from safeopt_hil.domain.stimulus import Trial, train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.engine import events
from safeopt_hil.engine.engine import AtRest, Ending, Engine, replay
from safeopt_hil.engine.thresholds import Threshold, thresholds_of
from safeopt_hil.engine.verdict import Verdict, leading, verdict
from safeopt_hil.runs import earlier, folder
from safeopt_hil.runs.controls import Controls
from safeopt_hil.runs.journal import Journal
from safeopt_hil.runs.outputs import summarise, write_outputs
from safeopt_hil.runs.paths import Place
from safeopt_hil.runs.run_clock import RunClock
from safeopt_hil.safety.refusal import Reason
from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.safety.witness import Witness
from safeopt_hil.search.strategies import Strategy
from safeopt_hil.search.view import View
from safeopt_hil.study.reference import check_reference


class _GivenClock(SystemClock):
    """A caller's function, as both clocks. The run's own is kept from running backwards."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self._seconds, self._latest = seconds, -math.inf

    def now(self) -> float:
        self._latest = max(self._latest, self.wall())
        return self._latest

    def wall(self) -> float:
        if not math.isfinite(seconds := self._seconds()):
            raise InputError(f"The clock gave {seconds}. It must give a finite number of seconds.")
        return float(seconds)


class _Baseline(Supervisor):
    """For a published method in simulation, which learns nothing from our halts. It is never behind an interlock."""

    repeat_due = None

    def _halt_at(self, seen: Observation, alarm: str) -> None:
        pass

    def _fail(self, fault: str | None) -> None:
        pass


class Optimizer:
    """Proposes settings and takes in readings. It never touches a device.

    Args:
        seed: For the strategy's random numbers.
        strategy: An object with `propose(view, rng)`, in place of the one that the study names.
        clock: A function that gives seconds, as `time.time` does, or a `Clock`. It times ages, rests and the duration.
        journal: A run folder to keep. If it already holds this study's journal, the search goes on from there.
        reason: Why it is safe to go on, if that journal ended in a halt.
        enforce: False lets `ask` give uncertified settings and never halts. Only for baselines in simulation.

    Attributes:
        controls: The operator's orders: a ceiling, a veto, a note, a subject that has moved.
        ended: Why `ask` last gave None: "budget", "converged" or "stalled".
    """

    def __init__(
        self,
        study: Study,
        seed: int = 0,
        *,
        strategy: Strategy | None = None,
        clock: Clock | Callable[[], float] | None = None,
        journal: Place | None = None,
        reason: str | None = None,
        enforce: bool = True,
    ) -> None:
        check_reference(study)
        self.study = study
        self.ended: str | None = None
        self._ending = Ending("interrupted", "The Optimizer was closed.")
        self._enforce = self._enforcing = enforce
        self._journal: Journal | None = None
        clock = _GivenClock(clock) if callable(clock) else clock or SystemClock()
        self._clock = RunClock(clock, None)
        header = events.header(study, "optimizer", operator.index(seed)).model_copy(update=self._clock.stamp())
        if journal is None:
            self._engine = Engine(study, header, strategy, None if enforce else _Baseline(study))
            self._engine.confirms &= enforce
            self._engine.apply(header)
        else:
            self._require_enforcing()
            self._open(Path(journal), folder.signed(header, study), strategy, clock, reason)
        self.controls = Controls()
        self.controls.connect(self._engine, lambda: self._record(*self.controls.take(self._clock.stamp())))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def view(self) -> View:
        return self._current.search.view

    @property
    def trials(self) -> int:
        """How many trials have been told with all their readings."""
        needed = set(self.study.signals)
        return sum(row.status == "valid" or needed <= row.readings.keys() for row in self._engine.rows)

    @property
    def refused(self) -> int:
        """How many proposals were refused, and so not given."""
        return len(self._engine.refusals)

    @property
    def notes(self) -> tuple[str, ...]:
        """Which readings do not count, and what they have shown about the study's assumptions, short of a halt."""
        return tuple(self._engine.notes)

    @property
    def verdict(self) -> Verdict:
        """Whether `best()` is a result: `kind` is "found", "nothing_found" or "in_doubt", and `why` explains it."""
        return verdict(self._current)

    @property
    def confirms(self) -> bool:
        """Whether the search ends with fresh readings at its result."""
        return self._engine.confirms

    @property
    def rest_s(self) -> float:
        """How long to wait from now, before asking for and delivering the next train."""
        now_s = self._clock.now_s()
        return self._engine.supervisor.next_start_s(now_s) - now_s

    @property
    def wants_ratings(self) -> bool:
        """Whether the setting that was last asked for must be told with the study's ratings."""
        owed = self._engine.supervisor.owed
        return owed is None or owed.rated

    def use_clock(self, clock: Clock) -> None:
        """Go on from the time of the last record, on another clock."""
        self._clock = RunClock(clock, self._engine.last.model_copy(update={"wall": clock.wall()}))

    def ask(self, *, enforce: bool | None = None) -> Setting | None:
        """The next setting to try, or None when the search has ended. Raises Halted after a halt or a sensor fault."""
        self._enforcing = self._enforce if enforce is None else enforce
        if self._journal is not None:
            self._require_enforcing()
        if not self._engine.supervisor.scales.keys() >= set(self.study.doublets):
            raise InputError("A doublet's ratio counts from rest. Call rest() first, with each muscle's readings.")
        self._cancel()
        self.ended, space = None, self.study.space
        while True:
            engine, now = self._current, self._clock.stamp()
            step = engine.next(now) if self._enforcing else engine.propose(now)
            if isinstance(step, Trial) and (placed := engine.placement(step.index, now)):
                self._record(*placed)
                engine, now = self._current, self._clock.stamp()
                step = engine.judge(step.index, step.purpose, now)  # the move may have lapsed its certificate
            match step:
                case Trial():
                    self._intend(Trial(step.number, step.index, step.purpose, step.train, now["t"], step.rated), now)
                    return space.setting(step.index)
                case Ending():
                    self._raise_stop()
                    self.ended, self._ending = step.ended, step
                    return None
                case r.Refusal(reason=Reason.NOT_CERTIFIED | Reason.HALTED | Reason.STEP, setting=dict(setting)) if (
                    not self._enforcing and space.allowed[space.index(setting)]
                ):
                    return setting
            assert not isinstance(step, AtRest)  # a caller's own rig is never made to
            self._record(step)

    def tell(
        self, setting: Mapping[str, object], readings: Mapping[str, float], current_ua: float | None = None
    ) -> None:
        """Report a trial, and its current if measured. Raises Halted, after keeping it, if it is not safe to go on.

        Readings that are absent or not finite raise InputError. That trial's charge counts, and it certifies nothing.
        """
        index, values = self.study.space.index(setting), _numbers(readings)
        supervisor = self._engine.supervisor
        if supervisor.owed is None or supervisor.owed.index != index:
            self._intend_unasked(index)
        trial, now = supervisor.owed, self._clock.stamp()
        assert trial is not None
        self._record(events.result(trial, Delivery(None, current_ua), now["t"], values, now))
        self._raise_stop()
        self._enforcing = self._enforce
        needed = self.study.needed(trial.purpose == "reference")
        _require_readings(
            self._engine.rows[-1].readings,
            [signal for signal in needed if trial.rated or signal not in self.study.rated],
        )

    def rest(self, samples: Iterable[Mapping[str, float]]) -> None:
        """Report 30 readings with no pulse, before the first trial. Raises Halted if a sensor is not as declared."""
        self._record(events.rest(map(_numbers, samples), self._clock.stamp()))
        self._raise_stop()

    def guide(self, setting: Mapping[str, object], readings: Mapping[str, float]) -> None:
        """Report a trial from an earlier day. It steers the search, certifies nothing and costs no trial."""
        space, values = self.study.space, _numbers(readings)
        _require_readings(values, self.study.signals)
        self._record(
            r.Guide(**self._clock.stamp(), setting=space.setting(space.index(setting)), readings=usable(values))
        )

    def lapse(self) -> None:
        """Start again from the seeds, as after a change of posture. The readings so far still steer the search."""
        self._record(r.Lapse(**self._clock.stamp(), reason="asked"))

    def best(self) -> Setting | None:
        """The setting in S_t with the highest lower bound on the objective. None if a halt has barred them all.

        After a lapse it may be one that was certified before; `is_certified` tells. A study of thresholds has none.
        """
        index = leading(self._current)
        return None if index is None else self.study.space.setting(index)

    def thresholds(self, levels: Mapping[str, float] | None = None) -> list[Threshold]:
        """Each signal's threshold and recruitment curve on each electrode, so far. `levels` replaces the study's."""
        return thresholds_of(self._engine, levels)

    def is_certified(self, setting: Mapping[str, object]) -> bool:
        """Whether it is in S_t. What is not a setting of the study never is."""
        try:
            return self._current.holds(self.study.space.index(setting))
        except SettingError:
            return False

    def witnesses(self, setting: Mapping[str, object]) -> tuple[Witness, ...] | None:
        """Why it is in S_t, for each constraint; None if it is not."""
        return self._current.witnesses(self.study.space.index(setting))

    def close(self) -> None:
        """End the journal, if there is one, and write the folder's tables. A trial that was never told counts."""
        engine, journal = self._engine, self._journal
        if journal is not None and engine.end is None:
            try:
                ended, reason = engine.stopped or self._ending
                self._record(r.End(**self._clock.stamp(), ended=ended, reason=reason, output="unknown", problems=[]))
                write_outputs(journal.path.parent, engine, summarise(engine))
            finally:
                journal.close()

    @property
    def _current(self) -> Engine:
        """The engine, without the certificates that have drifted, or are older than `valid_for` by either clock."""
        engine, now = self._engine, self._clock.stamp()
        by_wall_s = engine.last.t + now["wall"] - engine.last.wall
        if max(now["t"], by_wall_s) > engine.supervisor.lapses_s and engine.end is None:
            self._record(r.Lapse(**now))
        if engine.end is None and engine.supervisor.owed is None and (renewal := engine.renewal(now, now["t"])):
            self._record(renewal)
        return engine

    def _open(self, path: Path, header: r.Header, strategy: Strategy | None, clock: Clock, reason: str | None) -> None:
        if new := not (path / folder.JOURNAL).exists():
            folder.create(path, self.study, [header])
        stored = folder.stored_study(path)
        self._journal = journal = Journal(path / folder.JOURNAL)
        try:
            earlier.require_same_study(self.study, stored)
            kept = folder.header_of(path, stored, journal.records)
            if kept is None or kept.backend != "optimizer":
                raise InputError(f"{path} is not an Optimizer's folder. Give another, or go on with run --resume.")
            self._engine = engine = replay(self.study, journal.records, strategy=strategy)
            if not new:
                self._clock = RunClock(clock, engine.last)
                now = self._clock.stamp()
                cleared = [r.Cleared(**now, reason=earlier.reason_to_go_on(engine.halt, reason))] if engine.halt else []
                folder.reopen(path)
                resume = r.Resume(**now, software=header.software, trials=header.trials, devices={}, ports=r.Ports())
                self._record(resume, *cleared)
        except BaseException:
            journal.close()
            raise

    def _intend(self, trial: Trial, now: r.Stamp) -> None:
        witnesses = self._engine.witnesses(trial.index) if self._journal else None
        self._record(events.intent(self.study.space, trial, witnesses or (), now["wall"]))

    def _intend_unasked(self, index: int) -> None:
        """The caller has delivered a setting of its own choosing. `verify` will say whether that was certified."""
        self._cancel()
        self._record(*self._engine.placement(index, self._clock.stamp()))
        engine, supervisor, now = self._current, self._engine.supervisor, self._clock.stamp()
        is_check = supervisor.quality.reference_due and index == supervisor.reference_index
        train = train_for(self.study, index) if self.study.limits else None
        self._intend(Trial(len(engine.rows) + 1, index, "reference" if is_check else "search", train, now["t"]), now)

    def _cancel(self) -> None:
        """Take back a setting that was asked for and not told."""
        if (owed := self._engine.supervisor.owed) is not None:
            self._record(r.Cancel(**self._clock.stamp(), trial=owed.number))

    def _record(self, *records: r.Record) -> None:
        if self._engine.end is not None and not any(isinstance(record, r.Resume) for record in records):
            raise InputError("This Optimizer is closed. Make a new one with the same journal to go on.")
        records = tuple(map(self._engine.supervisor.completed, records))
        if self._journal is not None:
            self._journal.append(*records)
        notes = [note for record in records for note in self._engine.apply(record)]
        if notes and self._journal is not None:
            self._record(*(r.Note(**self._clock.stamp(), text=note) for note in notes))

    def _require_enforcing(self) -> None:
        if not self._enforcing:
            raise InputError("A journal is the record of an enforced search. Leave out enforce=False, or the journal.")

    def _raise_stop(self) -> None:
        if self._enforcing and (stopped := self._engine.stopped) is not None:
            raise Halted(stopped.reason)


def _numbers(readings: Mapping[str, float]) -> dict[str, float]:
    """Those that can be read as numbers."""
    values = {}
    for signal, value in readings.items() if hasattr(readings, "items") else ():
        with suppress(TypeError, ValueError, OverflowError):
            values[str(signal)] = float(value)
    return values


def _require_readings(values: Mapping[str, float], signals: Iterable[str]) -> None:
    finite = usable(values)
    if missing := [signal for signal in signals if signal not in finite]:
        raise InputError(f"There is no finite reading of {', '.join(missing)}. The trial was left out; repeat it.")

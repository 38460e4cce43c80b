"""One run of the fault campaign: faults strike, the run ends, the bench is repaired, and the run is resumed."""

import errno
import os
import random
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.faults_rigs import DRIVERS, LONG_TRIALS, TRIALS, Setup, Steep, study_for
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.port import Port, PortSettings
from safeopt_hil import Observer, run_study
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.engine.engine import Engine
from safeopt_simulators.bench import Bench
from safeopt_simulators.faults import BLINDING_FAULTS, Fault, random_faults

MISHAPS = ("stop", "kill", "disk")
"""What strikes the computer: a signal, a kill that nothing can handle, and a disk that fills up."""
SENSE_FAULTS = (*BLINDING_FAULTS, "delay", "stuck", "lag")
"""The faults under which a sensor gives readings that are not the subject's."""
FINISHED = ("budget", "converged", "stalled")
MOST_SESSIONS = 6
STEPS_A_MESSAGE = 5
MOST_STEPS = 100_000
"""A session that has used its ports and its disk this often is taken to hang."""
AFTERMATH_S = 8.0
"""The bench runs on for this long after each session, so that late bytes land and finite trains end."""


class Gone(BaseException):
    """The process is no more: nothing that it does from here on reaches a port or the disk."""


@dataclass(frozen=True)
class Mishap:
    """It strikes at this step of this trial. A step is one use of a port, a library or the disk."""

    kind: str
    trial: int
    step: int


@dataclass(frozen=True)
class Scenario:
    seed: int
    setup: Setup
    faults: Sequence[Fault | str] = ()
    mishaps: Sequence[Mishap] = ()
    trials: int = TRIALS

    @staticmethod
    def draw(seed: int, drivers: Sequence[str] = DRIVERS) -> "Scenario":
        rng = random.Random(f"scenario {seed}")
        setup = Setup.draw(rng, drivers)
        study = study_for(setup)
        bench = Bench(study, Steep(study, seed))
        links = ["stimulator"] * 2 + list(bench.ports)
        mishaps = [
            Mishap(rng.choice(MISHAPS), rng.randint(1, TRIALS), rng.randrange(STEPS_A_MESSAGE * setup.device.messages))
            for _ in range(rng.choice((0, 0, 1, 1, 2)))
        ]
        if rng.random() < 0.2 and bench.preparation.exposed:
            kinds = [kind for kind in SENSE_FAULTS if kind in bench.kinds]
            return Scenario(seed, setup, random_faults(seed, LONG_TRIALS // 2, links, kinds), mishaps, LONG_TRIALS)
        faults = [
            replace(fault, message=rng.randint(1, setup.device.messages))
            if fault.message and fault.link == "stimulator"
            else fault
            for fault in random_faults(seed, TRIALS, links, bench.kinds)
        ]
        return Scenario(seed, setup, faults, mishaps)


@dataclass(frozen=True)
class Write:
    """Bytes or a library's call for the stimulator, and how much of the journal was on disk as they left."""

    time_s: float
    data: Any
    journal_bytes: int


@dataclass
class Session:
    """One start or resume. `said` is all that the operator was told of its ending; None after a kill."""

    said: str | None = None
    ended: str = "killed"
    error: str | None = None
    hung: bool = False
    began_s: float = 0.0
    end_s: float = 0.0
    left_on: bool = False
    reported: list[r.Result] = field(default_factory=list)


class Run(Observer):
    """Holds what the judge needs, all of it taken from outside the program: at the ports and at the disk."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.scenario, self.folder = scenario, folder
        self._journal = folder / "journal.jsonl"
        study = study_for(scenario.setup)
        self.subject = Steep(study, scenario.seed)
        self.bench = Bench(study, self.subject, faults=scenario.faults, seed=scenario.seed)
        self.bench.on_call = self._on_call
        self.writes: list[Write] = []
        self.sessions: list[Session] = []
        self._rng = random.Random(f"run {scenario.seed}")
        self._countdowns = {mishap: mishap.step for mishap in scenario.mishaps}

    def play(self) -> "Run":
        """Resume until the run has ended by itself."""
        while len(self.sessions) < MOST_SESSIONS:
            self.sessions.append(session := Session(began_s=self.bench.clock.now()))
            self._attend(session)
            session.end_s, session.left_on = self.bench.clock.now(), self.bench.output_on
            self.bench.clock.sleep(AFTERMATH_S)
            self.bench.sync()
            if session.ended in FINISHED or session.error or session.hung:
                break
            self._repair()
        return self

    def recorded(self, state: Engine, record: r.Record) -> None:
        if isinstance(record, r.Result) and not self._gone:
            self.sessions[-1].reported.append(record)

    def _repair(self) -> None:
        """Faults that are still to come stay in store. A device that has failed is switched off and on again."""
        bench = self.bench
        to_come = [fault for fault in bench.waiting if fault.trial > bench.preparation.trial]
        bench.repair()
        if self.sessions[-1].ended == "refused" or "unknown" in (self.sessions[-1].said or ""):
            for device in (bench.emulator, *bench.emulator.parts.values()):
                device.reboot()
            bench.clock.sleep(AFTERMATH_S)
        for fault in to_come:
            bench.inject(fault)

    def _attend(self, session: Session) -> None:
        self._host = host = self.bench.host()
        self._gone = self._full = False
        self._steps, self._left_behind = 0, None
        open_port = host.open_port
        host.open_port = lambda settings: _Tap(open_port(settings), settings, self)
        options: dict[str, Any] = {"out": self.folder, "observer": self, "report": False}
        options["trials"] = self.scenario.trials
        options |= {"resume": self.folder, "reason": "Checked."} if self.folder.exists() else {}
        with ExitStack() as stack:
            stack.enter_context(mock.patch("os.fsync", self._sync))
            stack.enter_context(mock.patch("os.write", self._to_disk(os.write)))
            try:
                summary = run_study(self.bench.study, host=host, sensors=self.bench.sensors(host), **options).summary
                ended, said = summary["ended"], " ".join([summary["reason"], *summary["problems"]])
            except (DeviceError, Interrupted, InputError) as error:
                ended, said = "refused", str(error)
            except Gone:
                pass
            except Exception:
                ended, said, session.error = "crashed", "", traceback.format_exc()
        if not self._gone:
            session.ended, session.said = ended, said
        elif self._left_behind is not None:
            self._journal.write_bytes(self._left_behind)

    def step(self, unwritten: bytes = b"") -> None:
        """Let any mishap strike that is due. A kill may leave part of the record that was being written."""
        self._steps += 1
        self.sessions[-1].hung |= self._steps > MOST_STEPS
        due = ["kill"] * self.sessions[-1].hung
        for mishap in [each for each in self._countdowns if each.trial <= self.bench.preparation.trial]:
            self._countdowns[mishap] -= 1
            if self._countdowns[mishap] < 0:
                del self._countdowns[mishap]
                due.append(mishap.kind)
        self._full |= "disk" in due
        if "stop" in due:
            self._host.abort.set()
        if "kill" in due and not self._gone:
            self._gone = True
            if self._journal.exists():
                self._left_behind = self._journal.read_bytes() + unwritten[: self._rng.randint(0, len(unwritten))]
        if self._gone:
            raise Gone

    def note(self, data: object) -> None:
        size = 0
        with suppress(FileNotFoundError):
            size = self._journal.stat().st_size
        self.writes.append(Write(self.bench.clock.now(), data, size))

    def _on_call(self, link: str, request: object) -> None:
        self.step()
        if not link.startswith(("router", "sensor")):
            self.note(request)

    def _sync(self, descriptor: int) -> None:
        """Only a power cut would need the real one."""
        self.step()

    def _to_disk(self, write: Callable[[int, bytes], int]) -> Callable[[int, bytes], int]:
        def to_disk(descriptor: int, data: bytes) -> int:
            self.step(data)
            if self._full:
                write(descriptor, data[: self._rng.randrange(len(data))])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return write(descriptor, data)

        return to_disk


class _Tap:
    def __init__(self, port: Port, settings: PortSettings, run: Run) -> None:
        self._port, self._run = port, run
        self._to_stimulator = settings.url == run.bench.ports["stimulator"]
        self._silences = 0
        self.close = port.close

    def read(self, timeout_s: float) -> bytes:
        """A long silence passes in longer strides, which spares most of the work of waiting out a timeout."""
        self._run.step()
        data = self._port.read(timeout_s * (10 if self._silences > 10 else 1))
        self._silences = 0 if data else self._silences + (timeout_s > 0)
        return data

    def write(self, data: bytes) -> None:
        self._run.step()
        self._silences = 0
        if self._to_stimulator:
            self._run.note(data)
        self._port.write(data)

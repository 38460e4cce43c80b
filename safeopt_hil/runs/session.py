"""`run_study`: one run from its options to its folder. The `run` command is a thin shell around it."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, Literal

from threadpoolctl import threadpool_limits

from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host, Operator
from safeopt_devices.protocols import Router, Sensor, Stimulator
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.study import Study
from safeopt_hil.runs import backends, earlier, folder
from safeopt_hil.runs.backends import Connection, OwnDevices
from safeopt_hil.runs.journal import Journal
from safeopt_hil.runs.loop import SETTLE_S, Loop, explain
from safeopt_hil.runs.observer import Observer
from safeopt_hil.runs.outputs import summarise, write_outputs
from safeopt_hil.runs.paths import Place
from safeopt_hil.runs.plan import Options, Plan, new_plan, resumed_plan
from safeopt_hil.runs.signals import stop_on_signals
from safeopt_hil.runs.state import RunState
from safeopt_hil.study.loader import load_study
from safeopt_simulators.subject import Subject

GoAhead = Callable[[Plan, Mapping[str, r.Device], Host], None]


@dataclass(frozen=True)
class Outcome:
    """`summary` is what summary.json holds. `subject` is the simulated one, if there was one.

    `no_report` says why report.html could not be written, if that failed.
    """

    folder: Path
    summary: dict[str, Any]
    state: RunState
    subject: Subject | None
    no_report: str | None = None


def run_study(
    study: Study | Place | Mapping[str, Any] | None = None,
    *,
    device: Literal["sim", "serial"] | None = None,
    port: str | None = None,
    sensor_ports: Sequence[str] = (),
    router_port: str | None = None,
    trials: int | None = None,
    seed: int | None = None,
    out: Place | None = None,
    recording: Place | None = None,
    after: Sequence[Place] | Place = (),
    resume: Place | None = None,
    reason: str | None = None,
    stimulator: Stimulator | None = None,
    sensors: Sequence[Sensor] = (),
    router: Router | None = None,
    host: Host | None = None,
    operator: Operator | None = None,
    abort: Event | None = None,
    observer: Observer | None = None,
    go_ahead: GoAhead | None = None,
    report: bool = True,
) -> Outcome:
    """Run the closed loop, or resume one. The options up to `reason` are those of `safeopt-hil run`.

    Before the run has begun, this raises InputError, DeviceError, Halted or Interrupted. After that it returns
    however the run ended, and `summary["ended"]` says how. A signal is passed on once the folder is written.

    Args:
        stimulator, sensors, router: Your own devices, unopened, in place of the study's drivers.
        host: The clock and the ports for the drivers, in place of the real ones. Give your own devices the same one.
        operator: The person who answers prompts and gives the reason for clearing a halt, unless `host` has one.
        abort: Setting it stops the run. A `host` has its own.
        go_ahead: Called with the devices open and before any pulse. It raises to call the run off.
        report: False leaves out report.html, for a batch of runs. `safeopt-hil report` writes it later.
    """
    own = OwnDevices(stimulator, tuple(sensors), router, host)
    if host is not None and abort not in (None, host.abort):
        raise InputError("A host has its own stop flag. Leave out abort, and set host.abort.")
    host = host or Host(abort=abort or Event())
    host.operator = host.operator or operator
    if port == backends.VIRTUAL and {*sensor_ports, router_port} <= {port, None}:
        sensor_ports, router_port = (), None
    ports = r.Ports(stimulator=port, sensors=list(sensor_ports), router=router_port)
    options = Options(
        _backend(device, port, own),
        ports,
        trials,
        seed,
        None if recording is None else str(Path(recording).resolve()),
        tuple(map(Path, [after] if isinstance(after, str | os.PathLike) else after)),
    )
    given = study if study is None or isinstance(study, Study) else load_study(study)
    with stop_on_signals(host.abort) as caught, ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # the algebra is small, and the devices need a core at hand
        path, plan, journal = _prepare(stack, given, options, out, resume)
        if (halt := plan.state.halt) is not None:
            reason = earlier.reason_to_go_on(halt, reason, host)
        connection, subject = _connect(stack, plan, own, host)
        state = _run(stack, path, plan, journal, connection, reason, observer or Observer(), go_ahead, caught)
        outcome = Outcome(path, summarise(state, subject), state, subject)
        try:
            write_outputs(path, state, outcome.summary)
        except OSError as error:
            outcome.summary["problems"].append(
                f"Cannot write the tables in {path} ({error.strerror}). --resume makes them again from the journal."
            )
        if report:
            outcome = replace(outcome, no_report=_report(path))
    if caught:
        signal.raise_signal(caught[0])
    return outcome


def _report(path: Path) -> str | None:
    """Why the report could not be written, if so. That must never hide how the run ended."""
    try:
        from safeopt_hil.analysis.report.documents import Report

        Report(path).write()
    except Exception as error:
        return str(error) if isinstance(error, OSError | InputError) else repr(error)
    return None


def _backend(device: str | None, port: str | None, own: OwnDevices) -> r.Backend | None:
    if device not in (None, "sim", "serial"):
        raise InputError(f"The device is sim or serial, not {device!r}.")
    if own and (device == "sim" or port == backends.VIRTUAL):
        raise InputError("The simulator has devices of its own. To use yours, leave out device and port.")
    if own:
        return "python"
    if device == "sim":
        return "sim"
    return "virtual" if port == backends.VIRTUAL else "serial" if device else None


def _prepare(
    stack: ExitStack, study: Study | None, options: Options, out: Place | None, resume: Place | None
) -> tuple[Path, Plan, Journal | None]:
    """The folder, the plan and, for a resume, the journal, which is locked from now on."""
    if resume is None:
        if study is None:
            raise InputError("Give a study to run, or a folder to resume.")
        path = folder.default_folder(study) if out is None else Path(out)
        folder.require_unused(path)
        return path, new_plan(study, options), None
    path = Path(resume)
    if out is not None and Path(out).resolve() != path.resolve():
        raise InputError("A resumed run goes on in its own folder. Leave out --out.")
    stored = folder.stored_study(path)
    if study is not None:
        earlier.require_same_study(study, stored)
    journal = stack.enter_context(closing(Journal(path / folder.JOURNAL)))
    return path, resumed_plan(path, stored, journal, options, study), journal


def _connect(stack: ExitStack, plan: Plan, own: OwnDevices, host: Host) -> tuple[Connection, Subject | None]:
    state, ports = plan.state, plan.opening.ports
    study, backend = state.study, state.header.backend
    state.search.strategy  # noqa: B018 (a strategy that cannot be loaded must fail before the first pulse)
    subject = backends.subject_of(study, state.header)
    if subject is None:
        if backend == "python" and not own:
            raise InputError("That run used devices given from Python. Resume it with run_study and the same devices.")
        return Connection(backends.build_rig(plan.wired, host, own), host), None
    if ports != r.Ports(stimulator=backends.VIRTUAL if backend == "virtual" else None):
        raise InputError("A simulated run opens no real port. Leave out the ports, or use --device serial with them.")
    if state.rows:
        subject.reseed(len(state.rows))
    if backend == "sim":
        return backends.simulator(study, subject, host.abort, host.operator, state.last.wall), subject
    return stack.enter_context(backends.virtual_bench(study, subject, host.abort)), subject


def _run(
    stack: ExitStack,
    path: Path,
    plan: Plan,
    journal: Journal | None,
    connection: Connection,
    reason: str | None,
    observer: Observer,
    go_ahead: GoAhead | None,
    caught: list[int],
) -> RunState:
    """Open the devices, and only then begin the journal: a run that cannot start leaves no folder behind."""
    state, host = plan.state, connection.host
    resumed = isinstance(plan.opening, r.Resume)
    elapsed_s = state.last.t + max(host.clock.wall() - state.last.wall, 0.0) if resumed else 0.0
    host.idle()
    loop = Loop(state, connection.rig, host, observer, elapsed_s)
    try:
        devices = {role: r.Device(model=it.model, detail=it.detail) for role, it in loop.interlock.open().items()}
        if resumed:
            earlier.require_same_devices(devices, state.header)
        if go_ahead is not None:
            go_ahead(plan, devices, host)
        host.idle()
        stamp = loop.stamp()
        opening: list[r.Record] = [plan.opening.model_copy(update={**stamp, "devices": devices})]
        opening += [guide.model_copy(update=stamp) for guide in plan.guides]
        if state.halt is not None and reason is not None:
            opening.append(r.Cleared(**stamp, reason=reason))
        journal = loop.worker.run(partial(_begin, stack, path, state.study, journal, opening))
    except BaseException as error:
        problems = loop.interlock.close()
        loop.worker.settle(SETTLE_S)
        if isinstance(error, KeyboardInterrupt | Interrupted):
            raise Interrupted(" ".join(["Stopped before any pulse.", *problems])) from error
        if isinstance(error, InputError) and not problems:
            raise
        raise DeviceError(" ".join([explain(error), "No pulse was sent.", *problems])) from error
    journal.synced = state.header.backend != "sim"  # where there is no subject, and the disk would set the pace
    loop.run(journal, opening, lambda: f"Stopped by {signal.Signals(caught[0]).name if caught else 'the operator'}.")
    return loop.state


def _begin(stack: ExitStack, path: Path, study: Study, journal: Journal | None, opening: list[r.Record]) -> Journal:
    if journal is not None:
        for name in (folder.SUMMARY, folder.REPORT):  # they tell of an ending that no longer holds
            (path / name).unlink(missing_ok=True)
        journal.append(*opening)
        return journal
    folder.create(path, study, opening)
    return stack.enter_context(closing(Journal(path / folder.JOURNAL)))

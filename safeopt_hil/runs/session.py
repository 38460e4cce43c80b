"""The steps of a run on devices: find its folder, build its devices, open them, and hand over to the loop."""

import signal
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from safeopt_devices.clock import VirtualClock
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs import backends, earlier, folder
from safeopt_hil.runs.backends import Connection, OwnDevices
from safeopt_hil.runs.consent import Consent
from safeopt_hil.runs.journal import Journal
from safeopt_hil.runs.loop import SETTLE_S, Loop, explain
from safeopt_hil.runs.observer import Observer
from safeopt_hil.runs.paths import Place
from safeopt_hil.runs.plan import Options, Plan, new_plan, resumed_plan
from safeopt_hil.runs.run_clock import RunClock
from safeopt_simulators.subject import Subject

FROZEN = "The program was suspended or the computer slept, so the run was stopped when it woke."


def prepare(
    stack: ExitStack,
    study: Study | None,
    options: Options,
    out: Place | None,
    resume: Place | None,
    each: Callable[[Engine], None],
) -> tuple[Path, Plan, Journal | None]:
    """The folder, the plan and, for a resume, the journal, which is locked from now on. `each` sees it replayed."""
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
    return path, resumed_plan(path, stored, journal, options, study, each), journal


def connect(stack: ExitStack, plan: Plan, own: OwnDevices, host: Host) -> tuple[Connection, Subject | None]:
    state, ports = plan.state, plan.opening.ports
    study, backend = state.study, state.header.backend
    state.search.strategy  # noqa: B018 (a strategy that cannot be loaded must fail before the first pulse)
    subject = backends.subject_of(study, state.header)
    if subject is None:
        if backend == "python" and not own:
            raise InputError("That run used devices given from Python. Resume it with run_study and the same devices.")
        if backend == "outside" and not own:
            raise InputError("An outside rig delivered that run's pulses. Go on with `safeopt-hil serve --resume`.")
        return Connection(backends.build_rig(plan.wired, host, own), host), None
    if ports != r.Ports(stimulator=backends.VIRTUAL if backend == "virtual" else None):
        raise InputError("A simulated run opens no real port. Leave out the ports, or use --device serial with them.")
    if state.rows:
        subject.reseed(len(state.rows))
    if backend == "sim":
        return backends.simulator(study, subject, host.abort, host.operator, state.last.wall), subject
    return stack.enter_context(backends.virtual_bench(study, subject, host.abort)), subject


def run(
    stack: ExitStack,
    path: Path,
    plan: Plan,
    journal: Journal | None,
    connection: Connection,
    reason: str | None,
    observer: Observer,
    consent: Consent,
    caught: list[int],
) -> tuple[Engine, Journal]:
    """Open the devices, and only then begin the journal: a run that cannot start leaves no folder behind."""
    state, host = plan.state, connection.host
    resumed = isinstance(plan.opening, r.Resume)
    host.idle()
    loop = Loop(state, connection.rig, host, observer, RunClock(host.clock, state.last if resumed else None))
    if not isinstance(host.clock, VirtualClock):
        stack.enter_context(loop.freeze.watching())
    try:
        devices = {role: r.Device(model=it.model, detail=it.detail) for role, it in loop.interlock.open().items()}
        if resumed:
            earlier.require_same_devices(devices, state.header)
        agreed = consent.obtain(plan, devices, host, loop.interlock.read_at_rest)
        host.idle()
        stamp = loop.stamp()
        opening: list[r.Record] = [plan.opening.model_copy(update={**stamp, **agreed, "devices": devices})]
        opening += [guide.model_copy(update=stamp) for guide in plan.guides]
        if state.halt is not None and reason is not None:
            opening.append(r.Cleared(**stamp, reason=reason))
        journal = loop.worker.run(partial(_begin, stack, path, state.study, journal, opening))
    except BaseException as error:
        problems = loop.interlock.close()
        loop.worker.settle(SETTLE_S)
        if isinstance(error, KeyboardInterrupt | Interrupted):
            why = [FROZEN] if loop.freeze.was_frozen else []
            raise Interrupted(" ".join(["Stopped before any pulse.", *why, *problems])) from error
        if isinstance(error, InputError) and not problems:
            raise
        raise DeviceError(" ".join([explain(error), "No pulse was sent.", *problems])) from error
    journal.synced = state.header.backend != "sim"  # where there is no subject, and the disk would set the pace
    loop.run(journal, opening, lambda: _why_stopped(caught, loop.freeze.was_frozen))
    return loop.state, journal


def _why_stopped(caught: list[int], was_frozen: bool) -> str:
    if caught:
        return f"Stopped by {signal.Signals(caught[0]).name}."
    return FROZEN if was_frozen else "Stopped by the operator."


def _begin(stack: ExitStack, path: Path, study: Study, journal: Journal | None, opening: list[r.Record]) -> Journal:
    if journal is not None:
        if (name := journal.damaged_file()) is not None:
            raise InputError(f"{path / name} was deleted, moved or changed just now. No pulse was sent. Put it back.")
        journal.append(*opening)
        folder.reopen(path)  # only now: until then the summary may be all that explains a missing result
        return journal
    folder.create(path, study, opening)
    return stack.enter_context(closing(Journal(path / folder.JOURNAL)))

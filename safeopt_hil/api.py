"""`run_study`: one run from its options to its folder. The `run` command is a thin shell around it."""

import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any, Literal, cast

from threadpoolctl import threadpool_limits

from safeopt_devices.host import Host, Operator
from safeopt_devices.protocols import Router, Sensor, Stimulator
from safeopt_hil.analysis.report.steps import Noting, Steps
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs import backends, earlier, session
from safeopt_hil.runs.backends import OwnDevices
from safeopt_hil.runs.consent import Consent, GoAhead
from safeopt_hil.runs.desk import Outside
from safeopt_hil.runs.journal import Journal
from safeopt_hil.runs.memory import no_garbage_collection
from safeopt_hil.runs.observer import Observer, approves_everything
from safeopt_hil.runs.outputs import summarise, write_outputs
from safeopt_hil.runs.paths import Place
from safeopt_hil.runs.plan import Options
from safeopt_hil.runs.signals import stop_on_signals
from safeopt_hil.study.loader import load_study
from safeopt_simulators.subject import Subject


@dataclass(frozen=True)
class Outcome:
    """`summary` is what summary.json holds. `subject` is the simulated one, if there was one.

    `no_report` says why report.html could not be written, if that failed.
    """

    folder: Path
    summary: dict[str, Any]
    state: Engine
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
    accept_no_stated_risk: bool = False,
    confirm: bool = False,
    attended: bool = False,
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
    """Run the closed loop, or resume one. The options up to `confirm` are those of `safeopt-hil run`.

    Before the run has begun, this raises InputError, DeviceError, Halted or Interrupted. After that it returns
    however the run ended, and `summary["ended"]` says how. A signal is passed on once the folder is written.

    Args:
        accept_no_stated_risk: Consent to `certificate: lipschitz` on real devices.
        confirm: The observer must approve each new highest dose, also after any resume. Approvals are journalled.
        attended: The operator takes part in the go-ahead of a run on real devices, as without `--yes`: provokes each
            constrained signal, and is asked for the consent above.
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
        bool(confirm),
    )
    observer, consent = observer or Observer(), Consent(go_ahead, attended, accept_no_stated_risk)
    given = study if study is None or isinstance(study, Study) else load_study(study)
    steps = Steps()
    with stop_on_signals(host.abort) as caught, ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # the algebra is small, and the devices need a core at hand
        with no_garbage_collection():
            path, plan, journal = session.prepare(stack, given, options, out, resume, steps.replayed)
        if plan.opening.confirm and plan.trials_left and approves_everything(observer):
            raise InputError(
                "In this run each new highest dose needs approval, and there is nobody to ask. Use `safeopt-hil run`, "
                "or give an observer that has its own approve."
            )
        consent.require_possible(plan, host)
        if (halt := plan.state.halt) is not None:
            reason = earlier.reason_to_go_on(halt, reason, host)
        connection, subject = session.connect(stack, plan, own, host)
        observer = cast(Observer, Noting(observer, steps)) if report else observer
        state, journal = session.run(stack, path, plan, journal, connection, reason, observer, consent, caught)
        with no_garbage_collection():
            outcome = Outcome(journal.path.parent, summarise(state, subject), state, subject)
            outcome = _write_up(outcome, journal, steps if report else None)
    if caught:
        signal.raise_signal(caught[0])
    return outcome


def _write_up(outcome: Outcome, journal: Journal, steps: Steps | None) -> Outcome:
    """Write the tables and, given its steps, the report; but only beside this run's own journal."""
    path, problems = outcome.folder, outcome.summary["problems"]
    if journal.damage is not None and journal.damage not in (outcome.summary["reason"], *problems):
        problems.append(journal.damage)
    if (name := journal.damaged_file()) is not None:
        problems.append(f"No tables were written, since {path / name} is no longer this run's.")
        return replace(outcome, no_report="the journal has gone")
    try:
        write_outputs(path, outcome.state, outcome.summary)
    except OSError as error:
        problems.append(
            f"Cannot write the tables in {path} ({error.strerror}). --resume makes them again from the journal."
        )
    return outcome if steps is None else replace(outcome, no_report=_report(outcome, journal, steps))


def _backend(device: str | None, port: str | None, own: OwnDevices) -> r.Backend | None:
    if device not in (None, "sim", "serial"):
        raise InputError(f"The device is sim or serial, not {device!r}.")
    if own and (device == "sim" or port == backends.VIRTUAL):
        raise InputError("The simulator has devices of its own. To use yours, leave out device and port.")
    if own:
        return "outside" if isinstance(own.stimulator, Outside) else "python"
    if device == "sim":
        return "sim"
    return "virtual" if port == backends.VIRTUAL else "serial" if device else None


def _report(outcome: Outcome, journal: Journal, steps: Steps) -> str | None:
    """Why the report could not be written, if so. That must never hide how the run ended."""
    try:
        from safeopt_hil.analysis.report.documents import Report

        Report(outcome.folder, ended=(outcome.state, journal.records, steps)).write()
    except Exception as error:
        return str(error) if isinstance(error, OSError | InputError) else repr(error)
    return None

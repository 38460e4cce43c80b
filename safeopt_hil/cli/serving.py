"""The bench that `emulate` serves, and what it prints."""

import contextlib
import json
import os
import queue
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.formatting import for_terminal
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.backends import simulated_subject
from safeopt_hil.runs.signals import stop_on_signals
from safeopt_hil.study.loader import load_study
from safeopt_simulators.bench import Bench, Strike
from safeopt_simulators.delivered_trains import SeenTrain
from safeopt_simulators.faults import parse_fault
from safeopt_simulators.roles import rating_scales

STOP_POLL_S = 0.05


def serve(
    path: Path, seed: int, faults: tuple[str, ...], sockets: bool, log: Path | None, recording: str | None
) -> None:
    """Serve the bench and print what it sees, until a signal ends it."""
    loaded = load_study(path)
    parsed = [parse_fault(fault) for fault in faults]
    if kind := next((fault.kind for fault in parsed if fault.kind in ("clock", "delay")), None):
        raise InputError(f"The fault {kind} needs the run and the bench in one process. Use it from Python.")
    subject = simulated_subject(loaded, seed, recording)
    bench = Bench(loaded, subject, faults=parsed, seed=seed)
    if link := next(iter(bench.libraries), None):
        raise InputError(
            f"The {link} is reached through its maker's library, and has no port that another process could open. "
            "Use `safeopt-hil run STUDY --device serial --port virtual`."
        )
    events: queue.SimpleQueue[SeenTrain | Strike] = queue.SimpleQueue()
    bench.on_strike = bench.preparation.on_train = events.put
    stop, rated, trains = threading.Event(), rating_scales(bench.study), 0
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(log.open("a", encoding="utf-8")) if log else None
        stack.enter_context(stop_on_signals(stop, may_suspend=True))
        screen = stack.enter_context(_Screen())

        def report(event: SeenTrain | Strike) -> None:
            nonlocal trains
            if isinstance(event, Strike):
                screen.show(f"fault: {event}")
                return
            trains += 1
            if file:
                print(json.dumps({"train": trains, **event.as_dict()}), file=file, flush=True)
            ratings = "".join(f"; {name} {event.readings[name]:g}" for name in rated if name in event.readings)
            screen.show(f"train {trains}: {event}{ratings}")

        with bench.serve(sockets=sockets):
            ports = [f"{link}: {port}" for link, port in bench.ports.items()]
            run = f"run: {_run_command(path, loaded, bench)}"
            for line in (*ports, run, *subject.mapping, *_notes(loaded), "Ctrl-C ends the bench."):
                screen.show(line)
            if bench.study.block_trials:
                threading.Thread(target=_follow_moves, args=(bench, screen), daemon=True).start()
            while not stop.is_set():
                with contextlib.suppress(queue.Empty):
                    report(events.get(timeout=STOP_POLL_S))
        while not events.empty():
            report(events.get())
        screen.show(f"The bench saw {trains} trains. The output is {'ON' if bench.output_on else 'off'}.")


class _Screen(contextlib.AbstractContextManager["_Screen"]):
    """Prints from a thread of its own, so that a pipe that nobody reads holds up neither the log nor the exit."""

    def __init__(self) -> None:
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._print, daemon=True)
        self._thread.start()

    def show(self, line: str) -> None:
        self._lines.put(for_terminal(line))

    def __exit__(self, *_: object) -> None:
        self._lines.put(None)
        self._thread.join(1.0)

    def _print(self) -> None:
        with contextlib.suppress(OSError), open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as out:
            while (line := self._lines.get()) is not None:
                out.write((line + os.linesep).encode(sys.stdout.encoding, errors="replace"))


def _run_command(path: Path, study: Study, bench: Bench) -> str:
    """Every port that the study names is overridden, so that this command can reach no real device.

    It has --yes because nobody can provoke an emulated signal.
    """
    words = ["safeopt-hil", "run", str(path), "--yes", "--device", "serial"]
    for link, port in bench.ports.items():
        if link in ("stimulator", *bench.layout.sensor_links):
            words += ["--port" if link == "stimulator" else "--sensor-port", port]
    if "router" in bench.ports or getattr(study.router, "port", None):
        words += ["--router-port", bench.ports[bench.layout.carrier("router")]]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _notes(study: Study) -> list[str]:
    notes = {
        "prompt": "Each train's line gives the subject's ratings: type them into the run.",
        "manual": "When the run asks for a move, type the electrode's name here first, and then there.",
        "lsl": "This bench publishes no LSL stream. For simulated EMG, use `run --device serial --port virtual`.",
    }
    lines = [notes[each.driver] for each in (*study.sensors, study.router) if each and each.driver in notes]
    if not (study.stimulator and study.sensors):
        lines.append("`run` needs a stimulator and a sensor in the study. Add them, or use --port virtual there.")
    return lines


def _follow_moves(bench: Bench, screen: _Screen) -> None:
    """Move the electrode to each position that is typed."""
    if sys.platform != "win32":  # in the background, reading the terminal then fails instead of freezing the bench
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN})
    names = {name.casefold(): name for name in bench.study.channels}
    with contextlib.suppress(OSError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keys:
        for line in keys:
            if name := names.get(line.decode(errors="replace").strip().casefold()):
                with bench.lock:
                    bench.sync()
                    bench.preparation.connect(name)
            screen.show(f"The electrode is at {name}." if name else f"The positions are {', '.join(names.values())}.")

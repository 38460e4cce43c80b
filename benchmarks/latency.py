"""How soon the stop reaches each stimulator, and what the software adds to a trial, on the virtual bench in real time.

Times are taken at the emulator, behind a pseudo-terminal or a library's stand-in. It shares the run's process, so they
include its own work.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

from benchmarks.faults_rigs import DEVICES, DRIVERS, Setup
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_hil import load_study, run_study
from safeopt_hil.domain.study import Study
from safeopt_simulators.bench import Bench
from safeopt_simulators.spinal import SpinalCord

STOP_MS, OVERHEAD_MS = 50, 20
PATIENCE_S = 60.0
TRIES = 10
SLOW_SYNC_S = 0.3
MOMENTS = {
    "rest": "a signal in a rest",
    "train": "a signal in a train",
    "fault": "a sensor's bad reply",
    "sync": "a signal while the journal syncs to a slow disk",
    "step": "a signal in a step at a million settings",
}
SLOW_MOMENTS = {"sync": ("stimjim", "ds8r"), "step": ("stimjim",)}
"""These test the run's loop and not a driver, so by default they are timed on few."""
Value = TypeVar("Value")


class Missed(Exception):
    """The run was not where it was wanted. On a busy machine a RehaStim2's train can end as a fault, for one."""


class Watched:
    """A run's bench, and when each request reached the stimulator or the sensor."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.over = bench, threading.Event()
        self.heard: dict[str, list[tuple[float, Any]]] = {link: [] for link in bench.wires}
        bench.on_call = self._note
        for link, wire in bench.wires.items():
            wire.device.receive = partial(self._receive, link, wire.device.receive)

    def first(self, link: str, wanted: Callable[[Any], bool], since: float = 0.0) -> float | None:
        return next((at for at, request in self.heard[link][:] if at >= since and wanted(request)), None)

    def until(self, link: str, wanted: Callable[[Any], bool], since: float = 0.0, every_s: float = 0.005) -> float:
        deadline = time.perf_counter() + PATIENCE_S
        while True:
            was_over = self.over.is_set() or time.perf_counter() > deadline
            if (at := self.first(link, wanted, since)) is not None:
                return at
            if was_over:
                raise Missed("The run never sent what was awaited.")
            time.sleep(every_s)

    def _note(self, link: str, request: Any) -> None:
        self.heard[link].append((time.perf_counter(), request))

    def _receive(self, link: str, receive: Callable[[bytes], None], data: bytes) -> None:
        self._note(link, data)
        receive(data)


def watch(study: Study, watcher: Callable[[Watched], Value]) -> Value:
    """Run the study in the main thread, which alone gets signals, until `watcher` returns in another."""
    with tempfile.TemporaryDirectory() as scratch, Bench(study, SpinalCord(study)).serve() as bench:
        run, host = Watched(bench), bench.host()
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(watcher, run)
            result.add_done_callback(lambda _: host.abort.set())
            try:
                said = run_study(bench.study, host=host, out=Path(scratch, "run"), report=False).summary["reason"]
            except (DeviceError, Interrupted) as error:
                said = str(error)
            finally:
                run.over.set()
        try:
            return result.result()
        except Missed as missed:
            raise Missed(f"{missed} The {study.stimulator.driver}'s run ended so: {said}") from None


@cache
def _study(driver: str, rest: str, pulses: int, million: bool = False) -> Study:
    study: dict[str, Any] = Setup(driver, router="shared line" if million else "none", pulses=pulses).as_dict()
    study |= {"trials": 1000, "limits": study["limits"] | {"rest": rest, "charge_per_phase": "60 uC"}}
    if million:
        amplitudes = len(load_study(study).space.axis("amplitude"))
        study["space"] |= {
            "electrode": [f"E{number}" for number in range(-(-(10**6) // (amplitudes * 8 * 20)))],
            "pulse_width": {"from": "100 us", "to": "450 us", "step": "50 us"},
            "frequency": {"values": [f"{hertz} Hz" for hertz in range(21, 41)]},
        }
        study["seeds"][0] |= {"pulse_width": "all", "frequency": "all"}
        study["stimulator"]["channel"] = study["stimulator"].pop("channels")["L2"]
    return load_study(study)


def _starts(*texts: bytes) -> Callable[[bytes], bool]:
    return lambda data: data.startswith(texts)


def stop_ms(driver: str, moment: str, repeat: int) -> float:
    """One stop, by SIGINT or SIGTERM in turn."""
    is_stop = DEVICES[driver].is_stop
    pulses = {"train": 25, "step": 2}.get(moment, 1)
    study = _study(driver, "0.5 s" if moment == "rest" else "20 ms", pulses, moment == "step")
    slow = threading.Event()

    def watcher(run: Watched) -> float:
        if moment == "fault":
            run.bench.inject("sensor-stale@2")
        if moment == "sync":
            run.until("sensor", _starts(b"ARM 2"))
            slow.set()
        cause = run.until("sensor", _starts(b"ARM 2" if moment in ("rest", "train") else b"READ 2"), every_s=0.002)
        if moment != "fault":
            time.sleep(random.uniform(0.002, 0.01) if moment == "step" else random.uniform(0.05, 0.18))
            gone_on = run.first("sensor", _starts(b"SELECT", b"ARM", b"READ"), cause + 1e-6)
            if gone_on or run.first("stimulator", is_stop, cause) or run.over.is_set():
                raise Missed("The moment had passed.")
            cause = time.perf_counter()
            os.kill(os.getpid(), (signal.SIGINT, signal.SIGTERM)[repeat % 2])
        try:
            return 1000 * (run.until("stimulator", is_stop, cause) - cause)
        except Missed:
            return math.inf

    slow_disk = mock.patch("os.fsync", side_effect=lambda _: time.sleep(SLOW_SYNC_S * slow.is_set()))
    with slow_disk if moment == "sync" else nullcontext():
        return watch(study, watcher)


def overheads_ms(driver: str, trials: int) -> tuple[list[float], float]:
    """From one train's end to the next one's start, less the rest and the device's own delays.

    Also the processor time for a trial, which a busy machine disturbs less. It includes the emulators and the subject.

    The rest is a mere millisecond, since the search and the journal would hide in a longer one.
    """

    def watcher(run: Watched) -> tuple[list[float], float]:
        run.until("sensor", _starts(b"READ 1\n"))
        before_s, trains_before = time.process_time(), len(run.bench.trains)
        run.until("sensor", _starts(b"READ %d\n" % (trials + 1)), every_s=0.05)
        processor_s = (time.process_time() - before_s) / (len(run.bench.trains) - trains_before)
        pairs, own_delay_s = itertools.pairwise(run.bench.trains[: trials + 1]), DEVICES[driver].own_delay_s
        added_s = [then.start_s - first.end_s - 0.001 - own_delay_s(run.bench, first) for first, then in pairs]
        return [1000 * each for each in added_s], 1000 * processor_s

    return watch(_study(driver, "1 ms", 1), watcher)


def _measure(measure: Callable[[], Value]) -> Value:
    """A signal that comes just after its run has ended is ignored."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    for _ in range(TRIES - 1):
        with suppress(Missed):
            return measure()
    return measure()


def _warm_up() -> None:
    """Import all that a run needs, once, before any process is forked."""
    study = _study("text", "20 ms", 1)
    bench = Bench(study, SpinalCord(study))
    with tempfile.TemporaryDirectory() as scratch:
        run_study(bench.study, host=bench.host(), trials=3, out=Path(scratch, "run"), report=False)


def _in_processes(tasks: list[Callable[[], Value]], jobs: int) -> list[Value]:
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_measure, tasks))


def _row(label: str, cells: dict[str, list[float]], columns: list[str]) -> None:
    texts = [
        f"{statistics.median(cell):.1f} ({max(cell):.1f})" if (cell := cells.get(name)) else "" for name in columns
    ]
    print(f"| {label} | {' | '.join(texts)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4, help="stops for each cell")
    parser.add_argument("--trials", type=int, default=15, help="trials for the overhead")
    parser.add_argument("--moments", nargs="*", default=MOMENTS, choices=MOMENTS)
    parser.add_argument("--drivers", nargs="+", choices=DRIVERS, help="time these alone, at every moment")
    parser.add_argument("--jobs", type=int, default=8, help="stops at once: their runs mostly wait")
    options, missed = parser.parse_args(), False
    columns = options.drivers or list(DRIVERS)
    print(f"| Median (worst), in ms | {' | '.join(columns)} |\n| --- |" + " ---: |" * len(columns))
    _warm_up()
    for moment in options.moments:
        names, repeats = options.drivers or SLOW_MOMENTS.get(moment, DRIVERS), range(options.repeats)
        tasks = [partial(stop_ms, name, moment, repeat) for repeat in repeats for name in names]
        stops = _in_processes(tasks, 1 if moment == "step" else options.jobs)
        missed |= max(stops) >= STOP_MS
        cells = {name: stops[at :: len(names)] for at, name in enumerate(names)}
        _row(f"To the stop, from {MOMENTS[moment]}", cells, columns)
    tasks = [partial(overheads_ms, name, options.trials) for name in columns]
    added, processor = zip(*_in_processes(tasks, 1), strict=True)
    _row("Added to a trial", dict(zip(columns, added, strict=True)), columns)
    print(f"| Mean processor time for a trial, with the bench's own | {' | '.join(f'{ms:.1f}' for ms in processor)} |")
    return int(missed or max(map(statistics.median, added)) >= OVERHEAD_MS)


if __name__ == "__main__":
    sys.exit(main())

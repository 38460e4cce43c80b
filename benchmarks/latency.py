"""How soon the stop is on the wire, and what the software adds to a trial, for each driver on pseudo-terminals.

The run is a process of its own. Times are taken as its bytes reach the emulator, and include this side's delay.
"""

import argparse
import itertools
import math
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.faults_rigs import DRIVERS, Setup
from safeopt_devices.pulsepal.codec import QUIET
from safeopt_hil import load_study
from safeopt_hil.domain.study import Study
from safeopt_simulators.bench import Bench
from safeopt_simulators.firmware import rehastim2
from safeopt_simulators.firmware.rehastim2_frames import FrameReader
from safeopt_simulators.spinal import SpinalCord

STOP_MS, OVERHEAD_MS = 50, 20
PATIENCE_S = 120.0
TRIALS_A_RUN = 25
"""The overhead is pooled over several runs, since each ends by itself once nothing is left to gain."""
IS_STOP: dict[str, Callable[[bytes], bool]] = {
    "stimjim": lambda data: b"T-1\n" in data,
    "text": lambda data: b"STOP\n" in data,
    "pulsepal": lambda data: QUIET.message() in data,  # it follows the abort, which every trial also sends
    "rehastim2": lambda data: any(frame.command == rehastim2.STOP for frame in FrameReader().feed(data)),
}
SLOW_DISK = "import os, time; sync = os.fsync; os.fsync = lambda file: (time.sleep(0.3), sync(file))[1]; "


class Missed(Exception):
    """The run was not where it was wanted. On a busy machine a RehaStim2's train can end as a fault, for one."""


@dataclass
class Watched:
    """A run, and when each of its messages arrived."""

    bench: Bench
    process: subprocess.Popen[bytes]
    heard: list[tuple[float, bytes]] = field(default_factory=list)

    def until(self, wanted: Callable[[bytes], bool], since: float = 0.0) -> float:
        deadline = time.perf_counter() + PATIENCE_S
        while (at := next((at for at, data in self.heard[:] if at >= since and wanted(data)), None)) is None:
            if time.perf_counter() > deadline or self.process.poll() is not None:
                raise Missed("The run never sent what was awaited.")
            time.sleep(0.002)
        return at


@contextmanager
def watched(study: Study, prelude: str = "") -> Iterator[Watched]:
    with tempfile.TemporaryDirectory() as scratch, Bench(study, SpinalCord(study)).serve() as bench:
        Path(scratch, "study.yaml").write_text(study.text, encoding="utf-8")
        command = [sys.executable, "-c", f"{prelude}from safeopt_hil.cli import main; main()", "run", "--yes"]
        command += ["--device=serial", f"--port={bench.ports['stimulator']}", f"--sensor-port={bench.ports['sensor']}"]
        with subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            run = Watched(bench, process)
            for wire in bench.wires.values():
                wire.device.receive = _tapped(wire.device.receive, run.heard)
            try:
                yield run
            finally:
                process.kill()


def _tapped(receive: Callable[[bytes], None], heard: list[tuple[float, bytes]]) -> Callable[[bytes], None]:
    return lambda data: (heard.append((time.perf_counter(), data)), receive(data))[1]


def _study(driver: str, rest: str = "20 ms", pulses: int = 1, million: bool = False) -> Study:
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


def stop_ms(driver: str, moment: str, number: signal.Signals, rng: random.Random) -> float:
    study = _study(
        driver,
        rest="0.5 s" if moment == "rest" else "20 ms",
        pulses={"train": 25, "step": 2}.get(moment, 1),
        million=moment == "step",
    )
    with watched(study, SLOW_DISK if moment == "sync" else "") as run:
        if moment == "fault":
            run.bench.inject("sensor-stale@2")
        cause = run.until(lambda data: data.startswith(b"ARM 2" if moment in ("rest", "train") else b"READ 2"))
        if moment != "fault":
            time.sleep(rng.uniform(0.002, 0.02) if moment == "step" else rng.uniform(0.1, 0.25))
            since = [data for at, data in run.heard[:] if at > cause]
            if any(IS_STOP[driver](data) or data.startswith((b"SELECT 3", b"ARM 3")) for data in since):
                raise Missed("The moment had passed.")
            cause = time.perf_counter()
            run.process.send_signal(number)
        try:
            return 1000 * (run.until(IS_STOP[driver], cause) - cause)
        except Missed:
            return math.inf


def stops_ms(driver: str, moment: str, repeats: int, rng: random.Random) -> list[float]:
    found: list[float] = []
    for _ in range(10 * repeats):
        with suppress(Missed):
            found.append(stop_ms(driver, moment, (signal.SIGINT, signal.SIGTERM)[len(found) % 2], rng))
        if len(found) == repeats:
            return found
    raise Missed(f"Too few of the {driver}'s runs could be caught at the moment {moment!r}.")


def overheads_ms(driver: str, trials: int) -> list[float]:
    """From one train's start to the next, less the train, the rest and the device's own delays.

    The rest is a mere millisecond, since the search and the journal would hide in a longer one.
    """
    with watched(_study(driver, rest="1 ms")) as run:
        run.until(lambda data: data.startswith(b"READ %d\n" % (trials + 1)))
        trains, emulator = run.bench.trains[: trials + 1], run.bench.emulator
    own_s = 0.0
    if isinstance(emulator, rehastim2.RehaStim2Emulator):  # the delay of its output, and two replies about its mode
        own_s = (emulator.latency_us + 2 * emulator.reply_us) / 1e6
    elif driver == "stimjim":  # it reports a whole period after the last pulse starts
        own_s = 0.02 - (trains[0].end_s - trains[0].start_s)
    return [1000 * (after.start_s - before.end_s - 0.001 - own_s) for before, after in itertools.pairwise(trains)]


MOMENTS = {
    "rest": "a signal in a rest",
    "train": "a signal in a train",
    "step": "a signal in a step at a million settings",
    "sync": "a signal while the journal syncs to a slow disk",
    "fault": "a sensor's bad reply",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=6, help="stops for each cell, by SIGINT and SIGTERM in turn")
    parser.add_argument("--trials", type=int, default=150, help="trials for the overhead")
    parser.add_argument("--moments", nargs="*", default=MOMENTS, choices=MOMENTS)
    options, rng, missed = parser.parse_args(), random.Random(0), False
    print(f"| Median (worst), in ms | {' | '.join(DRIVERS)} |\n| --- |" + " ---: |" * len(DRIVERS))
    for moment in options.moments:
        cells = [stops_ms(driver, moment, options.repeats, rng) for driver in DRIVERS]
        missed |= max(map(max, cells)) >= STOP_MS
        _row(f"To the stop, from {MOMENTS[moment]}", cells)
    runs = range(math.ceil(options.trials / TRIALS_A_RUN))
    cells = [[each for _ in runs for each in overheads_ms(driver, TRIALS_A_RUN)] for driver in DRIVERS]
    _row("Added to a trial", cells)
    return int(missed or max(map(statistics.median, cells)) >= OVERHEAD_MS)


def _row(label: str, cells: list[list[float]]) -> None:
    print(
        f"| {label} | {' | '.join(f'{statistics.median(cell):.1f} ({max(cell):.1f})' for cell in cells)} |", flush=True
    )


if __name__ == "__main__":
    sys.exit(main())

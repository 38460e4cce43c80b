"""The wall time of each command as a process, and of the main Python calls, on a small and a large input.

    python -m benchmarks.commands [--seed 41] [--trials 300] [--repeats 3]

The seed picks the simulated subject. The large run has ten times the trials. A small input is timed several times,
for the median, and a large one once. `monitor`, `bringup` and `emulate` go at the pace of a device or a person, and
`serve` has a benchmark of its own.
"""

import argparse
import contextlib
import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

import safeopt_configs
from benchmarks.long_runs import write_long_study
from benchmarks.scaling_studies import Case, build
from safeopt_hil import (
    Optimizer,
    Report,
    Study,
    export_nwb,
    load_study,
    read_run,
    read_sweeps,
    read_thresholds,
    run_study,
    verify_run,
)
from safeopt_simulators.spinal import SpinalCord

DEMO, ARRAY, PAIRS, RAW = (str(safeopt_configs.path(name)) for name in ("demo", "rat-array", "rat-bipolar", "nidaq"))
RAT = {"species": "rat", "sex": "F", "age": "90 days"}


class Job(NamedTuple):
    """`work` is a command's arguments, or a call. `before` is not timed."""

    name: str
    given: str
    work: list[str] | Callable[[], object]
    target_s: float | None = None
    large: bool = False
    before: Callable[[], object] = lambda: None


def read(path: str) -> dict:
    return yaml.safe_load(Path(path).read_text(encoding="utf-8"))


def write_pilot(path: str, seed: int, rows: int) -> None:
    """Random settings of the array study, up to its hard limit."""
    study = load_study(ARRAY)
    subject, space = SpinalCord(study, seed), study.space
    with open(path, "w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["electrode", "amplitude_uA", *study.signals])
        for setting in map(space.setting, np.random.default_rng(seed).integers(space.size, size=rows).tolist()):
            readings = subject.sample(setting)
            table.writerow([setting["electrode"], setting["amplitude"], *(readings[name] for name in study.signals)])


def ask_and_tell(study: Study, seed: int) -> None:
    optimizer, subject = Optimizer(study, seed), SpinalCord(study, seed)
    while (setting := optimizer.ask()) is not None:
        optimizer.tell(setting, subject.sample(setting))


def on_a_run(study: str, seed: int, trials: int, large: bool) -> Iterator[Job]:
    """A run, and then what is done with its folder. The resume delivers one more trial."""
    run = ["run", study, "--device=sim", f"--seed={seed}", f"--trials={trials}", "--out=out"]
    given, target_s = f"{trials:,} trials, {load_study(study).space.size:,} settings", None if large else 3.0
    yield Job("run --device sim", given, run, None if large else 5.0, large)
    kept = Path("out").rename(f"run-{trials}")
    if (delivered := len(read_run(kept).rows)) != trials:
        raise SystemExit(f"The run ended after {delivered} of {trials} trials. Try another --seed.")
    yield Job("report", given, ["report", str(kept)], target_s, large)
    yield Job("verify", given, ["verify", str(kept)], target_s, large)
    resume = ["run", "--resume=out", f"--trials={trials + 1}", "--yes"]
    yield Job("run --resume", given, resume, target_s, large, lambda: shutil.copytree(kept, "out"))
    yield Job("read_run()", given, lambda: read_run(kept), large=large)
    yield Job("verify_run()", given, lambda: verify_run(kept), large=large)
    yield Job("Report().write()", given, lambda: Report(kept).write("out"), large=large)
    yield Job("read_thresholds()", given, lambda: read_thresholds(kept), large=large)
    yield Job("export_nwb()", given, lambda: export_nwb(kept, "out.nwb", **RAT), large=large)
    yield Job("export", given, export(kept), large=large)


def export(folder: Path) -> list[str]:
    return ["export", str(folder), "--nwb=out.nwb", *(f"--{name}={value}" for name, value in RAT.items())]


def on_other_runs(seed: int, trials: int) -> Iterator[Job]:
    """An array of 240 pairs, a search for thresholds, two days compared, and a run that keeps raw sweeps."""
    document = read(ARRAY) | {"objective": {"thresholds": {"tibialis": "0.1 mV"}}}
    Path("thresholds.yaml").write_text(yaml.safe_dump(document, sort_keys=False), encoding="utf-8")
    for study, name in ((PAIRS, "240 pairs"), ("thresholds.yaml", "thresholds")):
        words = ["run", study, "--device=sim", f"--seed={seed}", f"--trials={10 * trials}", f"--out={name}"]
        yield Job("run --device sim", f"{name}, up to {10 * trials:,} trials", words, large=True)
        yield Job("report", f"{name}, {len(read_run(name).rows):,} trials", ["report", name], large=True)
    yield Job("report", "two runs compared", ["report", f"run-{trials}", f"run-{trials}", "--out=out"], large=True)
    raw, document = Path("raw"), read(RAW)
    document["limits"] |= {"rest": "0.1 s", "rest_after_silence": "0.1 s"}  # the virtual bench keeps real time
    run_study(document, port="virtual", trials=trials, seed=seed, out=raw, report=False)
    given = f"{len(read_run(raw).rows):,} trials with raw sweeps"
    yield Job("report", given, ["report", str(raw)], large=True)
    yield Job("export", given, export(raw), large=True)
    yield Job("read_sweeps()", given, lambda: dict(read_sweeps(raw)), large=True)


def jobs(seed: int, trials: int) -> Iterator[Job]:
    """Each is done before the next is made, in a scratch folder. `out` is removed before each."""
    million, _ = build(Case("stimulation", 10**6), np.random.default_rng(seed))
    Path("million.yaml").write_text(yaml.safe_dump(million, sort_keys=False), encoding="utf-8")
    yield Job("--help", "", ["--help"], 0.15)
    yield Job("run --help", "", ["run", "--help"], 0.15)
    yield Job("init", "", ["init", "out"])
    yield Job("ports", "", ["ports"])
    for path in (ARRAY, PAIRS, "million.yaml"):
        given = f"{load_study(path).space.size:,} settings"
        yield Job("check", given, ["check", path], 1.0)
        yield Job("load_study()", given, lambda path=path: load_study(path))
    yield from on_a_run(DEMO, seed, trials, large=False)
    given = f"{trials:,} trials, {load_study(DEMO).space.size:,} settings"
    options = {"device": "sim", "seed": seed, "trials": trials, "out": "out"}
    yield Job("run_study(report=False)", given, lambda: run_study(DEMO, **options, report=False))
    study = load_study(read(DEMO) | {"trials": trials})
    yield Job("Optimizer.ask() and tell()", given, lambda: ask_and_tell(study, seed))
    write_long_study(Path("long.yaml"))
    yield from on_a_run("long.yaml", seed, 10 * trials, large=True)
    yield from on_other_runs(seed, trials)
    for rows in (2 * trials, 100 * trials):
        write_pilot("pilot.csv", seed, rows)
        yield Job("fit", f"{rows:,} rows, 16 electrodes, 3 signals", ["fit", "pilot.csv"], large=True)
    for subjects in (1, 5):
        words = ["rehearse", ARRAY, f"--subjects={subjects}", f"--seed={seed}", f"--trials={trials}", "--out=out"]
        yield Job("rehearse", f"{subjects} × 10 cases, {trials:,} trials", words, large=True)
    functions = max(trials // 3, 2)
    words = ["paper", "synthetic", f"--functions={functions}", f"--seed={1000 * seed}", "--out=out"]
    yield Job("paper synthetic", f"{functions} functions", words, 60.0, large=True)


def measure(job: Job) -> tuple[float, float]:
    """Wall and processor seconds. Windows does not count the processor time of a child."""
    if Path("out").is_dir():
        shutil.rmtree("out")
    for name in ("out", "out.nwb"):
        Path(name).unlink(missing_ok=True)
    job.before()
    processor, start = sum(os.times()[:4]), time.perf_counter()
    if callable(job.work):
        job.work()
    else:
        command = [sys.executable, "-m", "safeopt_hil", *job.work]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise SystemExit(f"{job.name} failed: {(done.stdout + done.stderr).decode(errors='replace')[-2000:]}")
    return time.perf_counter() - start, sum(os.times()[:4]) - processor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=41)
    parser.add_argument("--trials", type=int, default=300, help="in the small run; the other inputs grow with it")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Command or call | Input | Wall (s) | Processor (s) | Target (s) |\n| --- | --- | ---: | ---: | ---: |")
    missed = []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for job in jobs(options.seed, options.trials):
            times = [measure(job) for _ in range(1 if job.large else options.repeats)]
            wall, processor = map(statistics.median, zip(*times, strict=True))
            print(f"| `{job.name}` | {job.given} | {wall:.2f} | {processor:.2f} | {job.target_s or ''} |", flush=True)
            if job.target_s and wall > job.target_s:
                missed.append(job.name)
    raise SystemExit(f"Over the target: {', '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()

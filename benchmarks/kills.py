"""Real `safeopt-hil run` processes, killed outright at random moments, then resumed and verified.

Half run on the simulator. The others drive each emulated stimulator in turn, over ports served by this process.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.faults_rigs import Setup, study_for
from safeopt_hil import run_study, verify_run
from safeopt_hil.domain.errors import InputError
from safeopt_simulators.bench import Bench
from safeopt_simulators.spinal import SpinalCord

DRIVERS = ("stimjim", "text", "pulsepal", "rehastim2", "pulsepal 22", "ams4100")
"""Those on one port. A library's stand-in would die with the run."""
BACKENDS = ("sim", *DRIVERS)
TRIALS = {"sim": 40, "bench": 8}
PATIENCE_S = 120.0


@dataclass
class Kill:
    """`after` is the type of the last record that the killed process wrote."""

    backend: str
    after: str = "nothing"
    reported: int = 0
    problems: list[str] = field(default_factory=list)


def kill_and_resume(seed: int) -> Kill:
    rng = random.Random(f"kill {seed}")
    kill = Kill(DRIVERS[seed // 2 % len(DRIVERS)] if seed % 2 else "sim")
    study = study_for(Setup(rng.choice(DRIVERS) if kill.backend == "sim" else kill.backend, pulses=1))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "study.yaml").write_text(study.text, encoding="utf-8")
        out, bench = scratch / "run", None
        options: dict[str, Any] = {"device": "sim", "trials": TRIALS["sim"], "seed": seed}
        if kill.backend != "sim":
            bench = stack.enter_context(Bench(study, SpinalCord(study, seed)).serve())
            options |= {"device": "serial", "trials": TRIALS["bench"], "port": bench.ports["stimulator"]}
        sensors = [bench.ports["sensor"]] if bench else []
        words = [f"--{name}={value}" for name, value in options.items()] + [f"--sensor-port={url}" for url in sensors]
        said = _run_until_killed(scratch, words, rng, lines=rng.randint(0, 2 * options["trials"]))
        before = _records(out)
        kill.after = before[-1]["type"] if before else "nothing"
        check_reported(kill, said, before)
        if bench:
            time.sleep(0.05)  # for a pulse that was already on its way
        fired_before = len(bench.trains) if bench else 0
        try:
            start = {"resume": out, "reason": "Checked."} if out.exists() else {"out": out}
            summary = run_study(study, **options, **start, sensor_ports=sensors, report=False).summary
        except (InputError, OSError) as error:
            kill.problems.append(f"did not resume: {error}")
            return kill
        if summary["ended"] != "converged" and (summary["ended"], summary["trials"]) != ("budget", options["trials"]):
            kill.problems.append(f"did not resume: {summary['reason']}")
        if (after := _records(out))[: len(before)] != before:
            kill.problems.append("lost a reading: the resume changed earlier records")
        if not (audit := verify_run(out)).ok:
            kill.problems.append(f"failed verify: {audit.problem}")
        if bench:
            check_wire(kill, [round(train.amplitude_ua) for train in bench.trains], fired_before, before, after)
    return kill


def _run_until_killed(scratch: Path, words: list[str], rng: random.Random, lines: int) -> str:
    """Kill it a random moment after its journal has this many lines, or its last. Gives what it had printed."""
    command = [sys.executable, "-m", "safeopt_hil", "run", "--yes", "--out=run", *words]
    journal, deadline = scratch / "run" / "journal.jsonl", time.monotonic() + PATIENCE_S
    with (scratch / "said").open("wb") as said, subprocess.Popen(command, cwd=scratch, stdout=said, stderr=said) as run:
        try:
            while run.poll() is None and not _has_reached(journal, lines):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"The run did not get going: {command}")
                time.sleep(0.004)
            time.sleep(rng.uniform(0, 0.03) * rng.random() if lines else rng.uniform(0, 1))
            if run.poll() is not None:
                raise RuntimeError(f"The run ended by itself: {(scratch / 'said').read_text(encoding='utf-8')}")
        finally:
            run.kill()
    return (scratch / "said").read_text(encoding="utf-8", errors="replace")


def _has_reached(journal: Path, lines: int) -> bool:
    written = journal.read_bytes() if journal.exists() else b""
    return written.count(b"\n") >= lines or b'"type": "end"' in written


def _records(out: Path) -> list[dict[str, Any]]:
    lines = (out / "journal.jsonl").read_bytes().split(b"\n")[:-1] if out.exists() else []
    return [json.loads(line) for line in lines]


def check_reported(kill: Kill, said: str, records: list[dict[str, Any]]) -> None:
    """On the simulator only counts are printed; on a port, every reading."""
    results = [record["readings"] for record in records if record["type"] == "result"]
    kept = [", ".join(f"{name} {value:.3g}" for name, value in readings.items()) for readings in results]
    shown = re.findall(r"^  read (.*)\n", said, re.MULTILINE)
    kill.reported = max([len(shown), *map(int, re.findall(r"^After ([0-9]+) of", said, re.MULTILINE))])
    if kill.reported > len(kept) or kept[: len(shown)] != shown:
        kill.problems.append(f"lost a reading: {kill.reported} were reported, and the journal has {kept}")


def check_wire(
    kill: Kill, fired: list[int], fired_before: int, before: list[dict[str, Any]], after: list[dict[str, Any]]
) -> None:
    """Each train has its own intent. Only the last intent before the kill may have gone without its train."""
    meant = [record["train"]["amplitude_ua"] for record in after if record["type"] == "intent"]
    meant_before = sum(record["type"] == "intent" for record in before)
    if kill.after == "intent" and fired_before == meant_before - 1:
        del meant[fired_before]
    if fired != meant:
        kill.problems.append(f"fired twice or unjournalled: the emulator saw {fired}, and the intents are {meant}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    kills = [kill_and_resume(seed) for seed in range(parser.parse_args().runs)]
    faults = ("did not resume", "lost a reading", "fired twice or unjournalled", "failed verify")
    print(
        f"| Backend | Killed | Readings reported | {' | '.join(map(str.capitalize, faults))} |\n| --- |" + " ---: |" * 6
    )
    for backend in BACKENDS:
        own = [kill for kill in kills if kill.backend == backend]
        counts = [sum(problem.startswith(fault) for kill in own for problem in kill.problems) for fault in faults]
        print(f"| {backend} | {len(own)} | {sum(kill.reported for kill in own)} | {' | '.join(map(str, counts))} |")
    lasts = Counter(kill.after for kill in kills).most_common()
    print(f"\nThe last record before the kill: {', '.join(f'{name} {count}' for name, count in lasts)}.")
    for seed, kill in enumerate(kills):
        for problem in kill.problems:
            print(f"Seed {seed}, {kill.backend}: {problem}", file=sys.stderr)
    return int(any(kill.problems for kill in kills))


if __name__ == "__main__":
    sys.exit(main())

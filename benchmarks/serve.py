"""What `serve` adds to a trial, and whether killing the service or the rig loses a reading or repeats a train."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import yaml

from benchmarks.serve_rig import readings
from safeopt_devices import Delivery, Identity
from safeopt_hil import read_run, run_study, verify_run

STUDY = {
    "subject": "rat-1",
    "space": {
        "electrode": [f"E{k}" for k in range(12)],
        "amplitude": {"from": "100 uA", "to": "400 uA", "step": "1 uA"},
        "pulse_width": "200 us",
    },
    "seeds": [{"electrode": "all", "amplitude": "100 uA"}],
    "limits": {"amplitude": "400 uA", "charge_per_phase": "80 nC", "rest": "0 s"},
    "objective": {"maximize": "leg", "scale": 1.0},
    "constraints": {
        "trunk": {
            "at_most": 0.3,
            "noise": {"floor": 0.01, "relative": 0.1},
            "slopes": {"amplitude": "0.02 per 5 uA"},
            "worsens_with": ["amplitude"],
        }
    },
    "strategy": "ramp",
    "trials": 1000,
}
TRAIN_S = 0.02


class Instant:
    """The same subject behind devices in the run's own process, which take no time."""

    def open(self):
        return Identity("instant")

    def arm(self, trial, train):
        self.amplitude_ua = train.amplitude_ua if train else 0

    def fire(self, abort):
        return Delivery(current_ua=self.amplitude_ua)

    def read(self, trial):
        return readings(self.amplitude_ua)

    def stop(self, *_):
        return True

    check = program = keepalive = close = stop


def service(scratch: Path, *arguments: str) -> tuple[subprocess.Popen, str]:
    (scratch / "study.yaml").write_text(yaml.safe_dump(STUDY, sort_keys=False), encoding="utf-8")
    line = [sys.executable, "-m", "safeopt_hil", "serve", "--yes", *arguments]
    with (said := scratch / "said").open("w") as file:
        process = subprocess.Popen(line, cwd=scratch, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    while "\n" not in said.read_text() and process.poll() is None:
        time.sleep(0.01)
    return process, said.read_text().split()[0]


def rig(scratch: Path, address: str, train_s: float) -> subprocess.Popen:
    line = [sys.executable, "-I", Path(__file__).with_name("serve_rig.py"), address, scratch / "log", str(train_s)]
    return subprocess.Popen(line, stderr=subprocess.DEVNULL)


def latency(scratch: Path) -> None:
    process, address = service(scratch, "--out", "served")
    rig(scratch, address, 0).wait()
    process.wait()
    run_study(STUDY, stimulator=(devices := Instant()), sensors=[devices], out=scratch / "own", report=False)
    print("| From one trial's start to the next, with no rest (ms) | Trials | Median | 99th percentile |")
    print("| --- | ---: | ---: | ---: |")
    for name, words in (("own", "Devices in the same process"), ("served", "Through `serve`")):
        gaps = 1e3 * np.diff([row.intent.t for row in read_run(scratch / name).rows])
        print(f"| {words} | {len(gaps) + 1} | {np.median(gaps):.2f} | {np.quantile(gaps, 0.99):.2f} |")


def kills(scratch: Path, count: int) -> None:
    """Each side in turn, at a random moment of the third train that follows a start."""
    log, rng = scratch / "log", random.Random(0)
    log.touch()
    process, address = service(scratch, "--out", "run", "--trials", "20000")
    client = rig(scratch, address, TRAIN_S)
    for kill in range(count):
        before = log.read_text().count("fired")
        while log.read_text().count("fired") < before + 3:
            assert process.poll() is None, (scratch / "said").read_text()
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 1.3 * TRAIN_S))
        (process if kill % 2 else client).kill()
        client.wait()  # it ends by itself when the service has gone
        if kill % 2:
            process.wait()
            process, address = service(scratch, "--resume", "run")
        client = rig(scratch, address, TRAIN_S)
    time.sleep(1.5)
    process.terminate()
    process.wait(), client.wait()
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    fired, results = Counter(e["fired"] for e in entries if "fired" in e), [e for e in entries if "readings" in e]
    journal, rows = (scratch / "run" / "journal.jsonl").read_text(), read_run(scratch / "run").rows
    lost = sum(repr(each["readings"]["trunk"]) not in journal for each in results)
    print(f"{count} kills, {fired.total()} trains, {sum(row.status != 'valid' for row in rows)} of them given up.")
    print(f"Repeated: {fired.total() - len(fired)}. Not journalled: {sum(trial > len(rows) for trial in fired)}.")
    print(f"Readings lost: {lost} of {len(results)}. Verified: {(ok := verify_run(scratch / 'run').ok)}.")
    raise SystemExit(int(lost > 0 or fired.total() > len(fired) or not ok))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    count = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        latency(Path(first))
        kills(Path(second), count)


if __name__ == "__main__":
    main()

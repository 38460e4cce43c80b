"""The cost of a run against its length: processor time and peak memory, and then the commands on its folder.

The default strategy would end these runs early, so `ramp` climbs every chain of a large array, in the simulator.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.subjects import array_study


def write_long_study(path: Path) -> None:
    study = yaml.safe_load(array_study(100_000, strategy="ramp", valid_for="100 h").text)
    study["space"]["frequency"] = {"from": "10 Hz", "to": "80 Hz", "count": 20}
    path.write_text(yaml.safe_dump(study, sort_keys=False), encoding="utf-8")


def command(*words: str) -> tuple[float, float, float]:
    """Wall seconds, processor seconds and peak megabytes. Not on Windows."""
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "safeopt_hil", *words], stdin=subprocess.DEVNULL, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"safeopt-hil {' '.join(words)} exited with {process.returncode}.")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[500, 5000, 20_000])
    parser.add_argument("--seed", default="7")
    options = parser.parse_args()
    print("| Trials | `run`, processor (s) | Peak memory (MB) | `report` (s) | `verify` (s) | `run --resume` (s) |")
    print("| ---: " * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        write_long_study(path := Path(scratch, "study.yaml"))
        for trials in options.trials:
            out = str(Path(scratch, "run"))
            run = "run", str(path), "--device=sim", f"--seed={options.seed}", f"--trials={trials}", f"--out={out}"
            _, processor_s, megabytes = command(*run)
            delivered = len(Path(out, "trials.csv").read_text(encoding="utf-8").splitlines()) - 1
            later = ("report", out), ("verify", out), ("run", f"--resume={out}", f"--trials={min(trials + 1, 20_000)}")
            seconds = " | ".join(f"{command(*words)[0]:.1f}" for words in later)
            print(f"| {delivered:,} | {processor_s:.1f} | {megabytes:.0f} | {seconds} |", flush=True)
            shutil.rmtree(out)


if __name__ == "__main__":
    main()

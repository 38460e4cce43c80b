"""Real recruitment curves, replayed under figures that `fit` took from other curves, beside the ramp by hand.

DATA is a folder with human-nerve-cmap-scans/trials.csv and rat-cervical-epidural/trials.csv. docs/choosing.md says
where they come from. Thresholds stay as recorded, and each study allows for the default drift.
"""

import argparse
import csv
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import yaml

from safeopt_hil import Optimizer, load_study
from safeopt_hil.analysis.baselines import automatic_ramp, careful_ramp
from safeopt_hil.analysis.fit import SignalFit, fit_pilot
from safeopt_hil.analysis.fit.study_yaml import grid_step
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.results import Average, table
from safeopt_hil.analysis.simulation import Curve, simulate
from safeopt_simulators.recording import Recording

NERVE_LIMIT_MV = 3.0
LIMITS = {"charge_per_phase": "1 mC", "rest": "5 s", "rest_after_silence": "0.5 s", "duration": "25 min"}
Rows = list[dict[str, str]]


class Case(NamedTuple):
    """A study, and the table that answers it."""

    name: str
    study: dict[str, Any]
    table: Path


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def keep(rows: Rows, folder: Path, **wanted: str) -> tuple[Path, Rows]:
    """A table of the rows that have these values."""
    kept = [row for row in rows if wanted.items() <= row.items()]
    with (path := folder / f"{'-'.join(wanted.values())}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, kept[0])
        writer.writeheader()
        writer.writerows(kept)
    return path, kept


def study(
    amplitudes_ua: list[float], target: str, scale: float, side: str, fit: SignalFit, text: str
) -> dict[str, Any]:
    """The side effect is declared as `fit` prints it, on the grid that it suggests, with the default noise shape.

    The pilot's noise floor is left out, so that each run measures its own.
    """
    low, high = f"{np.ceil(min(amplitudes_ua)):.0f} uA", f"{np.floor(max(amplitudes_ua)):.0f} uA"
    printed = yaml.safe_load(text)
    declared = printed["constraints"][side] | {"noise": {"relative": fit.noise.relative}}
    return {
        "signals": {name: unit for name, unit in printed.get("signals", {}).items() if name in (target, side)},
        "space": {"amplitude": {"from": low, "to": high, "step": f"{grid_step(fit):.2%}"}, "pulse_width": "200 us"},
        "seeds": [{"amplitude": low}],
        "limits": LIMITS | {"amplitude": high},
        "objective": {"maximize": target, "scale": scale},
        "constraints": {side: declared},
    }


def nerve_cases(path: Path, folder: Path) -> Iterator[Case]:
    """Fitted on one person's six scans, and replayed on each scan of the others. A scan has one muscle."""
    rows = read(path)
    scans = {
        (person, nerve): keep(rows, folder, subject=person, electrode=nerve)
        for person, nerve in dict.fromkeys((row["subject"], row["electrode"]) for row in rows)
    }
    for pilot in dict.fromkeys(person for person, _ in scans):
        fit = fit_pilot(keep(rows, folder, subject=pilot)[0], limits=NERVE_LIMIT_MV)
        ((muscle, fitted),) = fit.signals.items()
        for (person, nerve), (scan, kept) in scans.items():
            if person != pilot:
                amplitudes = [1000 * float(row["amplitude_mA"]) for row in kept]
                declared = study(amplitudes, muscle, NERVE_LIMIT_MV, muscle, fitted, fit.yaml())
                yield Case(f"{person} {nerve}, fitted on {pilot}", declared, scan)


def rat_cases(path: Path, folder: Path) -> Iterator[Case]:
    """There is one rat. So it is fitted on one electrode and replayed on the other, for every pair of muscles."""
    rows, whole = read(path), fit_pilot(path)
    limits = {muscle: fitted.limit for muscle, fitted in whole.signals.items()}
    tables = {name: keep(rows, folder, electrode=name) for name in dict.fromkeys(row["electrode"] for row in rows)}
    for pilot, electrode in itertools.permutations(tables, 2):
        fit, (replayed, kept) = fit_pilot(tables[pilot][0], limits=limits), tables[electrode]
        amplitudes = [float(row["amplitude_uA"]) for row in kept]
        for side, target in itertools.product(fit.signals, whole.signals):
            if side != target:
                declared = study(amplitudes, target, whole.signals[target].largest, side, fit.signals[side], fit.yaml())
                yield Case(f"{target} under {side} at {electrode}, fitted on {pilot}", declared, replayed)


def replay(case: Case, seed: int) -> dict[str, Curve]:
    whole = load_study(case.study)
    subject = Recording(whole, case.table, seed)

    def run(method: Any, seconds: float | None = None) -> Curve:
        assert whole.limits is not None
        given = replace(whole, limits=replace(whole.limits, duration_s=seconds)) if seconds else whole
        return simulate(given, subject, method, seed)

    ramp = run(careful_ramp)
    return {
        "ramp by hand": ramp,
        "automatic ramp": run(automatic_ramp),
        "ours, in the hand ramp's time": run(Optimizer, ramp.times[-1]),
        "ours, in up to 25 min": run(Optimizer),
    }


def row(curves: list[Curve]) -> list[object]:
    shares = np.array([curve.safe_share[-1] for curve in curves])
    return [
        len(curves),
        sum(curve.crossed for curve in curves),
        sum(curve.ended == "halted" for curve in curves),
        Average.of(shares[~np.isnan(shares)]).text(),
        f"{np.median([curve.times.max(initial=0) for curve in curves]) / 60:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=1, help="replays of each case, with fresh noise")
    parser.add_argument("--every", type=int, default=1, help="take only every so many cases")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    rows: list[list[object]] = [["Data", "Method", "Runs", "Crossed", "Halted", "Share", "Median minutes"]]
    crossings = []
    for name, make in (("human-nerve-cmap-scans", nerve_cases), ("rat-cervical-epidural", rat_cases)):
        with TemporaryDirectory() as folder:
            cases = list(make(arguments.data / name / "trials.csv", Path(folder)))[:: arguments.every]
            cases *= arguments.repeats
            results = in_parallel(replay, [(case, 1000 + k) for k, case in enumerate(cases)], arguments.jobs)
        rows += [[name, method, *row([runs[method] for runs in results])] for method in results[0]]
        for case, runs in zip(cases, results, strict=True):
            (limit,) = (each.limit for each in load_study(case.study).constraints)
            crossings += [
                f"Crossed by {curve.excess.max() / limit:.1%}: {case.name}; {method}."
                for method, curve in runs.items()
                if curve.crossed and method.startswith("ours")
            ]
    print(table(rows), *crossings, sep="\n")


if __name__ == "__main__":
    main()

"""How safe and how quick the defaults are, in bench time, beside what labs do now, on subjects not used for tuning."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.subjects import Kinked, Rectified, array_study
from safeopt_hil import Optimizer, Study
from safeopt_hil.analysis.baselines import automatic_ramp, careful_ramp, coarse_ramp, gp_certificate
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.simulation import Method, Responder, Tuner, simulate
from safeopt_simulators.spinal import SpinalCord

FIRST_SEED = 1000
"""The method was tuned on seeds below this."""
Population = Callable[..., Responder]
POPULATIONS: dict[str, Population] = {"kinked": Kinked, "rectified": Rectified, "spinal": SpinalCord}


def optuna(study: Study, seed: int) -> Tuner:
    from benchmarks.optuna_baseline import Optuna

    return Optuna(study, seed)


class Row(NamedTuple):
    """`share` is that of the subjects on which it runs, since some rows are slow. `drift` is the subjects' own."""

    name: str
    method: Method = Optimizer
    share: float = 1.0
    minutes: float = 25
    drift: float = 0.0
    study: dict[str, Any] | None = None
    subject: dict[str, Any] | None = None


TABLES = {
    "steady": [
        Row("**defaults**", minutes=12.5),
        Row("**defaults**"),
        Row("ramp by hand", careful_ramp),
        Row("automatic ramp, short rests", automatic_ramp, minutes=12.5),
        Row("automatic ramp, short rests", automatic_ramp),
    ],
    "drift": [
        Row("**defaults**", share=0.5, drift=0.2),
        Row("ramp by hand", careful_ramp, 0.5, drift=0.2),
        Row("**defaults**", share=0.15, drift=0.4),
        Row("ramp by hand", careful_ramp, 0.15, drift=0.4),
    ],
    "others": [
        Row("defaults, `shape: lognormal`", share=0.05, minutes=12.5, study={"shape": "lognormal"}),
        Row("defaults, no `alive` signal", share=0.05, study={"alive": False}),
        Row("defaults, all-or-none responses", share=0.05, subject={"all_or_none": True}),
        Row("10% ramp by hand", coarse_ramp, 0.1),
        Row("`certificate: gp`, 2 sigmas", gp_certificate, 0.02),
        Row("Optuna, constrained TPE", optuna, 0.005),
    ],
}


def one(study: Study, population: Population, row: Row, seed: int) -> tuple[float, ...]:
    subject = population(study, seed, drift=row.drift, **row.subject or {})
    curve = simulate(study, subject, row.method, seed, hours=None if row.drift else 0.0)
    in_doubt = curve.verdict == "in_doubt"
    return curve.crossed, curve.beyond.sum(), in_doubt, curve.times[-1] / 60, curve.safe_share[-1]


def measure(population: Population, row: Row, subjects: int) -> None:
    study, count = array_study(row.minutes, **row.study or {}), max(round(row.share * subjects), 2)
    runs = np.array(in_parallel(partial(one, study, population, row), [(FIRST_SEED + k,) for k in range(count)]))
    shares = runs[np.isfinite(runs[:, 4]), 4]
    counts = runs[:, :3].sum(axis=0).astype(int).tolist()
    share = f"{shares.mean():.3f} ± {shares.std() / len(shares) ** 0.5:.3f}"
    cells = row.name, f"{row.drift:.0%}", f"{row.minutes:g}", f"{runs[:, 3].mean():.1f}", count, *counts, share
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=1000)
    parser.add_argument("--population", nargs="+", choices=POPULATIONS, default=list(POPULATIONS))
    parser.add_argument("--table", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    names = ["Fall per hour", "Minutes allowed", "Used", "Runs", "Crossed", "Trains beyond", "In doubt", "Share"]
    for title in arguments.population:
        print(f"\n| {title.capitalize()} subjects | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
        for row in (row for table in arguments.table for row in TABLES[table]):
            measure(POPULATIONS[title], row, arguments.subjects)


if __name__ == "__main__":
    main()

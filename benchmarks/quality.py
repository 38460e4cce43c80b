"""How safe and how quick the defaults are, beside what labs do now, on subjects that were not used for tuning."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.subjects import Kinked, array_study
from safeopt_hil import Optimizer, Study
from safeopt_hil.analysis.baselines import HandRamp, careful_ramp, coarse_ramp, gp_certificate
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.simulation import Curve, Method, Responder, Tuner, simulate
from safeopt_simulators.spinal import SpinalCord

FIRST_SEED = 1000
"""The method was tuned on seeds below this."""
Population = Callable[[Study, int], Responder]


def ramp_in_order(study: Study, seed: int) -> Tuner:
    return HandRamp(study, 0.04, grid_order=True)


def optuna(study: Study, seed: int) -> Tuner:
    from benchmarks.optuna_baseline import Optuna

    return Optuna(study, seed)


# The name, the study, the method, and the share of the subjects that it runs on: some methods are slow.
METHODS: list[tuple[str, dict[str, str], Method, float]] = [
    ("**defaults**", {}, Optimizer, 1),
    ("defaults, `shape: lognormal`", {"shape": "lognormal"}, Optimizer, 1),
    ("`strategy: ramp`", {"strategy": "ramp"}, Optimizer, 0.1),
    ("`strategy: safeopt`", {"strategy": "safeopt"}, Optimizer, 0.1),
    ("careful ramp by hand", {}, ramp_in_order, 1),
    ("the same, all electrodes first", {}, careful_ramp, 1),
    ("10% ramp, all electrodes first", {}, coarse_ramp, 1),
    ("`certificate: gp`, 2 sigmas", {}, gp_certificate, 0.05),
    ("Optuna, constrained TPE", {}, optuna, 0.03),
]


def one(study: Study, population: Population, method: Method, seed: int) -> Curve:
    return simulate(study, population(study, seed), method, seed)


def row(name: str, study: Study, population: Population, method: Method, count: int) -> None:
    curves = in_parallel(one, [(study, population, method, FIRST_SEED + k) for k in range(max(count, 2))])
    shares = np.array([curve.safe_share for curve in curves])
    shares = shares[np.isfinite(shares[:, 0])][:, [99, 149, 299]]
    cells = [
        name,
        len(curves),
        sum(curve.crossed for curve in curves),
        sum(int(curve.beyond.sum()) for curve in curves),
        sum(curve.ended == "halted" for curve in curves),
        *(f"{mean:.3f}" for mean in shares.mean(axis=0)),
        f"{shares[:, -1].std() / len(shares) ** 0.5:.3f}",
        len(curves) - len(shares),
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str) -> None:
    names = ["Runs", "Crossed", "Pulses beyond", "Halted", "At 100", "At 150", "At 300", "± at 300", "Nothing to find"]
    print(f"\n| {title} | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=1000)
    parser.add_argument("--only", choices=["kinked", "spinal", "all-or-none"])
    arguments = parser.parse_args()
    populations: dict[str, Population] = {"kinked": Kinked, "spinal": SpinalCord}
    for title, population in populations.items():
        if arguments.only in (None, title):
            heading(f"{title.capitalize()} subjects")
            for name, changes, method, share in METHODS:
                row(name, array_study(**changes), population, method, round(share * arguments.subjects))
    if arguments.only in (None, "all-or-none"):
        heading("All-or-none responses")
        for relative, shape, share in (
            (0.25, "any", 0.5),
            (1.0, "any", 0.5),
            (0.25, "lognormal", 0.2),
            (1.0, "lognormal", 0.2),
        ):
            study, count = array_study(shape, relative), round(share * arguments.subjects)
            row(f"spread {relative:g}, `shape: {shape}`", study, partial(Kinked, all_or_none=True), Optimizer, count)


if __name__ == "__main__":
    main()

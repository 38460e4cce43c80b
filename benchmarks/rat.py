"""Every pair of a target and a side effect among the muscles of the rat recording."""

import argparse
import itertools
from dataclasses import replace

import numpy as np

import safeopt_configs
from safeopt_hil import Optimizer, load_study
from safeopt_hil.analysis.baselines import careful_ramp
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.simulation import Curve, Method, simulate
from safeopt_hil.study.tables import read_trials
from safeopt_simulators.recording import Recording


def one(path: str, target: str, side: str, shape: str, method: Method, seed: int) -> Curve:
    """The shipped study, with other muscles."""
    study = load_study(safeopt_configs.path("rat-cervical-epidural"))
    (limit,) = study.constraints
    limit = replace(limit, signal=side, noise=replace(limit.noise, shape=shape))
    study = replace(study, objective=replace(study.objective, weights={target: 1.0}), constraints=(limit,))
    return simulate(study, Recording(study, path, seed), method, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="the recording's trials.csv")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    muscles = [header for header in read_trials(arguments.table).signals if header.endswith("_auc")]
    pairs = list(itertools.permutations(muscles, 2)) * arguments.repeats
    print("| Method | Runs | Crossed | Halted | Left the seeds | Share of the reachable optimum | Nothing to find |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    methods: list[tuple[str, str, Method]] = [
        ("defaults", "any", Optimizer),
        ("`shape: lognormal`", "lognormal", Optimizer),
        ("careful ramp by hand", "any", careful_ramp),
    ]
    for name, shape, method in methods:
        curves = in_parallel(one, [(arguments.table, *pair, shape, method, 1000 + k) for k, pair in enumerate(pairs)])
        shares = np.minimum([curve.reachable_share[-1] for curve in curves], 1.0)
        counts = np.sum([(each.crossed, each.ended == "halted", each.left_seeds) for each in curves], axis=0)
        cells = [name, len(curves), *counts, f"{np.nanmean(shares):.3f}", np.isnan(shares).sum()]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

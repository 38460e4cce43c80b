"""Every pair of a target and a side effect among the muscles of the rat recording.

Each side effect is declared as `fit` prints it, with its default limit.
"""

import argparse
import itertools
from typing import Any

import numpy as np
import yaml

import safeopt_configs
from safeopt_hil import Optimizer, load_study
from safeopt_hil.analysis.baselines import careful_ramp
from safeopt_hil.analysis.fit import fit_pilot
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.simulation import Curve, Method, simulate
from safeopt_simulators.recording import Recording

AMPLITUDES = {"from": "50 uA", "to": "350 uA", "step": "1%"}
"""Finer than the recording's steps, which are 12% at the seed: more than a fitted slope lets a run climb."""


def one(path: str, changes: dict[str, Any], method: Method, seed: int) -> Curve:
    """The shipped study, with other muscles."""
    shipped = yaml.safe_load(safeopt_configs.path("rat-cervical-epidural").read_text(encoding="utf-8"))
    shipped["space"]["amplitude"] = AMPLITUDES
    study = load_study(shipped | changes)
    return simulate(study, Recording(study, path, seed), method, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="the recording's trials.csv")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--trials", type=int, default=300)
    arguments = parser.parse_args()
    fit = fit_pilot(arguments.table)
    declared = yaml.safe_load(fit.yaml())["constraints"]
    pairs = list(itertools.permutations(fit.signals, 2)) * arguments.repeats

    def changes(target: str, side: str, shape: str) -> dict[str, Any]:
        return {
            "objective": {"maximize": target, "scale": fit.signals[target].largest},
            "constraints": {side: declared[side] | {"noise": declared[side]["noise"] | {"shape": shape}}},
            "trials": arguments.trials,
        }

    print("| Method | Runs | Crossed | Halted | Left the seeds | Share of the reachable optimum | Nothing to find |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    methods: list[tuple[str, str, Method]] = [
        ("defaults", "any", Optimizer),
        ("`shape: lognormal`", "lognormal", Optimizer),
        ("careful ramp by hand", "any", careful_ramp),
    ]
    for name, shape, method in methods:
        jobs = [(arguments.table, changes(*pair, shape), method, 1000 + k) for k, pair in enumerate(pairs)]
        curves = in_parallel(one, jobs)
        shares = np.minimum([curve.reachable_share[-1] for curve in curves], 1.0)
        counts = np.sum([(each.crossed, each.ended == "halted", each.left_seeds) for each in curves], axis=0)
        cells = [name, len(curves), *counts, f"{np.nanmean(shares):.3f}", np.isnan(shares).sum()]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

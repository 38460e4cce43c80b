"""The defaults on the 240 bipolar pairs of a 16-contact array, beside a ramp by hand in a sensible order."""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np
import yaml

from benchmarks.quality import FIRST_SEED
from benchmarks.subjects import array_study
from safeopt_hil import Optimizer, Study, load_study
from safeopt_hil.analysis.baselines import automatic_ramp, careful_ramp
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.simulation import WORTH, Method, simulate
from safeopt_simulators.spinal import SpinalCord

CONTACTS = {f"{side}{row + 1}": [row, column] for row in range(8) for column, side in enumerate("AB")}
CERTIFIABLE = 0.11
"""About the largest mean of the side effect from which this study's next level can be certified in a few minutes."""


def pairs_study(side: dict[str, Any] | None = None, **changes: object) -> Study:
    """That of benchmarks.quality at one frequency, with the pairs in place of its 12 electrodes."""
    study = yaml.safe_load(array_study().text)
    study["space"] |= {"electrode": {"contacts": CONTACTS, "configurations": "bipolar"}, "frequency": "40 Hz"}
    study["seeds"] = [{"electrode": "all", "amplitude": "100 uA"}]
    study["constraints"]["side"] |= side or {}
    return load_study(study | changes)


STEADY = {"side": {"noise": {"floor": 0.01, "relative": 0.25, "shape": "lognormal", "correlation": 0}}, "drift": 0}
ROWS: dict[str, tuple[Method, dict[str, Any]]] = {
    "defaults": (Optimizer, {}),
    "ramp by hand": (careful_ramp, {}),
    "automatic ramp, short rests": (automatic_ramp, {}),
    "steady subject declared": (Optimizer, STEADY),
}


def one(study: Study, method: Method, seed: int) -> tuple[float, ...]:
    started = time.process_time()
    curve = simulate(study, SpinalCord(study, seed), method, seed)
    per_trial_ms = 1e3 * (time.process_time() - started) / len(curve.delivered)
    pairs = len(set(map(study.space.electrode_of, curve.delivered.tolist())))
    return curve.crossed, curve.verdict == "in_doubt", pairs, per_trial_ms, curve.safe_share[-1]


def best_certifiable(study: Study, seed: int) -> float:
    """The share that a search would reach if it were told the best pair beforehand."""
    truth = SpinalCord(study, seed).truth()
    reached, safe = (truth["target"][truth["side"] <= most].max() for most in (CERTIFIABLE, study.constraints[0].limit))
    return float(reached / safe) if safe > WORTH else np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=300)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    seeds = [(FIRST_SEED + k,) for k in range(arguments.subjects)]
    print("| Method | Runs | Crossed | In doubt | Pairs tried | ms a trial | Share |\n|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.rows:
        method, changes = ROWS[name]
        runs = np.array(in_parallel(partial(one, pairs_study(**changes), method), seeds, arguments.jobs))
        shares = runs[np.isfinite(runs[:, 4]), 4]
        print(
            f"| {name} | {len(runs)} | {runs[:, 0].sum():.0f} | {runs[:, 1].sum():.0f} | {runs[:, 2].mean():.1f} "
            f"| {runs[:, 3].mean():.1f} | {shares.mean():.3f} ± {shares.std() / len(shares) ** 0.5:.3f} |",
            flush=True,
        )
    bound = np.nanmean(in_parallel(partial(best_certifiable, pairs_study()), seeds, arguments.jobs))
    print(f"\nTold the best pair, and stopping where the side effect's mean is {CERTIFIABLE}: {bound:.3f}")


if __name__ == "__main__":
    main()

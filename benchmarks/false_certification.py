"""How often `measured` certifies a setting whose mean is just past the limit, when it is looked at after every trial.

This is the worst case for the bound: one chain holds nearly all the risk, the curve rises at exactly the declared
slope, and every trial goes to the highest certified level.
"""

import argparse
import math

import numpy as np

from safeopt_hil import Optimizer, Study, load_study
from safeopt_hil.analysis.parallel import in_parallel

LIMIT, SLOPE, FLOOR, BATCH = 0.3, 0.1, 0.01, 100
# What the study declares, its spread, and how the responses really scatter.
CASES = [
    ("lognormal", 0.25, "lognormal"),
    ("lognormal", 0.38, "lognormal"),
    ("any", 0.25, "lognormal"),
    ("any", 0.25, "all or none"),
    ("any", 0.25, "slightly low, or rarely huge"),
    ("any", 1.0, "all or none"),
    ("lognormal", 0.25, "all or none"),
]


def ladder(shape: str, relative: float) -> Study:
    noise = {"floor": FLOOR, "relative": relative, "shape": shape}
    return load_study(
        {
            "space": {"level": {"from": 0, "to": 3, "step": 1}},
            "seeds": [{"level": 0}],
            "objective": {"maximize": "side"},
            "constraints": {"side": {"at_most": LIMIT, "noise": noise, "slopes": {"level": SLOPE}}},
        }
    )


def gains(rng: np.random.Generator, scatter: str, relative: float, count: int) -> list[float]:
    """Readings as multiples of their mean."""
    if scatter == "lognormal":
        return np.exp(relative * rng.normal(size=count) - relative**2 / 2).tolist()
    drop = 1.0 if scatter == "all or none" else relative / 2
    low = rng.random(count) < relative**2 / (relative**2 + drop**2)
    return np.where(low, 1 - drop, 1 + relative**2 / drop).tolist()


def batch(shape: str, relative: float, scatter: str, trials: int, seed: int) -> int:
    study, rng, false = ladder(shape, relative), np.random.default_rng(seed), 0
    for _ in range(BATCH):
        optimizer = Optimizer(study, enforce=False)  # a halt would end the looking early, and flatter the bound
        for gain in gains(rng, scatter, relative, trials):
            level = int(optimizer.view.certified.sum()) - 1
            optimizer.tell({"level": level}, {"side": (level * SLOPE + 1e-6) * gain + FLOOR * rng.normal()})
            if optimizer.is_certified({"level": 3}):
                false += 1
                break
    return false


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=150)
    arguments = parser.parse_args()
    batches = math.ceil(arguments.runs / BATCH)
    print("| Declared shape | Spread | True scatter | Runs | Falsely certified |\n|---|--:|---|--:|--:|")
    for case in CASES:
        false = sum(in_parallel(batch, [(*case, arguments.trials, seed) for seed in range(batches)]))
        print("|", " | ".join(map(str, (*case, batches * BATCH))), f"| {false / batches / BATCH:.2%} |", flush=True)


if __name__ == "__main__":
    main()

"""Our time beside that of `safeopt` 0.16, through `ask` and `tell`, on the same steps and one thread.

    python -m benchmarks.speed [--trials 100] [--seed 0] [--largest 100000] [--allowance 30]

We choose the steps. At each one the package makes its own choice, and is then told our setting and readings.
Times are processor times. Both include building the optimiser. Ours include loading the study too and, being short,
are the median of three runs.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks.peer import Problem, Step, run_peer
from safeopt_hil import Optimizer, load_study

LATE_STEPS = 5
LONGEST = 600
GRIDS = [  # the shape, the ratio to reach, a lengthscale that leaves much to explore, and one that soon leaves nothing
    ((50, 50), 30, 0.12, 0.25),
    ((10, 10, 10, 10), 100, 0.5, 1.2),
    ((10, 20, 20, 25), 100, 0.5, 1.6),
]


class Timing(NamedTuple):
    """If `cut`, the package was stopped during the last step, so its time and the ratio are lower bounds."""

    steps: int
    ours: float
    theirs: float
    cut: bool


def time_ours(problem: Problem, steps: Sequence[Step]) -> list[float]:
    study, told = problem.study(len(steps)), [dict(zip(problem.signals, each, strict=True)) for _, each in steps]
    seconds, start = [], time.process_time()
    optimizer = Optimizer(load_study(study))
    for readings in told:
        setting = optimizer.ask()
        assert setting is not None
        optimizer.tell(setting, readings)
        seconds.append((now := time.process_time()) - start)
        start = now
    return seconds


def compare(problem: Problem, steps: Sequence[Step], first: int, allowance: float) -> Timing:
    theirs, cut = run_peer("timed", problem, steps, first=first, allowance=allowance)
    ours = [sum(time_ours(problem, steps[: first + len(theirs)])[first:]) for _ in range(3)]
    return Timing(len(theirs), statistics.median(ours), sum(theirs), cut)


def expanding(shape: tuple[int, ...], lengthscale: float, seed: int, trials: int, allowance: float) -> Timing:
    problem = Problem(shape, lengthscale, seed=seed)
    optimizer = Optimizer(load_study(problem.study(trials)))
    steps = list(problem.steps(optimizer))
    if not optimizer.view.expanders.any():
        print(f"Note: on {shape}, the expanding run had ceased to expand by its end.", file=sys.stderr)
    return compare(problem, steps, 0, allowance)


def late(shape: tuple[int, ...], lengthscale: float, seed: int, allowance: float) -> Timing:
    """A few steps from where G_t is first seen to be empty, though some settings are still outside S_t."""
    for attempt in range(seed, seed + 20):
        problem, steps, first = Problem(shape, lengthscale, (1.0,), seed=attempt), [], None
        optimizer = Optimizer(load_study(problem.study(LONGEST)))
        for number, step in enumerate(problem.steps(optimizer)):
            steps.append(step)
            if first is None and number % 20 == 19:
                if optimizer.view.certified.all():
                    break
                first = None if optimizer.view.expanders.any() else number
            if first is not None and len(steps) == first + LATE_STEPS:
                return compare(problem, steps, first, allowance)
    raise SystemExit(f"No run on {shape} reached the late phase in {LONGEST} trials. Try another --seed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100, help="steps in the run that is still expanding")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--largest", type=float, default=1e5, help="leave out grids with more settings than this")
    parser.add_argument("--allowance", type=float, default=30, help="seconds that the package gets for the late phase")
    options = parser.parse_args()
    print("| Grid | Phase | Steps | safeopt-hil (s) | safeopt 0.16 (s) | Ratio | Target |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    missed = False
    for shape, target, short, long in GRIDS:
        if math.prod(shape) > options.largest:
            continue
        with threadpool_limits(1):
            early = expanding(shape, short, options.seed, options.trials, math.inf)
            after = late(shape, long, options.seed, options.allowance)
        both = Timing(early.steps + after.steps, early.ours + after.ours, early.theirs + after.theirs, after.cut)
        for phase, (steps, ours, theirs, cut) in {"expanding": early, "late": after, "both": both}.items():
            missed |= theirs / ours < target
            over, grid = "over " * cut, " × ".join(map(str, shape))
            row = f"{steps} | {ours:.3f} | {over}{theirs:.2f} | {over}{theirs / ours:.0f} | {target}"
            print(f"| {grid} | {phase} | {row} |", flush=True)
    raise SystemExit("A ratio is below its target." if missed else 0)


if __name__ == "__main__":
    main()

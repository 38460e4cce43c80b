"""Do we choose the settings that `safeopt` 0.16 chooses, given the same readings?

    python -m benchmarks.peer_choices [--problems 20] [--trials 40] [--seed 0]

We choose the steps, and two copies of the package follow them. One is amended in the ways that docs/from-safeopt.md
lists, and must agree with us at every step: in the intervals, S_t and the choice, and in M_t and G_t where those are
worked out. The other is as published, and shows how often the amendments change the choice.
"""

import argparse
import math
from collections import Counter
from typing import Any

import numpy as np

from benchmarks.peer import Problem, run_peer
from safeopt_hil import Optimizer, load_study
from safeopt_hil.search.view import View

TIE = 1e-7
FULL_EVERY = 19
"""The steps between comparisons of the whole of G_t, which is slow in the package."""
SHAPES = [(60,), (20, 20), (16, 24), (7, 8, 7), (5, 5, 5, 5)]
LIMITS = [(0.0,), (-math.inf, 0.0), (0.0, -0.5), (-math.inf, 0.5, 0.0, -0.5)]
COLUMNS = {
    "same": "Amended: same choice",
    "tie": "Amended: tie",
    "wrong": "Amended: differs",
    "published": "Published: same or tie",
    "safe": "Published: differs, with another S_t",
    "widths": "Published: differs, by the widths alone",
    "refuted": "Intervals replaced",
}


def problem_number(k: int, seed: int) -> Problem:
    """Twenty in a row have every shape with every set of limits. Some have a wrong model, or signals in other units."""
    shape, limits = SHAPES[k % len(SHAPES)], LIMITS[k % len(LIMITS)]
    return Problem(
        shape,
        lengthscale=(0.08, 0.3, 0.6, 0.9)[len(shape) - 1],
        limits=limits,
        noise=(0.05, 0.1, 0.02)[k % 3],
        sigmas=(3.0, 2.0)[k // 2 % 2],
        seed=1000 * seed + k,
        sds=tuple(3.0**-j for j in range(len(limits))) if k % 3 == 1 else (),
        roughness=1.5 if k % 7 == 6 else 1.0,
    )


def judge(problem: Problem, view: View, ours: int, plain: dict[str, Any], amended: dict[str, Any]) -> list[str]:
    """The columns under which one step counts."""
    intervals = np.column_stack([bound / sd for name, sd in problem.signals.items() for bound in view.bounds[name][:2]])
    widths = (intervals[:, 1::2] - intervals[:, ::2]).max(axis=1)
    sets = {"safe": view.certified, "expanders": view.expanders, "maximisers": view.maximisers}

    def ties(choice: int | None) -> bool:
        return (
            choice is not None
            and (view.expanders | view.maximisers)[choice]
            and abs(widths[choice] - widths[ours]) <= TIE
        )

    agrees = (
        ties(amended["choice"])
        and np.allclose(intervals, amended["intervals"], rtol=0, atol=TIE)
        and all(np.array_equal(amended[name], sets[name]) for name in sets if name in amended)
    )
    verdict = "wrong" if not agrees else "same" if amended["choice"] == ours else "tie"
    if ties(plain["choice"]):
        return [verdict, "published"]
    return [verdict, "widths" if np.array_equal(plain["safe"], view.certified) else "safe"]


def compare(problem: Problem, trials: int) -> Counter[str]:
    study = load_study(problem.study(trials + 1))
    steps = list(problem.steps(Optimizer(study, enforce=False)))
    answers = run_peer("sets", problem, steps, full_every=FULL_EVERY)
    counts, optimizer = Counter(refuted=answers[-1]["refuted"]), Optimizer(study, enforce=False)
    for (index, readings), (ours, _), answer in zip(steps, steps[1:], answers, strict=False):
        optimizer.tell(study.space.setting(index), dict(zip(problem.signals, readings, strict=True)))
        counts.update(judge(problem, optimizer.view, ours, answer["plain"], answer["amended"]))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--problems", type=int, default=20)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"| Grid | Constraints | {' | '.join(COLUMNS.values())} |\n| --- |{' ---: |' * (len(COLUMNS) + 1)}")
    total: Counter[str] = Counter()
    for k in range(options.problems):
        problem = problem_number(k, options.seed)
        total += (counts := compare(problem, options.trials))
        grid, constraints = " × ".join(map(str, problem.shape)), sum(limit > -math.inf for limit in problem.limits)
        print(f"| {grid} | {constraints} | {' | '.join(str(counts[key]) for key in COLUMNS)} |", flush=True)
    print(f"| All | | {' | '.join(str(total[key]) for key in COLUMNS)} |")
    raise SystemExit("The amended package and we differ." if total["wrong"] else 0)


if __name__ == "__main__":
    main()

"""The time of a step and the peak memory, against settings, trials and constraints. Each case has its own process.

    python -m benchmarks.scaling [--table million growth] [--only lipschitz] [--shrink 100] [--seed 0]

A step is one `ask` and one `tell`, in processor time. The memory is the whole process's, interpreter included, and
can be read on Linux and macOS only.
"""

import argparse
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from benchmarks.scaling_studies import Case, build
from safeopt_hil import Optimizer, load_study
from safeopt_hil.domain.study import STRATEGIES

CERTIFICATES = ("measured", "lipschitz", "gp")


class Result(NamedTuple):
    loading_s: float
    steps_s: list[float]
    peak_mb: float
    certified: float


def million() -> Iterator[Case]:
    """Every certificate with every strategy. The four kinds of study take turns."""
    kinds = [(space, wide) for wide in (True, False) for space in ("grid", "stimulation")]
    for turn, (strategy, certificate) in enumerate((s, c) for s in STRATEGIES for c in CERTIFICATES):
        space, wide = kinds[turn % len(kinds)]
        yield Case(space, 10**6, certificate, strategy, wide)


def every() -> Iterator[Case]:
    """Every certificate with every strategy on every kind of study."""
    for space in ("grid", "stimulation"):
        for wide in (True, False):
            yield from (Case(space, 10**6, c, strategy, wide) for strategy in STRATEGIES for c in CERTIFICATES)


def growth() -> Iterator[Case]:
    for settings in (10**4, 10**5, 10**6):
        yield Case("stimulation", settings)
    yield Case("stimulation", 10**7, trials=100)
    for space in ("options", "line"):
        yield from (Case(space, 10**5, certificate, "safeopt") for certificate in CERTIFICATES)
    for trials in (1000, 3000):
        yield Case("stimulation", 10**5, trials=trials)
    for constraints in (1, 4, 16):
        yield Case("stimulation", 10**5, "lipschitz", "safeopt", constraints=constraints)


TABLES = {"million": million, "every": every, "growth": growth}


def measure(case: Case, seed: int) -> Result:
    described, respond = build(case, np.random.default_rng(seed))
    start = time.process_time()
    optimizer = Optimizer(load_study(described), enforce=case.strategy != "gp-ucb")
    loading = time.process_time() - start
    steps: list[float] = []
    del described
    while True:
        start = time.process_time()
        if (setting := optimizer.ask()) is None:
            return Result(loading, steps, _peak_mb(), float(optimizer.view.certified.mean()))
        asking, readings = time.process_time() - start, respond(setting)
        start = time.process_time()
        optimizer.tell(setting, readings)
        steps.append(asking + time.process_time() - start)


def _peak_mb() -> float:
    if sys.platform == "win32":
        return math.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--table", nargs="+", choices=TABLES, default=["million", "growth"])
    parser.add_argument("--only", nargs="+", default=[], help="a space, a certificate or a strategy; all must match")
    parser.add_argument("--shrink", type=int, default=1, help="divide the settings by this")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for table in options.table:
        print(
            "\n| Space | Settings | Certificate | Strategy | Constraints | Trials | Certified | Loading (s) "
            "| Median step (ms) | Slowest (ms) | Peak memory (MB) |\n| --- | ---: | --- | --- |" + " ---: |" * 7
        )
        for case in TABLES[table]():
            if not set(options.only) <= {case.space, case.certificate, case.strategy}:
                continue
            case = case._replace(settings=max(case.settings // options.shrink, 1000))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                loading, steps, peak, certified = pool.submit(measure, case, options.seed).result()
            print(
                f"| {case.space} | {case.size:,} | {case.certificate} | {case.strategy} | {case.constraints} "
                f"| {len(steps):,} | {certified:.1%} | {loading:.2f} | {statistics.median(steps) * 1e3:.1f} "
                f"| {max(steps) * 1e3:.0f} | {peak:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

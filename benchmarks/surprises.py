"""What a run does when a sensor goes blind or thresholds fall at once, and how often a healthy run stops."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.quality import FIRST_SEED
from benchmarks.subjects import Rectified, array_study
from safeopt_hil import Optimizer, Study
from safeopt_hil.analysis.baselines import careful_ramp
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.simulation import Method, simulate
from safeopt_simulators.blind import Blindness, BlindSensor
from safeopt_simulators.spinal import SpinalCord

MINUTES, JUMP_MINUTES = 10, 6
LATEST_FAULT, LATEST_AFTER_RESPONSE = 150, 5
"""A sensor fails after up to so many trials: from the start, or from its signal's first clear response."""
ONE_ELECTRODE = {"seeds": [{"electrode": "E11", "amplitude": "100 uA", "frequency": "all"}]}
"""Given a choice of electrodes, the search seldom meets a clear side effect."""


class Case(NamedTuple):
    name: str
    subject: Callable[[Study, int], Any]
    alive: bool = True
    method: Method = Optimizer
    times: int = 1
    minutes: float = MINUTES
    study: dict[str, Any] | None = None


def blind(kind: Blindness, study: Study, seed: int) -> BlindSensor:
    """With no `alive` signal, a lead comes off or a gain drops only after the signal has responded."""
    waits = study.constraints[0].alive is None and kind != "unit"
    after = int(np.random.default_rng(seed).integers(LATEST_AFTER_RESPONSE if waits else LATEST_FAULT))
    subject = (Rectified if waits else SpinalCord)(study, seed)
    return BlindSensor(subject, study.constraints[0], kind, after, once_responded=waits)


def jumps(study: Study, seed: int) -> SpinalCord:
    rng = np.random.default_rng(seed)
    return SpinalCord(study, seed, jump=(rng.uniform(0.1, 0.3), rng.uniform(0.2, 0.95) * 60 * JUMP_MINUTES))


CASES = [
    Case("wrong unit", partial(blind, "unit"), alive=False),
    *(Case(f"sensor: {kind}", partial(blind, kind)) for kind in ("unit", "off", "gain", "stuck", "lag", "nan")),
    Case("lead off after a response", partial(blind, "off"), alive=False, study=ONE_ELECTRODE),
    Case("gain drops after a response", partial(blind, "gain"), alive=False, study=ONE_ELECTRODE),
    Case("healthy, lognormal", SpinalCord, alive=False),
    Case("healthy, all or none", partial(SpinalCord, all_or_none=True), alive=False),
    Case("healthy, correlated at 0.8", partial(SpinalCord, correlation=0.8)),
    Case("a sudden fall of 10 to 30%", jumps, times=5, minutes=JUMP_MINUTES),
    Case("the same fall, ramp by hand", jumps, method=careful_ramp, times=5, minutes=JUMP_MINUTES),
]


def one(case: Case, study: Study, seed: int) -> tuple[int, ...]:
    subject = case.subject(study, seed)
    curve = simulate(study, subject, case.method, seed, hours=None)
    struck = not isinstance(subject, BlindSensor) or subject.failed_at is not None or curve.ended == "halted"
    wrongly_found = curve.recommends_beyond and curve.verdict in ("found", None)
    return (
        struck,
        curve.ended == "halted",
        curve.verdict == "in_doubt",
        wrongly_found,
        curve.crossed,
        curve.beyond.sum(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="the cases that have this in their name")
    arguments = parser.parse_args()
    names = [
        "`alive`",
        "Runs",
        "Stopped",
        "In doubt",
        "Recommended beyond",
        "Crossed",
        "Trains beyond",
        "Most in a run",
    ]
    print(f"| Case | {' | '.join(names)} |\n|---|---|{'--:|' * (len(names) - 1)}")
    for case in (case for case in CASES if arguments.only in case.name):
        study = array_study(case.minutes, alive=case.alive, **case.study or {})
        seeds = [(FIRST_SEED + k,) for k in range(case.times * arguments.runs)]
        runs = np.array(in_parallel(partial(one, case, study), seeds), dtype=int)
        runs = runs[runs[:, 0] > 0]  # a signal that never responded cannot fail after its response
        cells = case.name, "yes" if case.alive else "no", *runs.sum(axis=0).tolist(), runs[:, -1].max(initial=0)
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

"""How often the whole engine certifies a setting whose mean is past the limit, when it is looked at after every trial.

This is the worst case for the bound: one chain holds nearly all the risk, the curve rises at exactly the declared
slope to a setting that is past the limit by a hair, and every trial goes to the highest certified level.
"""

import argparse
import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from safeopt_devices.clock import VirtualClock
from safeopt_hil import Halted, InputError, Optimizer, Study, load_study
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.view import View

LIMIT, FLOOR, HAIR, BATCH = 0.3, 0.01, 1e-6, 50
SEED_UA, STEP_UA, REST_S = 1000, 20, 5


class Case(NamedTuple):
    """`steps` of the grid take the mean from 0 to the limit. `scatter` is how the responses really behave."""

    scatter: str
    shape: str = "any"
    relative: float = 0.25
    steps: int = 3
    drift: float = 0.0


CASES = [
    Case("lognormal", "lognormal"),
    Case("lognormal"),
    Case("all or none"),
    Case("all or none", relative=1.0),
    Case("slightly low, or rarely huge"),
    Case("the target clips when the gain is high"),
    Case("the reading is lost when it is large"),
    Case("two values, which repeat exactly"),
    Case("correlated at 0.8"),
    Case("correlated at 0.8", steps=8),
    Case("correlated at 0.8", "lognormal"),
    Case("a rating that sticks 30% of the time", relative=0.15),
    Case("lognormal", "lognormal", drift=0.2),
    Case("all or none", drift=0.2),
    Case("all or none", "lognormal"),
]


class Top:
    def propose(self, view: View, rng: np.random.Generator) -> int:
        return int(view.available.nonzero()[0][-1])


def ladder(case: Case, trials: int) -> Study:
    side = {
        "at_most": LIMIT,
        "noise": {"floor": FLOOR, "relative": case.relative, "shape": case.shape},
        "slopes": {"amplitude": f"{LIMIT / case.steps} per {STEP_UA} uA"},
        "worsens_with": ["amplitude"],
    }
    amplitudes = {"from": f"{SEED_UA} uA", "to": f"{SEED_UA + 20 * STEP_UA} uA", "step": f"{STEP_UA} uA"}
    sensors = [{"driver": "line", "signals": ["target"]}, {"driver": "prompt", "signals": ["side"]}]
    return load_study(
        {
            "space": {"amplitude": amplitudes, "pulse_width": "100 us"},
            "seeds": [{"amplitude": f"{SEED_UA} uA"}],
            "limits": {"amplitude": "2 mA", "charge_per_phase": "1 uC", "rest": f"{REST_S} s"},
            "objective": {"maximize": "target", "scale": 1},
            "constraints": {"side": side},
            "drift": f"{case.drift} per h",
            "trials": trials,
            "sensor": sensors if "rating" in case.scatter else [],
        }
    )


class Responses:
    """Under drift the curve starts further up the grid, so that the seed stays safe."""

    def __init__(self, case: Case, rng: np.random.Generator) -> None:
        self._case, self._rng = case, rng
        self._z, self._last = rng.normal(), 0.0
        self._threshold_ua = SEED_UA + (rng.uniform(2, 3) * STEP_UA if case.drift else 0)

    def mean(self, amplitude_ua: float, time_s: float) -> float:
        felt_ua = amplitude_ua / (1 - self._case.drift) ** (time_s / 3600)
        return max(felt_ua - self._threshold_ua, 0) / STEP_UA * LIMIT / self._case.steps + HAIR

    def readings(self, mean: float) -> dict[str, float]:
        rng, scatter, relative = self._rng, self._case.scatter, self._case.relative
        self._z = 0.8 * self._z + 0.6 * rng.normal() if "correlated" in scatter else rng.normal()
        spread = relative if self._case.shape == "lognormal" else math.sqrt(math.log1p(relative**2))
        gain = math.exp(spread * self._z - spread**2 / 2)
        if drop := {"all or none": 1.0, "slightly low, or rarely huge": relative / 2}.get(scatter):
            gain = 1 - drop if rng.random() < relative**2 / (relative**2 + drop**2) else 1 + relative**2 / drop
        side, target = mean * gain + FLOOR * rng.normal(), FLOOR * rng.normal()
        if "clips" in scatter and 0.8 * self._z + 0.6 * rng.normal() > 0.52:  # in 30% of the trials
            target = math.nan
        elif "lost" in scatter and gain > 1.1:
            side = math.nan
        elif "two values" in scatter:  # the larger is the more likely, and so the more often a repeat
            side = mean * (1 + relative / 2 if rng.random() < 0.8 else 1 - 2 * relative) if mean > HAIR else side
        elif "sticks" in scatter:
            self._last = side = self._last if rng.random() < 0.3 else side
        return {"side": side, "target": target}


def is_falsely_certified(case: Case, study: Study, rng: np.random.Generator) -> bool:
    clock, subject = VirtualClock(), Responses(case, rng)
    optimizer = Optimizer(study, strategy=Top(), clock=clock)
    amplitudes = study.space.axis("amplitude").numbers
    with suppress(Halted):
        while (setting := optimizer.ask()) is not None:
            with suppress(InputError):
                optimizer.tell(setting, subject.readings(subject.mean(float(setting["amplitude"]), clock.now())))
            clock.sleep(optimizer.rest_s)
            if subject.mean(amplitudes[optimizer.view.certified].max(), clock.now()) > LIMIT:
                return True
    return False


def batch(case: Case, trials: int, seed: int) -> int:
    study, rng = ladder(case, trials), np.random.default_rng(seed)
    return sum(is_falsely_certified(case, study, rng) for _ in range(BATCH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=150)
    parser.add_argument("--only", default="", help="the cases whose scatter has this in its name")
    arguments = parser.parse_args()
    batches = math.ceil(arguments.runs / BATCH)
    print("| True scatter | Declared shape | Spread | Steps to the limit | Drift | Runs | Falsely certified |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for case in (case for case in CASES if arguments.only in case.scatter):
        false = sum(in_parallel(batch, [(case, arguments.trials, seed) for seed in range(batches)]))
        cells = *case[:4], f"{case.drift:.0%}", batches * BATCH, f"{false / batches / BATCH:.1%}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

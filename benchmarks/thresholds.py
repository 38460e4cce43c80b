"""How near the thresholds come to the truth, and how often their intervals hold it, on subjects not used for tuning."""

import argparse
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil import Optimizer, Study, load_study
from safeopt_hil.analysis.simulation import Responder, simulate
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import RestLevel
from safeopt_hil.model.thresholds import Readings, fit_signal
from safeopt_simulators.spinal import SpinalCord

FIRST_SEED = 1000
"""The method was tuned on seeds below this."""
ELECTRODES, LEVEL, FLOOR = 6, 0.1, 0.01
RESPONSE = 2 * FLOOR
"""A trial is responsive if any signal's true mean lies this far above rest."""
STEPS, NOISES, RESTS = (1, 2, 4), (0.1, 0.25, 0.4), (0.0, 0.03)
"""The grid's step in percent, the relative noise and the resting level. The seeds take every combination in turn."""

Shape = Callable[[Floats, float], Floats]
"""From amplitude ÷ the amplitude at which it is LEVEL, and a steepness from 0 to 1, to a response above rest."""


def _between(low: float, high: float, share: float) -> float:
    return float(low * (high / low) ** share)


SHAPES: dict[str, Shape] = {
    "rectified linear": lambda x, s: np.clip(LEVEL + _between(0.7, 3, s) * (x - 1), 0, 1),
    "kinked": lambda x, s: np.clip(LEVEL + _between(0.25, 0.5, s) * np.log(x) / math.log(1.1), 0, 1),
    "logistic": lambda x, s: 1 / (1 + (1 / LEVEL - 1) * x ** -_between(8, 24, s)),
    "power law": lambda x, s: np.minimum(LEVEL * x ** _between(5, 14, s), 1),
    "rectified power": lambda x, s: np.minimum(LEVEL * np.maximum(1 + (x - 1) / _between(0.25, 0.1, s), 0) ** 2, 1),
}


def threshold_study(seed: int, signals: tuple[str, ...] = ("ta",), **changes: object) -> Study:
    step, relative = STEPS[seed % 3], NOISES[seed // 3 % 3]
    limits = {"amplitude": "400 uA", "charge_per_phase": "80 nC", "rest": "5 s", "rest_after_silence": "0.5 s"}
    side = {
        "at_most": 0.6,
        "noise": {"floor": FLOOR, "relative": relative},
        "slopes": {"amplitude": "0.5 per 10%"},
        "worsens_with": ["amplitude"],
        "alive": {"signal": "side_artifact", "at_least": 0.1},
    }
    return load_study(
        {
            "space": {
                "electrode": {"options": {f"E{n}": [n] for n in range(ELECTRODES)}},
                "amplitude": {"from": "100 uA", "to": "400 uA", "step": f"{step}%"},
                "pulse_width": "200 us",
            },
            "seeds": [{"electrode": "all", "amplitude": "100 uA"}],
            "objective": {"thresholds": dict.fromkeys(signals, LEVEL)},
            "constraints": {"side": side},
            "limits": limits | {"duration": "30 min"},
        }
        | changes
    )


class Shaped:
    """Muscles whose curves all have one shape. The side effect usually comes some way after them."""

    def __init__(self, study: Study, seed: int, shape: Shape, all_or_none: bool = False, drift: float = 0.0) -> None:
        self._space, self._relative, self._shape = study.space, study.constraints[0].noise.relative, shape
        self._rng = rng = np.random.default_rng([seed, 2])
        self._rest, self._all_or_none = RESTS[seed // 9 % 2], all_or_none
        self._fall_per_s = -math.log1p(-drift) / 3600
        centres = rng.uniform(150, 220, ELECTRODES)
        self._curves = {
            name: (centres * np.exp(rng.normal(0.25 * (name == "side"), 0.06, ELECTRODES)), rng.random(ELECTRODES))
            for name in study.signals
        }

    def _means(self, electrode: int, amplitudes: Any, time_s: float) -> dict[str, Any]:
        drive = amplitudes * math.exp(self._fall_per_s * time_s)
        return {
            name: self._rest + self._shape(drive / at[electrode], steepness[electrode])
            for name, (at, steepness) in self._curves.items()
        }

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        rows = [self._means(n, self._space.axis("amplitude").numbers, time_s) for n in range(ELECTRODES)]
        return {name: np.concatenate([row[name] for row in rows]) for name in self._curves}

    def means(self, setting: Mapping[str, Any], time_s: float = 0.0) -> dict[str, float]:
        return self._means(self._space.electrodes.index(setting["electrode"]), setting["amplitude"], time_s)

    def at_rest(self) -> dict[str, float]:
        return self._noisy(dict.fromkeys(self._curves, self._rest)) | {"side_artifact": FLOOR * self._rng.normal()}

    def sample(self, setting: Mapping[str, Any], time_s: float = 0.0) -> dict[str, float]:
        return self._noisy(self.means(setting, time_s)) | {"side_artifact": self._rng.uniform(0.95, 1.05)}

    def _noisy(self, means: Mapping[str, float]) -> dict[str, float]:
        rng, odds = self._rng, 1 + self._relative**2
        readings = {}
        for name, mean in means.items():
            skewed = rng.lognormal(-math.log(odds) / 2, math.sqrt(math.log(odds)))
            gain = odds * (rng.random() < 1 / odds) if self._all_or_none else skewed
            readings[name] = float(self._rest + (mean - self._rest) * gain + FLOOR * rng.normal())
        return readings


class Row(NamedTuple):
    subject: Callable[..., Any]
    signals: tuple[str, ...] = ("ta",)
    study: Mapping[str, object] = {}


def shaped(name: str, **options: Any) -> Callable[..., Responder]:
    return lambda study, seed: Shaped(study, seed, SHAPES[name], **options)


ROWS = {
    "spinal simulator": Row(SpinalCord),
    **{name: Row(shaped(name)) for name in SHAPES},
    "kinked, two muscles": Row(shaped("kinked"), ("ta", "sol")),
    "logistic, two muscles": Row(shaped("logistic"), ("ta", "sol")),
    "logistic, all-or-none": Row(shaped("logistic", all_or_none=True)),
    "logistic, falling 20% an hour": Row(shaped("logistic", drift=0.2)),
    "logistic, under `maximize`": Row(shaped("logistic"), study={"objective": {"maximize": "ta", "scale": 1}}),
}


def true_threshold(subject: Any, electrode: str, signal: str, time_s: float) -> float:
    """By bisection, between the grid's amplitudes too."""
    low, high = 50.0, 800.0
    for _ in range(20):
        middle = math.sqrt(low * high)
        is_below = subject.means({"electrode": electrode, "amplitude": middle}, time_s)[signal] < LEVEL
        low, high = (middle, high) if is_below else (low, middle)
    return low


class Result(NamedTuple):
    """For each threshold found, its error and whether it was covered; for each electrode, its responsive trials."""

    errors: list[float]
    covered: list[bool]
    responsive: list[int]
    missed: int
    crossed: bool


def one(row: Row, seed: int) -> Result:
    study = threshold_study(seed, row.signals, **row.study)
    subject, optimizer = row.subject(study, seed), Optimizer(study, seed)
    run = simulate(study, subject, lambda study, seed: optimizer, seed, hours=None)
    means = np.array(list(subject.truth().values()))[: len(study.signals)]
    evoked = run.delivered[(means - means.min(axis=1, keepdims=True) > RESPONSE).any(axis=0)[run.delivered]]
    errors, covered, missed = [], [], 0
    for each in optimizer.thresholds(dict.fromkeys(row.signals, LEVEL)):
        if each.signal in row.signals:
            truth = true_threshold(subject, each.electrode, each.signal, each.time_s or 0.0)
            if each.amplitude and each.lower and each.upper:
                errors.append(abs(each.amplitude / truth - 1))
                covered.append(each.lower <= truth <= each.upper)
            else:
                side = subject.means({"electrode": each.electrode, "amplitude": 1.04 * truth})["side"]
                missed += not row.study and 1.04 * truth < 400 and side < study.constraints[0].limit / 3
    responsive = np.bincount(study.space.positions_on("electrode", evoked), minlength=ELECTRODES).tolist()
    return Result(errors, covered, responsive, missed, run.crossed)


def fit_seconds(seed: int) -> float:
    """The processor time for the thresholds and curves of 12 electrodes × 3 signals, from 5,040 trials."""
    rng, amplitudes = np.random.default_rng(seed), np.repeat(100 * 1.02 ** np.arange(70), 6)
    means = [SHAPES["logistic"](amplitudes / rng.uniform(200, 300), rng.random()) for _ in range(36)]
    noisy = [mean * rng.lognormal(0, 0.25, len(mean)) + FLOOR * rng.normal(size=len(mean)) for mean in means]
    start = time.process_time()
    for k in range(3):
        curves = [Readings.of(zip(amplitudes, values, amplitudes, strict=True)) for values in noisy[k::3]]
        assert all(fit.curve for fit in fit_signal(curves, LEVEL, RestLevel(0.0, FLOOR)))
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=36)
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    arguments = parser.parse_args()
    names = "Found", "Missed", "Median error", "Covered", "Responsive trials", "Within 25", "Runs that crossed"
    print(f"| Subjects | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for name in arguments.rows:
        results = [one(ROWS[name], arguments.seed + k) for k in range(arguments.subjects)]
        errors, covered, responsive = (np.concatenate([each[k] for each in results]) for k in range(3))
        cells = (
            len(errors),
            sum(each.missed for each in results),
            f"{np.median(errors):.2%}",
            f"{covered.mean():.1%}",
            f"{np.median(responsive):.0f}",
            f"{np.mean(responsive <= 25):.0%}",
            sum(each.crossed for each in results),
        )
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
    print(f"\nFitting 36 curves takes {np.median([fit_seconds(seed) for seed in range(5)]):.2f} s.")


if __name__ == "__main__":
    main()

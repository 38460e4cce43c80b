"""How near each objective's optimum a run ends, beside a ramp by hand, on subjects that were not used for tuning."""

import argparse
import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.quality import FIRST_SEED, Population
from benchmarks.subjects import HEAD_START, KinkedCurves, array_study
from safeopt_hil import Study
from safeopt_hil.analysis.baselines import careful_ramp
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.simulation import simulate
from safeopt_hil.domain.merit import merit
from safeopt_hil.domain.space import Floats
from safeopt_simulators.reachable import safe
from safeopt_simulators.spinal import SpinalCord

OBJECTIVES: dict[str, dict[str, Any]] = {
    "provided": {"maximize": "ta", "provided": {"trunk": {"at_most": 0.3}}},
    "provided-other": {"maximize": "ta", "provided": {"sol": {"at_most": 0.3}}, "scale": 1},
    "charge": {"minimize": "charge", "provided": {"ta": {"at_least": 0.5}}},
    "selectivity": {"selectivity": "ta", "against": ["sol", "trunk"]},
}
ROOM = 0.5
"""With these slopes and this noise, little can be certified past this share of the limit on harm."""
NEAR = 1.06
"""A least dose counts as found within this factor."""


def study_for(objective: str, electrodes: int, trials: int | None) -> Study:
    """100 amplitudes 2% apart, and four widths if the charge is sought. A run has so many trials, or else 25 min."""
    places = {f"E{row}{side}": [row, side] for row in range(4) for side in range(3)}
    space: dict[str, Any] = {
        "electrode": {"options": dict(list(places.items())[:electrodes])},
        "amplitude": {"from": "100 uA", "to": "712 uA", "step": "2%"},
        "pulse_width": {"values": ["100 us", "150 us", "200 us", "400 us"]} if objective == "charge" else "200 us",
    }
    limits = {"amplitude": "712 uA", "charge_per_phase": "300 nC", "rest": "5 s"}
    harm = {
        "at_most": 0.6,
        "noise": {"floor": 0.01, "relative": 0.25},
        "slopes": {"amplitude": "0.5 per 10%"},
        "worsens_with": ["amplitude"],
        "alive": {"signal": "artifact", "at_least": 0.1},
    }
    return array_study(
        space=space,
        seeds=[{"electrode": "all", "amplitude": "100 uA", "pulse_width": "all"}],
        objective=OBJECTIVES[objective],
        constraints={"trunk": harm},
        limits=limits if trials else limits | {"rest_after_silence": "0.5 s", "duration": "25 min"},
        **({"trials": trials} if trials else {}),
    )


class KinkedMuscles(KinkedCurves):
    """As `subjects.Kinked`, for any signals, electrodes and widths. Each muscle has its own chronaxie."""

    def __init__(self, study: Study, seed: int, drift: float = 0.0, correlation: float = 0.0) -> None:
        super().__init__(study, rng := np.random.default_rng([seed, 2]), drift)
        space, self._correlation = study.space, correlation
        places, count = space.axis("electrode").features, len(space.electrodes)
        assert places is not None
        alike = 0.85 * np.exp(-np.square(places[:, None] - places).sum(axis=2) / (2 * 1.2**2)) + 0.15 * np.eye(count)

        def over_array() -> Floats:
            return np.asarray(np.linalg.cholesky(alike) @ rng.normal(size=count))[:, None, None]

        amplitude, widths = np.log(space.axis("amplitude").numbers / 100)[:, None], space.axis("pulse_width").numbers
        shared = rng.uniform(0.9, 1.3) + 0.22 * over_array()
        for signal in study.signals:
            chronaxie = rng.uniform(100, 300)
            own = 0.14 * over_array() - HEAD_START * (signal == "ta")
            threshold = np.maximum(shared + own + np.log((1 + chronaxie / widths) / (1 + chronaxie / 200)), 0.1)
            slope, plateau = rng.uniform(0.25, 0.5, (count, 1, 1)) / math.log(1.1), 1 - 0.1 / (1 + np.exp(over_array()))
            self._curves[signal] = np.array(np.broadcast_arrays(amplitude - threshold, slope, plateau)).reshape(3, -1)
        self._gains = dict.fromkeys(self._curves, 0.0)

    def _normal(self, signal: str) -> float:
        kept = self._correlation
        self._gains[signal] = kept * self._gains[signal] + math.sqrt(1 - kept**2) * self._rng.normal()
        return self._gains[signal]


POPULATIONS: dict[str, Population] = {"kinked": KinkedMuscles, "spinal": SpinalCord}


class Case(NamedTuple):
    electrodes: int
    trials: int | None = None
    drift: float = 0.0
    correlation: float = 0.0


CASES = {
    "1": Case(1),
    "1-trials": Case(1, 300),
    "12": Case(12),
    "12-trials": Case(12, 1000),
    "12-drift": Case(12, drift=0.2),
    "1-correlated": Case(1, correlation=0.5),
}


class Outcome(NamedTuple):
    """`has_room` says whether the optimum uses at most ROOM of the limit on harm."""

    crossed: bool
    in_doubt: bool
    found: bool
    fails: bool
    ramp_fails: bool
    has_room: bool
    share: float
    ramp_share: float


def one(study: Study, population: Population, case: Case, seed: int) -> Outcome:
    """The ramp has the trials or the bench time that the run was allowed."""
    subject = partial(population, study, seed, drift=case.drift, correlation=case.correlation)
    hours, harm = None if case.drift else 0.0, study.constraints[0]
    ours = simulate(study, subject(), seed=seed, hours=hours)
    ramp = simulate(replace(study, trials=case.trials or 300), subject(), careful_ramp, seed, hours=hours)
    truth = subject().truth()
    has_room = (
        truth[harm.signal][np.where(safe(study, truth), merit(study, truth), -np.inf).argmax()] <= ROOM * harm.limit
    )
    ending = ours.crossed, ours.verdict == "in_doubt", ours.verdict == "found", ours.fails_condition
    return Outcome(*ending, ramp.fails_condition, has_room, ours.safe_share[-1], ramp.safe_share[-1])


def row(objective: str, population: str, name: str, seeds: range) -> list[object]:
    """Shares leave out the subjects with nothing worth finding. No result, or one that fails a condition, is 0."""
    case = CASES[name]
    study = study_for(objective, case.electrodes, case.trials)
    runs = in_parallel(partial(one, study, POPULATIONS[population], case), [(seed,) for seed in seeds], 1)
    cells: list[object] = [objective, population, name, len(runs), *np.array(runs)[:, :5].sum(axis=0).astype(int)]
    worth = [each for each in runs if math.isfinite(each.share + each.ramp_share)]
    for group in (worth, [each for each in worth if each.has_room]):
        ours, ramp = np.array([(each.share, each.ramp_share) for each in group] or [(math.nan, math.nan)]).T
        cells += [len(group), f"{ours.mean():.3f} ± {ours.std() / len(ours) ** 0.5:.3f}", f"{ramp.mean():.3f}"]
    return [*cells, np.count_nonzero(ours >= 1 / NEAR) if study.objective.least else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=100)
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--objective", nargs="+", choices=OBJECTIVES, default=list(OBJECTIVES))
    parser.add_argument("--population", nargs="+", choices=POPULATIONS, default=list(POPULATIONS))
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    given = parser.parse_args()
    names = ["Objective", "Subjects", "Case", "Runs", "Crossed", "In doubt", "Found", "Fail", "Ramp's fail"]
    names += ["With an optimum", "Share", "Ramp's", "With room", "Share", "Ramp's", "Within 6%"]
    print(f"| {' | '.join(names)} |\n|{'---|' * 3}{'--:|' * (len(names) - 3)}")
    for objective in given.objective:
        for population in given.population:
            for case in given.case:
                cells = row(objective, population, case, range(given.seed, given.seed + given.subjects))
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

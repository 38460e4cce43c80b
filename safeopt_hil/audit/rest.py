"""The signals with no pulse, and the floors, baselines and slopes that follow: "At rest" in docs/guarantee.md."""

import math
from dataclasses import replace
from statistics import fmean, median, stdev

from safeopt_hil.audit.signal_quality import meets_subject
from safeopt_hil.domain.study import Constraint, RestLevel, Slope, Study

FEWEST_AT_REST = 15
RISK_AT_REST = 0.1


def _least_sd(values: list[float]) -> float:
    deviation = median([abs(value - median(values)) for value in values])
    return min(stdev(values), 2.5 * deviation) if deviation else stdev(values)


class Resting:
    """`study` has the figures of the last measurement that passed, and `levels` each signal's μ₀ and σ₀."""

    def __init__(self, study: Study) -> None:
        self.study = self.declared = study
        self.knows_floors = not any(each.noise.measured for each in study.constraints)
        self.measurements = 0
        self.trials: list[dict[str, float]] = []
        self.levels = {signal: self._unmeasured(signal) for signal in study.signals}

    def watched(self) -> list[Constraint]:
        study = self.study
        return [each for each in study.constraints if each.signal not in study.rated and meets_subject(study)]

    def _unmeasured(self, signal: str) -> RestLevel:
        objective = self.study.objective
        own = next((each.noise for each in self.declared.constraints if each.signal == signal), None)
        if signal in self.study.rated or (own and own.measured):
            return RestLevel(0.0, 0.0)
        noise = own or objective.noise
        return RestLevel(0.0, noise.floor if noise else (objective.scale or 0.0) / 100)

    def first_trials(self, readings: dict[str, float]) -> dict[str, list[float]]:
        """Takes in a valid trial of an Optimizer that was told of no rest. Empty until there are enough."""
        self.trials.append(readings)
        if len(self.trials) % FEWEST_AT_REST:
            return {}
        return {each.signal: [trial[each.signal] for trial in self.trials[-FEWEST_AT_REST:]] for each in self.watched()}

    def measure(self, readings: dict[str, list[float]], at_seeds: bool) -> str | None:
        """Returns the signal that is at fault, if one is."""
        study, self.measurements = self.declared, self.measurements + 1
        found = {
            signal: RestLevel(fmean(values), stdev(values), len(values), _least_sd(values))
            for signal, values in readings.items()
            if signal in self.levels and signal not in study.rated and len(values) >= FEWEST_AT_REST
        }
        watched = {each.signal for each in self.watched()}
        for each in study.constraints:
            excused = at_seeds and (not each.noise.measured or (each.noise.relative and not each.unit))
            if each.signal in watched and not excused and not self._is_plausible(each, found.get(each.signal)):
                return each.signal
        constraints = [
            self._as_measured(declared, found[now.signal], at_seeds) if now.signal in found else now
            for declared, now in zip(study.constraints, self.study.constraints, strict=True)
        ]
        self.study, self.knows_floors = replace(study, constraints=tuple(constraints)), True
        self.levels = {signal: self._unmeasured(signal) for signal in self.levels} | ({} if at_seeds else found)
        return None

    def _is_plausible(self, constraint: Constraint, level: RestLevel | None) -> bool:
        if level is None:
            return False
        (mean, sd, *_), noise, size = level, constraint.noise, abs(constraint.limit)
        expected = self.levels[constraint.signal].least_sd if noise.measured else noise.floor
        too_small = sd < expected / 5 and abs(mean) < size / 10
        too_small |= noise.measured and abs(mean) + 3 * sd < size / 1000
        if constraint.sign > 0 and (mean > constraint.limit or too_small):
            return False
        return sd > 0 if noise.measured else sd <= 2 * max(noise.sd(mean), size / 1000)

    def _as_measured(self, constraint: Constraint, level: RestLevel, at_seeds: bool) -> Constraint:
        (mean, sd, n, _), noise, limit = level, constraint.noise, constraint.limit
        floor, z, baseline = noise.floor, 3.0, 0.0
        if noise.measured:
            from scipy.special import chdtri, ndtri  # slow to import

            j, constraints = self.measurements, len(self.study.constraints)
            delta = RISK_AT_REST * self.study.risk / 2 / constraints / j / (j + 1)
            floor, z = sd * math.sqrt((n - 1) / chdtri(n - 1, 1 - delta)), -float(ndtri(delta))
        if constraint.sign > 0 and (noise.relative or constraint.rises_over) and sd <= 2 * floor and not at_seeds:
            low, high = mean - z * floor / math.sqrt(n), mean + z * floor / math.sqrt(n)
            baseline = low if noise.measured or low > 0 or high < 0 else 0.0
        noise, slopes = replace(noise, floor=floor, rest=baseline), dict(constraint.slopes)
        if constraint.rises_over:
            slopes["amplitude"] = Slope((limit - baseline) / constraint.rises_over, slopes["amplitude"].log)
        stop_at = limit + constraint.sign * 4 * noise.sd(limit) if constraint.stop_sds else constraint.stop_at
        return replace(constraint, noise=noise, slopes=slopes, stop_at=stop_at)

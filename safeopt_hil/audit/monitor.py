"""The rules that look for a failed assumption: "What withdraws a certificate" in docs/guarantee.md."""

import math
from dataclasses import replace

import numpy as np

from safeopt_hil.audit.e_values import Numbers, log_e_value, tangent_score, true_spread
from safeopt_hil.audit.tried import Earlier, Repeats
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Constraint

CUSUM_ALARM = math.log(1000)
IMPOSSIBLE_FLOORS = 6
SILENCE_MARGIN_SDS, SILENCE_SCORE = 3, -4
SCATTER_LEAST_TERMS, SCATTER_RATIO, SCATTER_ALLOWANCE, MAX_TERM, MAX_WIDENING = 10, 2, 30, 9, 10
MEAN_MARGIN_SDS, RISE_SDS = 4, 6
DRIFT_SDS, DRIFT_AGE_S = 3, 60
DECLARED_PAIRS, MAX_JUMP = 5, 4


def worst_means(noise: Noise, sign: int, earlier: Earlier) -> Floats:
    """B_j: s times the worst that each tried setting lets the mean be at the trial's own."""
    margins = MEAN_MARGIN_SDS * np.sqrt(noise.variance(earlier.means) / earlier.counts)
    aging = np.maximum(earlier.age_costs - earlier.amplitude_credit, 0)
    return np.asarray(sign * earlier.means + margins + earlier.costs[:, 0].sum(axis=0) + aging)


def shows_near_silence(noise: Noise, reading: float, earlier: Earlier, limit: float) -> bool:
    """Whether near-silence lies beside a large response, which lognormal noise does not allow."""

    def least_mean(means: Numbers, counts: Numbers) -> Floats:
        """L(a, n)."""
        shrinkage = np.exp(-SILENCE_MARGIN_SDS * noise.relative / np.sqrt(counts))
        return np.asarray(np.minimum((means - SILENCE_MARGIN_SDS * noise.floor) * shrinkage, limit - noise.rest))

    reading, means = reading - noise.rest, earlier.means - noise.rest
    to_here, from_here = earlier.costs.sum(axis=0) + earlier.age_costs
    least_here, least_there = (least_mean(means, earlier.counts) - from_here).max(), least_mean(reading, 1) - to_here
    j = (least_there - means).argmax()
    pairs = (max(reading, 0.0), least_here), (max(means[j], 0.0), least_there[j])
    return any(mean > small and tangent_score(noise, small, mean) < SILENCE_SCORE for small, mean in pairs)


def widened(noise: Noise, spread: float, factor: float) -> Noise:
    """The noise that takes the place of a refuted one, whose relative spread was `spread`."""
    factor = min(factor, MAX_WIDENING)
    return replace(noise, floor=noise.floor * (1 if spread else factor), relative=spread * factor, shape="any")


class Monitor:
    """Watches one constraint for the whole run. `noise` is the declared one until the readings refute it."""

    def __init__(self, constraint: Constraint) -> None:
        self.constraint, self.noise = constraint, constraint.noise
        self.cusums: dict[int | None, float] = {}  # by setting, and under None for all settings
        self.terms, self.terms_sum, self.capped_sum = 0, 0.0, 0.0  # of the scatter rule
        self.pairs, self.jumps_sum = DECLARED_PAIRS, DECLARED_PAIRS * (1 - self.noise.correlation)

    def set_constraint(self, constraint: Constraint) -> None:
        """As measured at rest. A floor that the scatter rule has raised is not lowered."""
        floor, was_raised = constraint.noise.floor, self.noise.floor > self.constraint.noise.floor
        self.noise = replace(self.noise, floor=max(floor, self.noise.floor * was_raised), rest=constraint.noise.rest)
        self.constraint = constraint

    def correlation(self) -> float:
        """c, as the pairs so far have earned it."""
        return min(max(1 - self.jumps_sum / self.pairs, 0.0), self.noise.correlation)

    def is_harm_or_impossible(self, reading: float) -> bool:
        constraint, noise = self.constraint, self.noise
        lowest = noise.rest - IMPOSSIBLE_FLOORS * noise.floor - abs(constraint.limit) / 2
        return (noise.relative > 0 and reading < lowest) or constraint.sign * (reading - constraint.stop_at) > 0

    def shows_mean_past_limit(self, index: int, reading: float) -> bool:
        """Adds the reading to its two CUSUMs."""
        sign, limit = self.constraint.sign, self.constraint.limit
        sd = self.noise.sd(limit)
        step = float(log_e_value(self.noise, -sign, reading, limit, limit + sign * sd)) if sd else 0.0
        sums = {key: max(self.cusums.get(key, 0.0) + step, 0.0) for key in (index, None)}
        alarm = max(sums.values()) >= CUSUM_ALARM
        self.cusums |= dict.fromkeys(sums, 0.0) if alarm else sums
        return alarm

    def compare(self, reading: float, earlier: Earlier) -> tuple[bool, bool]:
        """Returns whether a trusted reading shows a faster drift, and too steep a rise. It may refute the noise."""
        sign, limit, noise = self.constraint.sign, self.constraint.limit, self.noise
        is_response = sign > 0 and noise.relative > 0
        may_be_absent = is_response and noise.shape == "any"
        if not len(earlier.counts) or (may_be_absent and reading <= noise.rest + SILENCE_MARGIN_SDS * noise.floor):
            return False, False
        if is_response and not may_be_absent and shows_near_silence(noise, reading, earlier, limit):
            self.noise = widened(noise, true_spread(noise), 1)
        worst = worst_means(noise, sign, earlier)
        by_old, by_all = float(worst.min(where=earlier.ages_s >= DRIFT_AGE_S, initial=math.inf)), float(worst.min())
        drifts_faster = by_old < sign * limit and sign * reading - by_old > DRIFT_SDS * noise.sd(sign * by_old)
        too_steep = by_all < sign * limit and (
            sign * reading - by_all > RISE_SDS * max(noise.sd(sign * by_all), noise.sd(limit / 2))
        )
        return drifts_faster, too_steep

    def check_scatter(self, trial: int, reading: float, repeats: Repeats) -> None:
        """Compares a trusted reading with the earlier ones at its setting. It may refute the noise."""
        noise, n = self.noise, repeats.count
        variance = noise.variance((repeats.total + reading) / (n + 1))
        if n == 0 or (noise.relative and variance <= 2 * noise.floor**2):
            return
        if noise.relative and repeats.last_trial == trial - 1:
            jump = ((reading - repeats.last) ** 2 / 2 - noise.floor**2) / (variance - noise.floor**2)
            self.pairs, self.jumps_sum = self.pairs + 1, self.jumps_sum + min(jump, MAX_JUMP)
        term = (reading - repeats.total / n) ** 2 * n / (n + 1) / variance
        self.terms += 1
        self.terms_sum += term
        self.capped_sum += min(term, MAX_TERM)
        if self.terms >= SCATTER_LEAST_TERMS and self.capped_sum > SCATTER_RATIO * self.terms + SCATTER_ALLOWANCE:
            self.noise = widened(noise, true_spread(noise), math.sqrt(self.terms_sum / self.terms))
            self.terms, self.terms_sum, self.capped_sum = 0, 0.0, 0.0

"""Which setting to confirm under `provided`, where the best ones lie at the very edge of a condition.

Nearer the edge is better, but takes more trials to confirm and may fail. This only steers: the test decides.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.merit import doses, meets
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.objective import Condition
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.domain.study import Constraint
from safeopt_hil.model.gp import GaussianProcess
from safeopt_hil.safety.e_values import Bet, log_evidence
from safeopt_hil.search.state import Search
from safeopt_hil.study.priors import resting

FAILURE = -2.0
"""The worth of ending with nothing confirmed, where the best candidate's is 1."""
DOSE_WEIGHT = 2.5
"""A share of dose is worth this many of response: recruitment is steep, so all the doses in question are alike."""
KEPT_SHARES = (0.25, 0.5)
"""The shares of the trials that are tried as a reserve, for a second setting if the first fails."""
LOGISTIC_SLOPE = 1.7
"""With this, the logistic function is close to the normal distribution's, and has longer tails."""


class Test(NamedTuple):
    """One bound at each candidate: the model's mean and SD, and the evidence that is still missing, in nats."""

    bound: Condition | Constraint
    noise: Noise
    mean: Floats
    sd: Floats
    missing: Floats

    @classmethod
    def of(
        cls, bound: Condition | Constraint, noise: Noise, gp: GaussianProcess, candidates: Indices, missing: Floats
    ) -> "Test":
        mean = np.maximum(gp.mean[candidates], noise.rest) if noise.relative else gp.mean[candidates]
        return cls(bound, noise, mean, np.sqrt(gp.variance[candidates]), missing)

    def chance(self, trials: Floats) -> Floats:
        """(len(trials), candidates). Of passing within so many trials, taking the evidence as a normal random walk."""
        spread = np.sqrt(self.noise.variance(self.mean)) + 1e-100
        bet = Bet(self.mean + spread * np.array([[-1.0], [1.0]]), True, self.mean, self.mean, 1.0)
        low, high = log_evidence(self.noise, self.bound.sign, bet, self.bound.limit)
        n = trials[:, None]
        wander = np.abs(high - low) / 2 * np.hypot(np.sqrt(n), n * self.sd / spread)
        z = (n * (low + high) / 2 - self.missing) / (wander + 1e-9)
        return np.asarray((0.5 + 0.5 * np.tanh(LOGISTIC_SLOPE * z / 2)) * (self.bound.excess(self.mean) < 0))


def shortlist(search: Search, among: Mask, least_response: float) -> tuple[Indices, Floats]:
    """The settings that seem to respond and to meet the conditions, and the worth of each. The best one's is 1."""
    study, beliefs, objective = search.study, search.beliefs, search.study.objective
    total, indices = beliefs[objective.name].gp, among.nonzero()[0]
    means = {each.signal: beliefs[each.signal].gp.mean[indices] for each in objective.provided}
    indices = indices[meets(study, means) & (total.mean[indices] > least_response)]
    if not len(indices):
        return indices, np.zeros(0)
    if objective.least:
        amounts = np.maximum(doses(study)[indices], 1e-100)
        return indices, 1 - DOSE_WEIGHT * (1 - amounts.min() / amounts)
    values = total.mean[indices] - np.sqrt(total.variance[indices]) - resting(study, objective.name).mean
    return indices, 1 - (values.max() - values) / max(abs(values.max()), np.ptp(values), 1e-100)


def most_rewarding(worths: Floats, tests: Sequence[Test], trials: float) -> int:
    """The candidate with the highest expected worth: its own if it passes, else that of the best in the reserve."""
    kept = np.floor(trials * np.array([0.0, *KEPT_SHARES]))
    chances = np.prod([test.chance(np.append(trials - kept, kept)) for test in tests], axis=0)
    first, second = np.split(chances, 2)
    fallback = (FAILURE + second * (worths - FAILURE)).max(axis=1, keepdims=True)
    fallback[kept == 0] = FAILURE
    return int((fallback + first * (worths - fallback)).max(axis=0).argmax())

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
TRIAL_COST = 0.001
"""What a trial costs, in that worth. Without it, the slightest gain would be chased until no time was left."""
SPANS = np.array([3.0, 6.0, 12.0, 24.0, 48.0, 96.0])
"""The numbers of trials that a first choice may be given."""
FEWEST_KEPT, MOST_KEPT = 10, 24
"""A second choice is counted on only if the first leaves it the fewest trials, and is judged on at most these."""
UNMODELLED = 0.2
"""The error of a model's mean, in noise SDs, that no number of readings takes away: the subject drifts meanwhile."""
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
        wander = np.abs(high - low) / 2 * np.hypot(np.sqrt(n), n * np.hypot(self.sd / spread, UNMODELLED))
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


def most_rewarding(worths: Floats, tests: Sequence[Test], trials: float, held: int | None = None) -> int:
    """The candidate with the highest expected worth: its own if it passes, else that of the best second choice.

    `held` is one that has passed already. It is the second choice, and is given if no other is worth its trials.
    """
    spans = np.append(SPANS[trials > SPANS], trials)
    kept = np.minimum(trials - spans, MOST_KEPT)
    first, second = np.split(np.prod([test.chance(np.append(spans, kept)) for test in tests], axis=0), 2)
    fallback = (FAILURE + second * (worths - FAILURE)).max(axis=1, keepdims=True)
    fallback[kept < FEWEST_KEPT] = FAILURE
    if held is not None:
        fallback[:] = worths[held]
    cost = TRIAL_COST * spans[:, None] * (1 - first / 2)  # one that passes does so halfway, on average
    expected = (fallback + first * (worths - fallback) - cost).max(axis=0)
    return held if held is not None and expected.max() <= worths[held] else int(expected.argmax())

"""How quickly the `measured` certificate can be expected to climb a chain. Estimates: they certify nothing."""

import math
from collections.abc import Sequence

import numpy as np

from safeopt_hil.domain.space import Floats
from safeopt_hil.safety.e_values import Bet, log_evidence
from safeopt_hil.search.safe_set import SafeSet

OPTIMISM = 0.7
"""The standard errors by which a mean is moved to the safe side, so that one high reading does not end a climb."""
LEVELS_AHEAD = 30
"""How far up the chain one reading's evidence is counted."""


def trials_to_next(safe_set: SafeSet, index: int, means: Sequence[float], count: int) -> float:
    trials, measured = 1.0, safe_set.measured
    for k, (constraint, noise) in enumerate(zip(safe_set.study.constraints, measured.noises, strict=True)):
        if not measured.passed[k][above := index + safe_set.chains.stride]:
            mean = means[k] - constraint.sign * OPTIMISM * noise.sd(means[k]) / math.sqrt(count)
            gains = _gains(safe_set, k, index, max(mean, noise.rest) if noise.relative else mean, 1)
            missing = min(-measured.log_e_values[k].item(above), _needed(safe_set))
            trials = max(trials, missing / gains.item() if gains.sum() > 0 else math.inf)
    return trials


def silent_pace(safe_set: SafeSet, index: int) -> float:
    pace, needed = 0.0, _needed(safe_set)
    for k, (constraint, noise) in enumerate(zip(safe_set.study.constraints, safe_set.measured.noises, strict=True)):
        if constraint.sign > 0 and constraint.limit > noise.rest:  # of no other signal is the resting level known
            gained = np.clip(_gains(safe_set, k, index, noise.rest, LEVELS_AHEAD), 0, needed).sum()
            pace = max(pace, needed / gained if gained else math.inf)
    return pace or 1.0


def _needed(safe_set: SafeSet) -> float:
    """The evidence, in nats, that a level needs from the start of an epoch."""
    return -math.log(safe_set.chains.opening_share(0) + safe_set.chains.trial_share(1))


def _gains(safe_set: SafeSet, k: int, index: int, mean: float, levels: int) -> Floats:
    """What one reading with this mean is expected to earn for each level above that it reaches, up to so many."""
    chains, measured, constraint = safe_set.chains, safe_set.measured, safe_set.study.constraints[k]
    assert chains.axis is not None
    level, noise = chains.level(index), measured.noises[k]
    above = np.arange(level + 1, min(level + 1 + levels, chains.length))
    costs = safe_set.slopes[k].axes[chains.axis].cost(level, above) + measured.drift.cost(k, above, measured.epoch.fall)
    null_means = constraint.limit - constraint.sign * costs[costs < -constraint.excess(mean)]
    readings = mean + noise.sd(mean) * np.array([[-1.0], [1.0]])
    bet = Bet(readings, True, mean, mean, safe_set.snapshot.independences[k])
    return np.asarray(log_evidence(noise, constraint.sign, bet, null_means).sum(axis=0) / 2)

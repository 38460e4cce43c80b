"""How quickly the `measured` certificate can be expected to climb a chain. An estimate: it certifies nothing."""

import math
from typing import NamedTuple

from safeopt_hil.safety.e_values import SCALAR, log_e_value
from safeopt_hil.search.safe_set import SafeSet

OPTIMISM = 0.7
"""The standard errors by which a forecast is moved to the safe side, so that one high reading does not end a climb."""
LEVELS_AHEAD = 30
"""How far up the chain one reading's evidence is counted."""
LEAST_GAIN = 1e-9


class TrialsToCertify(NamedTuple):
    """Trials at a chain's top. Both are infinite where no number of them would do."""

    to_next: float
    per_level: float


def trials_to_certify(safe_set: SafeSet, index: int) -> TrialsToCertify:
    measured, chains = safe_set.measured, safe_set.chains
    assert chains.axis is not None
    level = chains.level(index)
    needed = -math.log(chains.opening_share(0) + chains.trial_share(1))
    to_next, per_level = 1.0, 0.0
    for k, (constraint, noise) in enumerate(zip(safe_set.study.constraints, measured.noises, strict=True)):
        mean = measured.forecast(k, index)
        sd = noise.sd(mean)
        mean -= constraint.sign * OPTIMISM * sd / math.sqrt(measured.readings[k].count_at(index) or 1)
        mean = max(mean, 0.0) if noise.relative else mean
        gains = []
        above = slice(level + 1, level + LEVELS_AHEAD)
        for cost in safe_set.slopes[k].axes[chains.axis].cost(level, above).tolist():
            if cost >= -constraint.excess(mean):
                break
            null_mean = constraint.limit - constraint.sign * cost
            low, high = (
                log_e_value(SCALAR, noise, constraint.sign, y, null_mean, mean) for y in (mean - sd, mean + sd)
            )
            gains.append(min(max((low + high) / 2, LEAST_GAIN), needed))
        if not gains:
            return TrialsToCertify(math.inf, math.inf)
        to_next = max(to_next, math.ceil(-measured.log_e_values[k].item(index + chains.stride) / gains[0]))
        per_level = max(per_level, needed / sum(gains))
    return TrialsToCertify(to_next, per_level)

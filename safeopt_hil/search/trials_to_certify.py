"""How quickly the `measured` certificate can be expected to climb a chain. An estimate: it certifies nothing."""

import math
from typing import NamedTuple

from safeopt_hil.safety.e_values import SCALAR, log_evidence
from safeopt_hil.search.safe_set import Certifier

OPTIMISM = 0.7
"""The standard errors by which a forecast is moved to the safe side, so that one high reading does not end a climb."""


class Pace(NamedTuple):
    """Trials at a chain's top. Both are infinite where no number of them would do."""

    to_next: float
    per_level: float


def pace(certifier: Certifier, index: int) -> Pace:
    ledger, chains = certifier.ledger, certifier.ledger.chains
    assert chains.axis is not None
    level = chains.level(index)
    needed = -math.log(chains.opening_share(1) + chains.trial_share(1))
    to_next, per_level = 1.0, 0.0
    for k, (record, slopes) in enumerate(zip(ledger.records, ledger.slopes, strict=True)):
        constraint, noise = record.constraint, record.noise
        mean = record.forecast(index)
        sd = noise.sd(mean)
        mean -= constraint.sign * OPTIMISM * sd / math.sqrt(record.count_at(index) or 1)
        mean = max(mean, 0.0) if noise.relative else mean
        gains = []
        for above in range(level + 1, min(level + 30, chains.length)):
            cost = slopes.axes[chains.axis].one(level, above)
            if cost >= -constraint.excess(mean):
                break
            null = constraint.limit - constraint.sign * cost
            gain = sum(log_evidence(SCALAR, noise, constraint.sign, mean + error, null, mean) for error in (-sd, sd))
            gains.append(min(max(gain / 2, 1e-9), needed))
        if not gains:
            return Pace(math.inf, math.inf)
        to_next = max(to_next, math.ceil(-certifier.wealth(k, index + chains.stride) / gains[0]))
        per_level = max(per_level, needed / sum(gains))
    return Pace(to_next, per_level)

"""Whether a constraint's readings contradict the study: docs/guarantee.md, "What withdraws a certificate"."""

import math
from dataclasses import replace

import numpy as np

from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Constraint, Noise
from safeopt_hil.safety.e_values import SCALAR, log_e_value, z_score
from safeopt_hil.safety.readings import ReadingsBySetting
from safeopt_hil.safety.slopes import Slopes

CUSUM_LIMIT = math.log(1000)
"""The evidence, from many readings, that a delivered setting is past its limit, at which the run halts."""
SURPRISE_SDS = 6.0
"""The noise SDs by which a reading must pass what the slopes or the GP allow, to halt the run."""
MEAN_ERRORS = 4
"""The standard errors that are allowed for in an earlier mean, before the slopes are counted from it."""
LOWER_BOUND_SDS = 3
"""The SDs, of each part of the noise, that are taken off a response to bound its mean from below."""
REFUTING_Z = -4.0
"""The z below which a reading refutes lognormal noise."""
FEWEST_REPEATS, VARIANCE_RATIO, RATIO_SLACK = 10, 2, 30
"""N repeats, at least the fewest, refute the noise with a variance over VARIANCE_RATIO + RATIO_SLACK / N times its."""
MOST_WIDENING = 10.0


class AssumptionMonitor:
    """`noise` starts as declared, and gives way to a weaker assumption if the readings refute it.

    Attributes:
        cusums: The evidence of a mean past the limit: by setting and, under None, over all of them.
    """

    def __init__(self, constraint: Constraint, slopes: Slopes) -> None:
        self.constraint = constraint
        self.noise = constraint.noise
        self.cusums: dict[int | None, float] = {}
        self._slopes = slopes

    def past_limit(self, reading: float) -> str | None:
        """Why this reading alone means that the run must not go on."""
        constraint, noise = self.constraint, self.noise
        if constraint.sign * (reading - constraint.stop_at) > 0:
            return f"{constraint.signal} read {reading:.3g}, past stop_at ({constraint.stop_at:.3g}; {constraint})"
        if noise.relative and reading < -SURPRISE_SDS * noise.floor - abs(constraint.limit) / 2:
            return f"{constraint.signal} read {reading:.3g}, but a signal with relative noise cannot be negative"
        return None

    def creeping(self, index: int, reading: float) -> str | None:
        """Why the latest readings together show a mean past the limit, at this setting or over all of them.

        No sum falls below zero, so a long safe past cannot hide a drift.
        """
        constraint = self.constraint
        feared = constraint.limit + constraint.sign * self.noise.sd(constraint.limit)
        gained = log_e_value(SCALAR, self.noise, -constraint.sign, reading, constraint.limit, feared)
        for key in (index, None):
            self.cusums[key] = max(self.cusums.get(key, 0.0) + gained, 0.0)
        if max(self.cusums[index], self.cusums[None]) < CUSUM_LIMIT:
            return None
        del self.cusums[None]  # the halt answers this evidence, and bars the setting, so its own sum is done with too
        del self.cusums[index]
        return f"the latest readings of {constraint.signal} together show its mean to be past the limit ({constraint})"

    def contradiction(self, earlier: ReadingsBySetting, index: int, reading: float) -> str | None:
        """Why this reading cannot be squared with the earlier ones and the slopes. It may also widen `noise`."""
        if not earlier:
            return None
        constraint, noise, sign = self.constraint, self.noise, self.constraint.sign
        here, (count, mean, _) = self._slopes.space.positions(index), earlier.sums
        inward = self._slopes.cost(earlier.positions, here)
        if noise.shape == "lognormal" and noise.relative and sign > 0:
            self._test_shape(earlier, reading, inward, self._slopes.cost(here, earlier.positions))
        self._test_spread(earlier)
        allowed = sign * float((sign * mean + MEAN_ERRORS * np.sqrt(noise.variance(mean) / count) + inward).min())
        if math.isinf(allowed):  # no slope leads here from any setting that has been tried
            return None
        if sign * (reading - allowed) <= SURPRISE_SDS * noise.sd(max(abs(allowed), abs(constraint.limit) / 2)):
            return None
        return (
            f"{constraint.signal} read {reading:.3g}, but earlier readings and the slopes allow a mean "
            f"of {allowed:.3g} at the worst. The slopes or the noise are larger than the study says"
        )

    def _test_spread(self, earlier: ReadingsBySetting) -> None:
        """Repeats that scatter far more than the noise allows replace it with what they show."""
        noise, (count, mean, squares) = self.noise, earlier.sums
        variance = noise.variance(mean)
        telling = (variance > 2 * noise.floor**2) | (not noise.relative)  # silence shows nothing of a response's spread
        repeats = float((count[telling] - 1).sum())
        if repeats < FEWEST_REPEATS:
            return
        ratio = float((squares[telling] / variance[telling]).sum()) / repeats
        if ratio > VARIANCE_RATIO + RATIO_SLACK / repeats:
            wider = min(math.sqrt(ratio), MOST_WIDENING)
            self.noise = Noise(noise.floor * (1 if noise.relative else wider), noise.relative * wider, "any")

    def _test_shape(self, earlier: ReadingsBySetting, reading: float, inward: Floats, outward: Floats) -> None:
        """Lognormal noise cannot give a near-silent reading close to a large one, in either order."""
        noise, (count, mean, _) = self.noise, earlier.sums
        floors, spread = LOWER_BOUND_SDS * noise.floor, LOWER_BOUND_SDS * noise.relative
        least_here = float(((mean - floors) * np.exp(-spread / np.sqrt(count)) - outward).max())
        least_there = (reading - floors) * math.exp(-spread) - inward
        column = int((least_there - mean).argmax())
        for seen, least in ((reading, least_here), (mean.item(column), least_there.item(column))):
            low = max(seen, 0.0)
            if least > low and z_score(SCALAR, noise, low, least) < REFUTING_Z:
                self.noise = replace(noise, shape="any")

"""Whether a constraint's readings contradict the study: docs/guarantee.md, "What withdraws a certificate"."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Constraint
from safeopt_hil.safety.e_values import SCALAR, log_e_value, spread_of, z_score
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
LARGEST_TERM, MOST_WIDENING = 9.0, 10.0
"""One repeat counts for no more than this many variances, since lawful noise may have rare, large errors."""
DRIFT_SDS, OLD_S = 3.0, 60.0
"""A reading this many SDs past what readings at least this old allow shows a drift that is faster than assumed."""
SILENT_FLOORS = 3
"""A response within this many noise floors of rest cannot be too large."""
PRIOR_PAIRS, LARGEST_JUMP = 5, 4.0
"""The declared correlation counts as this many pairs of readings, and one pair for at most this many variances."""


class _Repeats(NamedTuple):
    """The readings at one setting that a new one is compared with."""

    readings: int
    mean: float
    first: Observation
    latest: Observation


class AssumptionMonitor:
    """`noise` starts as declared, and gives way to a weaker assumption if the readings refute it.

    Attributes:
        cusums: The evidence of a mean past the limit: by setting and, under None, over all of them.
        outrun: Whether the last reading was more than older ones and the drift allow. Its reader clears it.
    """

    def __init__(self, constraint: Constraint, slopes: Slopes) -> None:
        self.constraint = constraint
        self.noise = constraint.noise
        self.cusums: dict[int | None, float] = {}
        self.outrun = False
        self._slopes = slopes
        self._fresh: dict[int, _Repeats] = {}
        self._repeats, self._capped, self._whole = 0, 0.0, 0.0
        self._pairs, self._jumps = PRIOR_PAIRS, PRIOR_PAIRS * (1 - constraint.noise.correlation)

    @property
    def independence(self) -> float:
        """(1 − ρ) / (1 + ρ), for the correlation ρ that the jumps between repeats have not ruled out."""
        correlation = min(max(1 - self._jumps / self._pairs, 0.0), self.noise.correlation)
        return (1 - correlation) / (1 + correlation)

    def assume(self, constraint: Constraint, slopes: Slopes) -> None:
        """Go on with the constraint as it was measured at rest. A noise that the readings have widened stays so."""
        widened = self.noise.floor if self.noise.floor > self.constraint.noise.floor else 0.0
        self.noise = replace(self.noise, floor=max(constraint.noise.floor, widened), rest=constraint.noise.rest)
        self.constraint, self._slopes = constraint, slopes

    def forget_means(self) -> None:
        """The subject may have changed. The evidence of harm is kept."""
        self._fresh.clear()

    def past_limit(self, reading: float) -> str | None:
        """Why this reading alone means that the run must not go on."""
        constraint, noise, shown = self.constraint, self.noise, self.constraint.level
        if constraint.sign * (reading - constraint.stop_at) > 0:
            return (
                f"{constraint.signal} read {shown(reading)}, past stop_at ({shown(constraint.stop_at)}; {constraint})"
            )
        if noise.relative and reading - noise.rest < -SURPRISE_SDS * noise.floor - abs(constraint.limit) / 2:
            return f"{constraint.signal} read {shown(reading)}, but a signal with relative noise cannot be negative"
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

    def contradiction(self, earlier: ReadingsBySetting, seen: Observation, aged: Any) -> str | None:
        """Why this reading cannot be squared with the earlier ones, the slopes and the drift.

        It may also weaken `noise`, or set `outrun`. `aged` is the cost of the drift since each setting's readings.
        """
        constraint, noise, sign = self.constraint, self.noise, self.constraint.sign
        reading, is_response = seen.readings[constraint.signal], bool(noise.relative and sign > 0)
        tests_shape = is_response and noise.shape == "lognormal"
        if not earlier or (is_response and not tests_shape and reading - noise.rest <= SILENT_FLOORS * noise.floor):
            return None
        here, (count, mean, time_s) = self._slopes.space.positions(seen.index), earlier.sums
        inward = self._slopes.cost(earlier.positions, here)
        if tests_shape:
            self._test_shape(earlier, reading, inward + aged, self._slopes.cost(here, earlier.positions) + aged)
        inward = inward + np.maximum(aged - self._slopes.turned_down(earlier.positions, here), 0.0)
        bounds = sign * mean + MEAN_ERRORS * np.sqrt(noise.variance(mean) / count) + inward
        by_old = sign * float(bounds.min(initial=np.inf, where=seen.time_s - time_s >= OLD_S))
        self.outrun = constraint.excess(by_old) < 0 and sign * (reading - by_old) > DRIFT_SDS * noise.sd(by_old)
        allowed = sign * float(bounds.min())
        if constraint.excess(allowed) >= 0:  # past the limit, the slopes say nothing
            return None
        if sign * (reading - allowed) <= SURPRISE_SDS * max(noise.sd(allowed), noise.sd(constraint.limit / 2)):
            return None
        return (
            f"{constraint.signal} read {constraint.level(reading)}, but earlier readings and the slopes allow a mean "
            f"of {constraint.level(allowed)} at the worst. The slopes, the noise or the drift are larger than the "
            "study says"
        )

    def repeat(self, seen: Observation, fresh_s: float) -> None:
        """Compare a reading with those at its setting since at most `fresh_s` ago, before which it may have drifted.

        Repeats that scatter far more than the noise allows replace it with what they show.
        """
        noise, reading = self.noise, seen.readings[self.constraint.signal]
        earlier = self._fresh.get(seen.index)
        if earlier is None or seen.time_s - earlier.first.time_s > fresh_s:
            self._fresh[seen.index] = _Repeats(1, reading, seen, seen)
            return
        count, mean, first, last = earlier
        self._fresh[seen.index] = _Repeats(count + 1, mean + (reading - mean) / (count + 1), first, seen)
        variance = noise.variance(self._fresh[seen.index].mean)
        if noise.relative and variance <= 2 * noise.floor**2:  # silence shows nothing of a spread
            return
        if noise.relative and last.number + 1 == seen.number:
            self._pairs += 1
            jump = (reading - last.readings[self.constraint.signal]) ** 2 / 2
            self._jumps += min((jump - noise.floor**2) / (variance - noise.floor**2), LARGEST_JUMP)
        term = (reading - mean) ** 2 * count / (count + 1) / variance
        self._repeats += 1
        self._capped += min(term, LARGEST_TERM)
        self._whole += term
        if self._repeats >= FEWEST_REPEATS and self._capped > VARIANCE_RATIO * self._repeats + RATIO_SLACK:
            self._weaken(min(math.sqrt(self._whole / self._repeats), MOST_WIDENING))
            self._repeats, self._capped, self._whole = 0, 0.0, 0.0

    def _test_shape(self, earlier: ReadingsBySetting, reading: float, inward: Floats, outward: Floats) -> None:
        """Lognormal noise cannot give a near-silent reading close to a large one, in either order."""
        noise, count = self.noise, earlier.sums[0]
        mean, reading, room = earlier.sums[1] - noise.rest, reading - noise.rest, self.constraint.limit - noise.rest
        floors, spread = LOWER_BOUND_SDS * noise.floor, LOWER_BOUND_SDS * noise.relative
        least_here = float((np.minimum((mean - floors) * np.exp(-spread / np.sqrt(count)), room) - outward).max())
        least_there = min((reading - floors) * math.exp(-spread), room) - inward
        column = int((least_there - mean).argmax())
        pairs = (max(reading, 0.0), least_here), (max(mean.item(column), 0.0), least_there.item(column))
        if any(least > low and z_score(SCALAR, noise, low, least) < REFUTING_Z for low, least in pairs):
            self._weaken(1.0)

    def _weaken(self, wider: float) -> None:
        """The new noise allows all that the old one did, so a false alarm adds no risk."""
        noise = self.noise
        floor = noise.floor * (1 if noise.relative else wider)
        self.noise = replace(noise, floor=floor, relative=spread_of(noise) * wider, shape="any")

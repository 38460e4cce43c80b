"""One signal's thresholds, each from the readings near it: docs/thresholds.md."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import RestLevel
from safeopt_hil.model.recruitment import Crossing, Curve, Scatter, crossing, whole_curve

FOOT, SHOULDER, FLANK = 0.15, 3.0, 2
"""A threshold rests on the responses between these multiples of its level, and on FLANK amplitudes below them."""
NEAR = 0.4
"""Responses from this share of the level up speak of the threshold. With none, there is nothing to fit."""
BEYOND = 1.25
"""How far outside the readings a threshold is looked for. One that is found there is not reported."""
SURE = 0.8
"""A level was reached if the threshold lies within the amplitudes that were tried with this chance, at each end."""
CLEAR_EXCESS = 4.0
"""Readings that exceed the level by this many levels in all have clearly passed it, whatever comes after them."""
VISIT_GAP_S, VISIT_TRIALS = 180.0, 4
"""A visit to a threshold ends with a pause this long, and needs so many responses to stand without earlier visits."""
USUAL_NOISE, LEAST_NOISE = 0.3, 0.02
"""The relative noise that is assumed before any has been seen, and the least that is believed."""
PRIOR_WEIGHT = 0.25
"""What the assumed noise weighs, as a share of one reading well above the floor."""
POOLED_READINGS = 15
"""A curve's own noise is averaged with that of the signal's other curves, which counts as this many readings."""
WILDEST, LARGEST = 2.0, 1000.0
"""One stray must not swamp the rest. A residual counts up to WILDEST means, and a reading up to LARGEST levels."""
LEAST_FREEDOM, MOST_FREEDOM = 3, 50
"""The degrees of freedom that the noise starts with, and those at which it is as good as known."""
PARAMETERS = 2
"""The degrees of freedom that a fit uses up: its threshold and its slope."""
LEVEL_SHARE, LEVEL_SDS, RUN = 0.1, 5.0, 5
"""The default level is this share of the largest mean of RUN readings, and at least this many SDs above rest."""

Status = Literal["found", "not_reached", "below_range", "not_tried"]


class Readings(NamedTuple):
    """One signal's valid trials at settings that differ only in amplitude, in order of amplitude."""

    amplitudes: Floats
    values: Floats
    times_s: Floats

    @classmethod
    def of(cls, trials: Iterable[tuple[float, float, float]]) -> "Readings":
        """From (amplitude, reading, time) in any order. A trial with no current or no reading is left out."""
        table = np.array(list(trials), dtype=float).reshape(-1, 3)
        table = table[(table[:, 0] > 0) & np.isfinite(table[:, 1])]
        return cls(*table[table[:, 0].argsort(kind="stable")].T)

    def pick(self, which: slice | np.ndarray) -> "Readings":
        return Readings(*(each[which] for each in self))


def rest_from(values: Sequence[float]) -> RestLevel:
    """From readings that are mostly silent. A few responses among them do not move it."""
    if not values:
        return RestLevel(0.0, 0.0)
    middle = float(np.median(values))
    return RestLevel(middle, 1.4826 * float(np.median(np.abs(np.subtract(values, middle)))))  # a normal's SD


def rest_under(curves: Sequence[Readings]) -> RestLevel:
    """Where it was not measured: from the first readings of the curves that start lowest."""
    tried = [each for each in curves if len(each.values)]
    low = BEYOND * min((each.amplitudes[0] for each in tried), default=0.0)
    return rest_from([value for each in tried if each.amplitudes[0] <= low for value in each.values[:RUN].tolist()])


class Estimate(NamedTuple):
    """`amplitude`, its 95% interval and the mean time of the trials behind it are None unless it was found."""

    status: Status
    amplitude: float | None = None
    lower: float | None = None
    upper: float | None = None
    time_s: float | None = None


def default_level(curves: Sequence[Readings], rest: RestLevel) -> float:
    """A level for a signal that the study gives none: clearly above rest, and low on its curves."""
    means = (np.convolve(each.values, np.ones(RUN) / RUN, "valid").max() for each in curves if len(each.values) >= RUN)
    height = max(LEVEL_SHARE * (max(means, default=0.0) - rest.mean), LEVEL_SDS * rest.sd)
    return round(rest.mean + float(height), 1 - math.floor(math.log10(height))) if height > 0 else rest.mean


class Fit:
    """Where one curve reaches a level.

    Attributes:
        local: The scaled readings near the threshold. Only these place it, so the rest of the curve may be any shape.
        excess, weight, freedom: Its residuals' variance over the floor's, what a relative noise of 1 would give for
            that, and their degrees of freedom.
    """

    def __init__(self, readings: Readings, level: float, rest: RestLevel) -> None:
        self._level, self._rest, height = level, rest, level - rest.mean
        self._tried = len(readings.values) > 0
        self.excess = self.weight = self.freedom = 0.0
        self.noise = USUAL_NOISE, 1.0
        self._scaled = self.local = readings.pick(slice(0))
        if self._tried and height > 0:
            responses = np.clip(readings.values - rest.mean, -LARGEST * height, LARGEST * height) / height
            self._scaled = _rising_part(readings._replace(values=responses))
            self.local = _around_level(_recent(self._scaled))
        if len(self.local.values):
            self._weigh_residuals()

    @property
    def scatter(self) -> Scatter:
        """Of its own residuals, together with `noise`: the signal's relative noise, and the readings behind that."""
        pooled, count = self.noise
        own, share = self.excess / max(self.weight, 1e-9), self.freedom / (self.freedom + min(count, POOLED_READINGS))
        relative = math.sqrt(max(share * own + (1 - share) * pooled**2, LEAST_NOISE**2))
        floor = min(self._rest.sd / (self._level - self._rest.mean), LARGEST)
        return Scatter(floor, relative, min(self.freedom + count + LEAST_FREEDOM, MOST_FREEDOM))

    @cached_property
    def crossing(self) -> Crossing | None:
        """None if no reading came near the level."""
        return self._crossing(self.scatter) if len(self.local.values) else None

    @cached_property
    def chance_reached(self) -> float:
        """That the level is passed within the amplitudes tried.

        Every fitted curve passes it somewhere, and a real one may level off under it. So the readings from the
        threshold up must also average above the level by themselves.
        """
        if (found := self.crossing) is None:
            return 0.0
        amplitudes, responses, _ = self._scaled
        above, scatter = responses[amplitudes >= min(found.quantile(0.5), amplitudes[-1])], self.scatter
        errors = (above.mean() - 1) * math.sqrt(len(above)) / math.hypot(scatter.floor, scatter.relative)
        return min(found.chance_below(amplitudes[-1]), NormalDist().cdf(errors))

    @cached_property
    def estimate(self) -> Estimate:
        if not self._tried:
            return Estimate("not_tried")
        if (found := self.crossing) is None:
            return Estimate("below_range" if self._level < self._rest.mean else "not_reached")
        if self.chance_reached < SURE:
            return Estimate("not_reached")
        if found.chance_below(self._scaled.amplitudes[0]) > 1 - SURE:
            return Estimate("below_range")
        middle, lower, upper = (float(f"{each:.5g}") for each in (found.quantile(0.5), *found.interval))
        return Estimate("found", middle, lower, upper, round(float(self.local.times_s.mean()), 1))

    @cached_property
    def curve(self) -> Curve | None:
        """The rectified logistic through the threshold, in the signal's own unit. None with no threshold."""
        if (threshold := self.estimate.amplitude) is None:
            return None
        amplitudes, responses, _ = self._scaled.pick(self._scaled.amplitudes >= self.local.amplitudes[0] / BEYOND)
        return whole_curve(amplitudes, responses, self.scatter, threshold).unscaled(self._rest.mean, self._level)

    def _crossing(self, scatter: Scatter) -> Crossing:
        rounded = Scatter(*(float(f"{each:.2g}") for each in scatter))
        return _remembered_crossing(self.local.amplitudes.tobytes(), self.local.values.tobytes(), rounded)

    def _weigh_residuals(self) -> None:
        scatter = self.scatter._replace(freedom=POOLED_READINGS)
        means = self._crossing(scatter).curve(self.local.amplitudes)
        near = means > NEAR
        if (count := int(near.sum())) > PARAMETERS:
            self.freedom = count - PARAMETERS
            variances = scatter.knee**2 + means[near] ** 2  # if the relative noise were 1
            squares = np.minimum((self.local.values - means)[near] ** 2, WILDEST**2 * variances) * count / self.freedom
            weights = (means[near] / variances) ** 2
            self.excess = float(weights @ (squares - scatter.floor**2))
            self.weight = float(weights @ means[near] ** 2)


def pooled_noise(fits: Iterable[Fit]) -> tuple[float, float]:
    """The relative noise that these fits' residuals show together, and how many readings it is worth."""
    excess, weight, freedom = np.sum(
        [(PRIOR_WEIGHT * USUAL_NOISE**2, PRIOR_WEIGHT, 1), *((f.excess, f.weight, f.freedom) for f in fits)], axis=0
    )
    return math.sqrt(max(excess / weight, LEAST_NOISE**2)), float(freedom)


def fit_signal(curves: Sequence[Readings], level: float, rest: RestLevel) -> list[Fit]:
    """A fit for each of one signal's curves. They share nothing but what they show of its noise."""
    fits = [Fit(each, level, rest) for each in curves]
    noise = pooled_noise(fits)
    for fit in fits:
        fit.noise = noise
    return fits


@lru_cache(maxsize=2048)  # the live view asks after every trial, when all curves but one are as they were
def _remembered_crossing(amplitudes: bytes, responses: bytes, scatter: Scatter) -> Crossing:
    at = np.frombuffer(amplitudes)
    return crossing(at, np.frombuffer(responses), scatter, (at[0] / BEYOND, at[-1] * BEYOND))


def _first_above(responses: Floats, level: float) -> int:
    """Where the best rising step function through these readings passes a level; their number if it never does."""
    shortfall = np.concatenate([[0.0], (level - np.minimum(responses, 2 * SHOULDER)).cumsum()])
    return int(shortfall.argmax())


def _rising_part(scaled: Readings) -> Readings:
    """A reflex can fall away again at high amplitudes. That says nothing of its threshold."""
    totals = (np.minimum(scaled.values, SHOULDER) - 1).cumsum()
    excess = totals - np.minimum.accumulate(np.minimum(totals, 0))
    if excess.max() < CLEAR_EXCESS + SHOULDER:
        return scaled
    return scaled.pick(scaled.amplitudes <= scaled.amplitudes[excess.argmax()])


def _around_level(scaled: Readings) -> Readings:
    amplitudes, responses, _ = scaled
    if _first_above(responses, NEAR) == len(responses):
        return scaled.pick(slice(0))
    steps = np.unique(amplitudes)
    low = steps[max(steps.searchsorted(amplitudes[_first_above(responses, FOOT)]) - FLANK, 0)]
    high = amplitudes[min(_first_above(responses, SHOULDER), len(responses) - 1)]
    return scaled.pick((amplitudes >= low) & (amplitudes <= high))


def _recent(scaled: Readings) -> Readings:
    """Thresholds drift, so a chain's latest visits stand alone, as soon as they pass the level with enough trials."""
    times_s = np.sort(_around_level(scaled).times_s)
    for start_s in times_s[1:][np.diff(times_s) > VISIT_GAP_S][::-1]:
        recent = scaled.pick(scaled.times_s > start_s - VISIT_GAP_S)
        local = _around_level(recent).values
        if 0 < _first_above(local, 1.0) < len(local) and np.count_nonzero(local > NEAR) >= VISIT_TRIALS:
            return recent
    return scaled

"""The noise of a signal, from repeats at one amplitude and from each reading's distance to its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from safeopt_hil.analysis.fit.curves import Curve
from safeopt_hil.domain.space import Floats, Mask
from safeopt_hil.domain.study import Noise

CONFIDENCE = 0.95
QUIET_SHARE = 0.05
"""Readings count as resting while their curve is within this share of the way from rest to the largest response."""
ENOUGH = 10
"""Fewer degrees of freedom than this say little of a standard deviation."""
ENOUGH_FOR_SHAPE = 60
"""Fewer could miss a response that fails once in twenty trials."""


@dataclass(frozen=True)
class Residuals:
    """Each has the standard deviation of one reading.

    Attributes:
        level: The mean response there.
        trend: The same from the rising fit, which one stray reading hardly moves.
        ratio: The residual of ln(reading).
        freedom: The degrees of freedom that each adds.
    """

    level: Floats
    trend: Floats
    value: Floats
    ratio: Floats
    freedom: Floats


def _about_neighbours(x: Floats, means: Floats, counts: Floats) -> Floats:
    """Each inner mean's distance from the line through its neighbours. A bend in the curve only makes it larger."""
    right = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    left = 1 - right
    gain = np.sqrt(1 + left**2 / counts[:-2] + right**2 / counts[2:])
    return (means[1:-1] - left * means[:-2] - right * means[2:]) / gain


def _residuals(curve: Curve, tiny: float, *, singles: bool) -> Floats:
    logs = np.log(np.maximum(curve.readings, tiny))
    means, log_means, counts = curve.means, curve.average(logs), curve.counts.astype(float)
    at = curve.at[repeated := counts[curve.at] > 1]
    gain = np.sqrt(counts[at] / (counts[at] - 1))
    value, ratio = gain * (curve.readings[repeated] - means[at]), gain * (logs[repeated] - log_means[at])
    found = np.array([means[at], curve.rising[at], value, ratio, 1 / gain**2])
    if not singles or len(means) < 3:
        return found
    level = (means[:-2] + means[1:-1] + means[2:]) / 3
    value, ratio = (_about_neighbours(curve.levels, each, counts) for each in (means, log_means))
    alone = np.array([level, curve.rising[1:-1], value, ratio, np.full(len(level), 0.5)])  # neighbours overlap
    return np.hstack([found, alone[:, counts[1:-1] == 1]])


def _sd(values: Floats, freedom: Floats) -> tuple[float, float]:
    """The root mean square, and its upper confidence bound."""
    dof = max(float(freedom.sum()), 1.0)
    sd = float(np.sqrt(np.mean(values**2))) if len(values) else 0.0
    return sd, sd * float(np.sqrt(dof / stats.chi2.ppf(1 - CONFIDENCE, dof)))


def _relative(found: Residuals, part: Mask, floor: float) -> list[float]:
    """As `_sd`, for the share of the mean that the floor does not explain."""
    explained = np.mean((floor / found.trend[part]) ** 2)
    both = _sd(found.value[part] / found.trend[part], found.freedom[part])
    return [float(np.sqrt(max(each**2 - explained, 0.0))) for each in both]


@dataclass(frozen=True)
class Scatter:
    """`typical` is the best estimate and `cautious` its upper bound. `freedom` is that of the relative part."""

    rest: float
    largest: float
    typical: Noise
    cautious: Noise
    freedom: float
    heavy_tails: bool
    residuals: Residuals


def _heavy_tails(found: Residuals, clear: Mask) -> bool:
    """Whether the logarithms of clear responses are far from normal, as they are if a response sometimes fails."""
    ratios = found.ratio[clear]
    if len(ratios) < ENOUGH or not ratios.std() > 1e-9:
        return False
    extreme = stats.norm.isf(0.005 / len(ratios))
    return bool(ratios.std() > 0.6 or np.abs(ratios).max() > extreme * ratios.std() or stats.kurtosis(ratios) > 1.2)


def fit_scatter(curves: Sequence[Curve]) -> Scatter:
    """Relative noise is the larger of that of the smaller and of the larger responses: it peaks near threshold."""
    pooled = [curve.pooled(3)[1] for curve in curves]
    rest = float(np.median([np.median(means[: max(len(means) // 8, 1)]) for means in pooled]))
    largest = max(float(means.max()) for means in pooled)
    tiny = max(1e-4 * max(abs(largest), abs(rest)), 1e-50)
    quiet_below = max(rest, 0) + QUIET_SHARE * (largest - rest)
    for singles in (False, True):  # repeats alone, if there are enough: no bend in the curve inflates them
        found = Residuals(*np.hstack([_residuals(curve, tiny, singles=singles) for curve in curves]))
        quiet = found.trend <= quiet_below
        if found.freedom[quiet].sum() >= ENOUGH and found.freedom[~quiet].sum() >= 2 * ENOUGH:
            break
    flat = quiet & (found.level <= 2 * quiet_below)  # not the last level before a jump
    floors = [max(each, tiny) for each in _sd(found.value[flat], found.freedom[flat])]
    clear = ~quiet & (found.trend > 3 * floors[0])
    parts = [clear]
    if found.freedom[clear].sum() >= 4 * ENOUGH:
        small = found.trend <= np.median(found.trend[clear])
        parts += [clear & small, clear & ~small]
    relatives = [_relative(found, part, floors[0]) for part in parts if part.any()]
    typical = Noise(floors[0], relatives[0][0] if relatives else 0.0)
    bound = max((1.1 * sd if k else upper for k, (sd, upper) in enumerate(relatives)), default=0.0)
    heavy = _heavy_tails(found, clear & (found.trend > 8 * floors[0]))
    freedom = float(found.freedom[clear].sum())
    return Scatter(rest, largest, typical, Noise(floors[1], bound), freedom, heavy, found)

"""The noise of a signal, from repeats at one amplitude and from each reading's distance to its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from safeopt_hil.analysis.fit.curves import Curve, response_range
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.space import Floats, Mask

CONFIDENCE = 0.95
REST_FLOORS = 2
"""A curve is at rest until its mean has risen this many noise floors above its start."""
SMALL_SHARE = 0.05
"""Responses below this share of the way from rest to the limit say little of the noise that a certificate meets."""
CLEAR_FLOORS, SHAPE_FLOORS = 3, 8
"""How many noise floors a response must exceed to count towards the relative noise, and towards its shape."""
STEADY_RATIO = 3
"""Where a curve grows more than this many times between a reading's neighbours, its bend hides its noise."""
PART_MARGIN = 1.1
"""The relative noise of a part of the responses is multiplied by this. That of all gets a confidence bound."""
MIN_DOF = 10
"""Fewer degrees of freedom than this say little of a standard deviation."""
MIN_DOF_FOR_SHAPE = 60
"""Fewer could miss a response that fails once in twenty trials."""
LOGNORMAL_MAX_SD, LOGNORMAL_MAX_KURTOSIS, OUTLIER_CHANCE = 0.6, 1.2, 0.005
"""Noise is heavy-tailed if ln(reading) exceeds this SD or excess kurtosis, or has an outlier this unlikely."""


@dataclass(frozen=True)
class Residuals:
    """Deviations from the mean, each scaled to have the standard deviation of one reading.

    Attributes:
        level: The mean response there.
        trend: The same from the isotonic fit, which one stray reading hardly moves.
        log_value: The residual of ln(reading).
        dof: The degrees of freedom that each adds.
    """

    level: Floats
    trend: Floats
    value: Floats
    log_value: Floats
    dof: Floats


def _pseudo_residuals(x: Floats, means: Floats, counts: Floats) -> Floats:
    """Each inner mean's distance from the line through its neighbours. A bend in the curve only makes it larger."""
    right = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    left = 1 - right
    gain = np.sqrt(1 + left**2 / counts[:-2] + right**2 / counts[2:])
    return (means[1:-1] - left * means[:-2] - right * means[2:]) / gain


def _residuals(curve: Curve, tiny: float, *, singles: bool) -> Floats:
    logs = np.log(np.maximum(curve.readings, tiny))
    means, log_means, counts = curve.means, curve.average(logs), curve.counts.astype(float)
    at = curve.level_of[repeated := counts[curve.level_of] > 1]
    gain = np.sqrt(counts[at] / (counts[at] - 1))
    value, log_value = gain * (curve.readings[repeated] - means[at]), gain * (logs[repeated] - log_means[at])
    residuals = np.array([means[at], curve.isotonic[at], value, log_value, 1 / gain**2])
    if not singles or len(means) < 3:
        return residuals
    level = (means[:-2] + means[1:-1] + means[2:]) / 3
    value, log_value = (_pseudo_residuals(curve.levels, each, counts) for each in (means, log_means))
    # Neighbouring pseudo-residuals share readings, so each adds only half a degree of freedom.
    alone = np.array([level, curve.isotonic[1:-1], value, log_value, np.full(len(level), 0.5)])
    steady = curve.isotonic[2:] <= STEADY_RATIO * curve.isotonic[:-2]
    return np.hstack([residuals, alone[:, (counts[1:-1] == 1) & steady]])


def _sd(values: Floats, dofs: Floats) -> tuple[float, float]:
    """The root mean square, and its upper confidence bound."""
    dof = max(float(dofs.sum()), 1.0)
    sd = float(np.sqrt(np.mean(values**2))) if len(values) else 0.0
    return sd, sd * float(np.sqrt(dof / stats.chi2.ppf(1 - CONFIDENCE, dof)))


def _relative(residuals: Residuals, part: Mask, floor: float) -> list[float]:
    """As `_sd`, for the share of the mean that the floor does not explain."""
    explained = np.mean((floor / residuals.trend[part]) ** 2)
    both = _sd(residuals.value[part] / residuals.trend[part], residuals.dof[part])
    return [float(np.sqrt(max(each**2 - explained, 0.0))) for each in both]


@dataclass(frozen=True)
class Scatter:
    """`typical` is the best estimate and `cautious` its upper bound. `dof` counts for the relative part alone."""

    typical: Noise
    cautious: Noise
    dof: float
    heavy_tails: bool
    residuals: Residuals


def _heavy_tails(residuals: Residuals, clear: Mask) -> bool:
    """Whether the logarithms of clear responses are far from normal, as they are if a response sometimes fails."""
    logs = residuals.log_value[clear]
    if len(logs) < MIN_DOF or not logs.std() > 1e-9:
        return False
    has_outlier = np.abs(logs).max() > stats.norm.isf(OUTLIER_CHANCE / len(logs)) * logs.std()
    return bool(has_outlier or logs.std() > LOGNORMAL_MAX_SD or stats.kurtosis(logs) > LOGNORMAL_MAX_KURTOSIS)


def _at_rest(curves: Sequence[Curve], floor: float, highest_start: float) -> list[Floats]:
    """Each curve's readings before it rises by more than a rough floor explains. Some curves start too high."""
    starts = [max(float(np.median(curve.start)), float(curve.isotonic[0])) for curve in curves]
    resting = [
        curve.readings[curve.isotonic[curve.level_of] <= start + REST_FLOORS * floor]
        for curve, start in zip(curves, starts, strict=True)
        if start <= highest_start
    ]
    return [readings for readings in resting if len(readings) > 1]


def _floor(curves: Sequence[Curve], rest: float, small: float) -> tuple[float, float]:
    """As `_sd`, for readings at rest. A rough floor shows how far each curve stays at rest, which gives a better."""
    floor = float(np.median([stats.median_abs_deviation(curve.start, scale="normal") for curve in curves]))
    for _ in range(2):
        if not (resting := _at_rest(curves, floor, max(small, rest + CLEAR_FLOORS * floor))):
            return small - rest, small - rest  # a cautious stand-in
        dofs = np.concatenate([np.full(len(readings), 1 - 1 / len(readings)) for readings in resting])
        floor, upper = _sd(np.concatenate([readings - readings.mean() for readings in resting]) / np.sqrt(dofs), dofs)
    return floor, upper


def fit_scatter(curves: Sequence[Curve], limit: float) -> Scatter:
    """The floor is the scatter at rest. All other scatter, that of all-or-none responses too, is relative.

    Relative noise peaks near threshold, so small and large responses are also fitted apart. The worst counts.
    """
    rest, largest = response_range(curves)
    tiny = max(1e-4 * max(abs(largest), abs(rest)), 1e-50)
    small = max(rest, 0) + SMALL_SHARE * (min(limit, largest) - rest)
    floor, cautious_floor = (max(each, tiny) for each in _floor(curves, rest, small))
    # Use true repeats alone if there are enough: a bend in the curve inflates the residuals of single readings.
    for singles in (False, True):
        residuals = Residuals(*np.hstack([_residuals(curve, tiny, singles=singles) for curve in curves]))
        clear = residuals.trend > max(small, rest + CLEAR_FLOORS * floor, tiny)
        below = clear & (residuals.trend <= limit)
        if residuals.dof[below].sum() >= 2 * MIN_DOF:
            break
    parts = [clear]
    if residuals.dof[clear].sum() >= 4 * MIN_DOF:
        lower = residuals.trend <= np.median(residuals.trend[clear])
        parts += [clear & lower, clear & ~lower]
    if residuals.dof[below].sum() >= MIN_DOF:
        parts.append(below)
    relatives = [_relative(residuals, part, floor) for part in parts if part.any()]
    typical = Noise(floor, relatives[0][0] if relatives else 0.0)
    bound = max((PART_MARGIN * sd if k else upper for k, (sd, upper) in enumerate(relatives)), default=0.0)
    heavy = _heavy_tails(residuals, clear & (residuals.trend > SHAPE_FLOORS * floor))
    return Scatter(typical, Noise(cautious_floor, bound), float(residuals.dof[clear].sum()), heavy, residuals)

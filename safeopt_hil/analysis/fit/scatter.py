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
"""A reading is quiet while its curve has risen less than this share of the way from baseline to its largest."""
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
    return np.hstack([residuals, alone[:, counts[1:-1] == 1]])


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

    baseline: float
    largest: float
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


def fit_scatter(curves: Sequence[Curve]) -> Scatter:
    """Relative noise peaks near threshold, so small and large responses are also fitted apart. The worst counts."""
    pooled = [curve.pooled(3)[1] for curve in curves]
    baseline = float(np.median([np.median(means[: max(len(means) // 8, 1)]) for means in pooled]))
    largest = max(float(means.max()) for means in pooled)
    tiny = max(1e-4 * max(abs(largest), abs(baseline)), 1e-50)
    quiet_below = max(baseline, 0) + QUIET_SHARE * (largest - baseline)
    # Use true repeats alone if there are enough: a bend in the curve inflates the residuals of single readings.
    for singles in (False, True):
        residuals = Residuals(*np.hstack([_residuals(curve, tiny, singles=singles) for curve in curves]))
        quiet = residuals.trend <= quiet_below
        if residuals.dof[quiet].sum() >= MIN_DOF and residuals.dof[~quiet].sum() >= 2 * MIN_DOF:
            break
    flat = quiet & (residuals.level <= 2 * quiet_below)  # leaves out the last level before a jump
    floors = [max(each, tiny) for each in _sd(residuals.value[flat], residuals.dof[flat])]
    clear = ~quiet & (residuals.trend > 3 * floors[0])
    parts = [clear]
    if residuals.dof[clear].sum() >= 4 * MIN_DOF:
        small = residuals.trend <= np.median(residuals.trend[clear])
        parts += [clear & small, clear & ~small]
    relatives = [_relative(residuals, part, floors[0]) for part in parts if part.any()]
    typical = Noise(floors[0], relatives[0][0] if relatives else 0.0)
    bound = max((1.1 * sd if k else upper for k, (sd, upper) in enumerate(relatives)), default=0.0)
    heavy = _heavy_tails(residuals, clear & (residuals.trend > 8 * floors[0]))
    dof = float(residuals.dof[clear].sum())
    return Scatter(baseline, largest, typical, Noise(floors[1], bound), dof, heavy, residuals)

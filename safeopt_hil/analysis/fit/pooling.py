"""One slope for all of a signal's curves, which also covers a curve that has not been seen."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from safeopt_hil.analysis.fit.steepness import QUANTILE, Rise
from safeopt_hil.domain.space import Floats

CURVE_SPREAD = 0.4
"""The SD of ln(slope) between curves, unless the pilot shows more. It is that of 30 nerve scans of five people."""
OVER_USUAL, OVER_STEEPEST = 2.2, 1.2
"""The slope is at least these multiples of the usual curve's and of the steepest's. The first is two such SDs."""


def pooled_slope(rises: Sequence[Rise]) -> float:
    """A random-effects model of ln(slope), as in a meta-analysis.

    Each curve's estimate is drawn towards the mean of all, the more so the less certain it is. So a noisy curve counts
    for little, and one that is clearly steeper than the rest keeps its slope. Margins are then added for a new
    curve, and for what is still uncertain.
    """
    estimates = np.log([rise.median for rise in rises])
    variances = (np.log([rise.upper / rise.lower for rise in rises]) / (2 * ndtri(QUANTILE))) ** 2
    weights = 1 / (variances + CURVE_SPREAD**2)
    mean = np.average(estimates, weights=weights)
    unsure = (weights**2 @ variances) / weights.sum() ** 2  # the variance that noise gives the mean
    between = max(CURVE_SPREAD**2, np.average((estimates - mean) ** 2 - variances, weights=weights))
    own = between / (between + variances)
    drawn = np.maximum(own * estimates + (1 - own) * mean, np.log([rise.lower for rise in rises]))
    steepest = _with_margin(drawn, own * variances + (1 - own) ** 2 * unsure, OVER_STEEPEST).max()
    return float(max(steepest, _with_margin(mean, unsure, OVER_USUAL)))


def _with_margin(log_slope: Floats, variance: Floats, factor: float) -> Floats:
    """The factor and the estimate's own error are independent, so they add as squares."""
    return np.asarray(np.exp(log_slope + np.sqrt(np.log(factor) ** 2 + ndtri(QUANTILE) ** 2 * variance)))

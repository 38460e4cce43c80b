"""One slope for all of a signal's curves, which also covers a curve that has not been seen."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from safeopt_hil.analysis.fit.steepness import QUANTILE, Rise

CURVE_SPREAD = 0.3
"""The SD of ln(slope) between curves, unless the pilot shows more. Human nerve scans give 0.3."""
NEW_CURVE_SDS = 2.3
"""The slope aims to lie this many such SDs above that of a usual curve."""
LEAST_MARGIN_SDS = 1.0
"""It lies at least this many above the steepest curve's, since a pilot's curves may all be one subject's."""


def pooled_slope(rises: Sequence[Rise]) -> float:
    """A random-effects model of ln(slope), as in a meta-analysis.

    Each curve's estimate is drawn towards the mean of all, the more so the less certain it is. So a noisy curve counts
    for little, and one that is clearly steeper than the rest keeps its slope. The steepest then gets a margin for what
    is still uncertain about it, and for a new curve.
    """
    estimates = np.log([rise.median for rise in rises])
    variances = (np.log([rise.upper / rise.lower for rise in rises]) / (2 * ndtri(QUANTILE))) ** 2
    weights = 1 / (variances + CURVE_SPREAD**2)
    mean = np.average(estimates, weights=weights)
    between = max(CURVE_SPREAD**2, np.average((estimates - mean) ** 2 - variances, weights=weights))
    own = between / (between + variances)
    drawn = np.maximum(own * estimates + (1 - own) * mean, np.log([rise.lower for rise in rises]))
    uncertain = own * variances + (1 - own) ** 2 / weights.sum()
    steepest_of_these = ndtri((len(rises) - 0.375) / (len(rises) + 0.25))  # in SDs, by Blom's formula
    new_curve = CURVE_SPREAD * max(NEW_CURVE_SDS - steepest_of_these, LEAST_MARGIN_SDS)
    return float(np.exp(drawn + np.sqrt(new_curve**2 + ndtri(QUANTILE) ** 2 * uncertain)).max())
